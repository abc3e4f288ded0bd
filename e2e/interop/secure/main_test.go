// Package secure tests the sink on a real Pulsar that has TLS, signs its clients in, and authorizes them.
package secure

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

var cluster *servers.Pulsar

func TestMain(m *testing.M) {
	if err := withPulsar(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var dir = servers.Path("build/interop/secure")

func withPulsar(m *testing.M) (err error) {
	// Several tests only wait for the broker's next check of credentials, so more can run than there are cores.
	err = errors.Join(flag.Set("test.parallel", "5"), os.Setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1"))
	if err != nil {
		return err
	}
	if err := servers.PrepareIsolated(dir); err != nil {
		return err
	}
	if cluster, err = servers.StartSecurePulsar(context.Background(), dir); err != nil {
		return err
	}
	defer cluster.Kill()
	for _, large := range []string{"data", "download", "nar"} {
		defer os.RemoveAll(filepath.Join(dir, large))
	}
	if m.Run() != 0 {
		return errors.New("the logs are in " + dir)
	}
	return nil
}

const table = "db.events"

// keys are those of a map in the sink's file.
type keys = map[string]any

// job is a namespace with one topic, a role and a lake of a test's own. The first three, and the subscription, share a name.
type job struct {
	*lake.Lake
	t           *testing.T
	cluster     *servers.Pulsar
	name, topic string
	// file and pulsar are written out for each command. They start with a token over TLS.
	file, pulsar keys
	sent         int64
}

var jobs atomic.Int32

func newJob(t *testing.T, partitions int) *job { return newJobOn(t, cluster, partitions) }

func newJobOn(t *testing.T, cluster *servers.Pulsar, partitions int) *job {
	j := &job{Lake: lake.New(t), t: t, cluster: cluster, name: fmt.Sprintf("job%02d", jobs.Add(1))}
	j.topic = "persistent://public/" + j.name + "/events"
	j.call(http.MethodPut, j.namespacePath(), nil)
	if partitions == 0 {
		j.call(http.MethodPut, j.topicPath(), nil)
	} else {
		j.call(http.MethodPut, j.topicPath()+"/partitions", partitions)
	}
	j.pulsar = keys{
		"brokerServiceUrl": fmt.Sprint("pulsar+ssl://127.0.0.1:", cluster.BrokerTLSPort), "webServiceUrl": fmt.Sprint("https://127.0.0.1:", cluster.WebTLSPort),
		"tlsTrustCertsFilePath": cluster.Authority.CertFile,
		"authPlugin":            "org.apache.pulsar.client.impl.auth.AuthenticationToken", "authParams": "token:" + cluster.Token(j.name, time.Hour),
	}
	j.file = keys{
		"name": j.name, "namespace": j.name, "tenant": "public", "inputs": []string{j.topic},
		"sourceSubscriptionName": j.name, "sourceSubscriptionPosition": "Earliest", "cleanupSubscription": false,
		"configs": keys{
			"catalog": keys{"uri": j.Options().URI, "warehouse": j.Options().Warehouse},
			"pulsar":  j.pulsar, "commit": keys{"interval": "500ms"}, "tables": []keys{{"name": table}},
		},
	}
	return j
}

func (j *job) namespacePath() string { return "v2/namespaces/public/" + j.name }
func (j *job) topicPath() string     { return "v2/persistent/public/" + j.name + "/events" }

func (j *job) call(method, path string, in any) {
	j.t.Helper()
	require.NoError(j.t, j.cluster.Call(j.t.Context(), method, path, in, nil))
}

// grant gives the role just these actions on a topic or a namespace.
func (j *job) grant(path string, actions ...string) {
	j.t.Helper()
	j.call(http.MethodPost, path+"/permissions/"+j.name, actions)
}

// tieSubscriptionsToRoles has the broker refuse any subscription, even a reader's, whose name does not start with the role.
func (j *job) tieSubscriptionsToRoles() {
	j.call(http.MethodPost, j.namespacePath()+"/subscriptionAuthMode", "Prefix")
}

// send makes an entry of each payload. With no schema it has no batch around it, where the client would leave out the version.
func (j *job) send(schema pulsar.Schema, payloads ...[]byte) {
	j.t.Helper()
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL: j.cluster.BrokerURL, Authentication: pulsar.NewAuthenticationToken(j.cluster.AdminToken), Logger: pulsarlog.DefaultNopLogger(),
	})
	require.NoError(j.t, err)
	defer client.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: j.topic, Schema: schema, DisableBatching: schema == nil, BatchingMaxMessages: 1})
	require.NoError(j.t, err)
	defer producer.Close()
	for _, payload := range payloads {
		_, err := producer.Send(j.t.Context(), &pulsar.ProducerMessage{Payload: payload})
		require.NoError(j.t, err)
	}
}

func (j *job) produceTen() {
	j.t.Helper()
	var payloads [][]byte
	for range 10 {
		payloads, j.sent = append(payloads, events.Append(nil, j.sent, time.Unix(1_700_000_000, 0))), j.sent+1
	}
	j.send(events.Avro(events.Schema), payloads...)
}

// settled waits for no backlog on a partitioned topic, and then has PyIceberg find each event once.
func (j *job) settled() {
	j.t.Helper()
	lake.Await(j.t, func() error {
		var stats struct {
			Partitions map[string]struct {
				Subscriptions map[string]servers.Subscription
			}
		}
		err := j.cluster.Call(j.t.Context(), http.MethodGet, j.topicPath()+"/partitioned-stats?getPreciseBacklog=true", nil, &stats)
		for name, partition := range stats.Partitions {
			if s, exists := partition.Subscriptions[j.name]; !exists || s.MsgBacklog > 0 {
				return errors.New(name + " is not drained")
			}
		}
		return err
	})
	j.EachOnce(table, int(j.sent))
}

// consumer is one of the subscription's, as the broker knows it.
type consumer struct{ Address, ConnectedSince string }

// consumers lists those of the first partition.
func (j *job) consumers() []consumer {
	var stats struct {
		Subscriptions map[string]struct{ Consumers []consumer }
	}
	require.NoError(j.t, j.cluster.Call(j.t.Context(), http.MethodGet, j.topicPath()+"-partition-0/stats", nil, &stats))
	return stats.Subscriptions[j.name].Consumers
}

func (j *job) resetCursor() {
	j.call(http.MethodPost, j.topicPath()+"/subscription/"+j.name+"/resetcursor/0", nil)
}

// write replaces a file in the lake's folder in one step, as Kubernetes does a secret, and returns its path.
func (j *job) write(name, text string) string {
	path := filepath.Join(j.Dir, name)
	require.NoError(j.t, errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)))
	return path
}

func (j *job) writeFile() string {
	text, err := yaml.Marshal(j.file)
	require.NoError(j.t, err)
	return j.write("sink.yaml", string(text))
}

// process is one call of the sink's binary, which must never show a token.
type process struct{ *lake.Call }

func (j *job) start(args ...string) process {
	return process{lake.Start(j.t, exec.Command(servers.Path("bin/pulsar-iceberg-sink"), append(args, "--config", j.writeFile())...), j.Dir, args[0])}
}

// output is all that it has written.
func (p process) output() string {
	text := p.Printed() + p.Log()
	require.NotContains(p.T, text, "eyJ", "a token is shown")
	return text
}

func (p process) logged(parts ...string) {
	p.T.Helper()
	p.Logged(parts...)
	p.output()
}

func (p process) exits(code int) string {
	p.T.Helper()
	p.Exits(code)
	return p.output()
}
