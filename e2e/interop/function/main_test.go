// Package function tests the Go function, and the other ways of starting beside it, on a real worker, which signs its clients in and has transactions.
package function

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

var (
	cluster *servers.Pulsar
	// client is the super user's.
	client pulsar.Client
	binary = servers.Path("bin/pulsar-iceberg-sink")
	nar    = servers.Path("dist/pulsar-iceberg.nar")
)

func TestMain(m *testing.M) {
	if err := withPulsar(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withPulsar(m *testing.M) (err error) {
	dir := servers.Path("build/interop/function")
	if err := servers.PrepareIsolated(dir); err != nil {
		return err
	}
	// The JVMs here live too briefly to gain from their best compiler.
	if err := os.Setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1"); err != nil {
		return err
	}
	o := servers.PulsarOptions{Dir: dir, Settings: []string{"transactionCoordinatorEnabled=true"}}
	if o.Security, err = servers.NewSecurity(dir); err != nil {
		return err
	}
	if cluster, err = servers.StartPulsarWith(context.Background(), o); err != nil {
		return err
	}
	defer cluster.Kill()
	for _, large := range []string{"data", "download", "nar", "functions", "connectors"} {
		defer os.RemoveAll(filepath.Join(dir, large))
	}
	if err := servers.Install(cluster.Dir, binary, nar); err != nil {
		return fmt.Errorf("run `make build` first: %w", err)
	}
	// The coordinator's topic is made after the broker is ready.
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	err = servers.Until(ctx, func() (err error) {
		client, err = pulsar.NewClient(pulsar.ClientOptions{
			URL: cluster.BrokerURL, Authentication: pulsar.NewAuthenticationToken(cluster.AdminToken), Logger: pulsarlog.DefaultNopLogger(), EnableTransaction: true,
		})
		return err
	})
	if err != nil {
		return err
	}
	defer client.Close()
	if m.Run() != 0 {
		return errors.New("the logs are in " + dir)
	}
	return nil
}

// way is one of starting the engine.
type way string

const (
	bySink way = "sink"
	// byRuntime is a sink that has the worker's Java client sign in.
	byRuntime  way = "runtime"
	byFunction way = "function"
	byRun      way = "run"
)

const table = "db.events"

type keys = map[string]any

// job is a subscription on a topic, and a lake. Its name is the subscription's, and the sink's or the function's.
type job struct {
	*lake.Lake
	*topic
	t    *testing.T
	way  way
	name string
	// In a worker, configs leaves the broker and the credentials to it.
	configs keys
	// program is where a function's comes from.
	program string
	// process is the last one that run started.
	process *servers.Process
}

var names atomic.Int32

func newJob(in *topic, w way) *job {
	j := &job{Lake: lake.New(in.t), topic: in, t: in.t, way: w, name: fmt.Sprint(w, names.Add(1))}
	j.program = "file://" + cluster.Dir + "/functions/" + filepath.Base(binary)
	j.configs = keys{
		"catalog": keys{"uri": j.Options().URI, "warehouse": j.Options().Warehouse},
		"commit":  keys{"interval": "500ms"}, "tables": []keys{{"name": table}},
	}
	switch w {
	case byRuntime:
		j.configs["consumer"] = "runtime"
	case byRun:
		j.configs["pulsar"] = keys{"brokerServiceUrl": cluster.BrokerURL, "webServiceUrl": cluster.WebURL, "authPlugin": "token", "authParams": cluster.AdminToken}
	}
	return j
}

// file writes the job's, with some keys changed.
func (j *job) file(changes keys) string {
	file := keys{"name": j.name, "inputs": []string{j.topic.name}, "cleanupSubscription": false}
	if j.way == byFunction {
		maps.Copy(file, keys{"subName": j.name, "subscriptionPosition": "Earliest", "retainOrdering": true, "userConfig": j.configs})
	} else {
		maps.Copy(file, keys{"sourceSubscriptionName": j.name, "sourceSubscriptionPosition": "Earliest", "configs": j.configs})
	}
	maps.Copy(file, changes)
	text, err := json.Marshal(file)
	path := filepath.Join(j.Dir, "config.yaml")
	require.NoError(j.t, errors.Join(err, os.WriteFile(path, text, 0o600)))
	return path
}

func (j *job) start(changes keys) {
	j.t.Helper()
	switch j.way {
	case byRun:
		log, err := os.CreateTemp(cluster.Dir, j.name+"-*.log")
		require.NoError(j.t, err)
		defer log.Close()
		c := exec.Command(binary, "run", "--config", j.file(changes))
		c.Stderr = log
		j.process, err = servers.Start(c)
		require.NoError(j.t, err, "run `make build` first")
		j.t.Cleanup(j.process.Kill)
		return
	case byFunction:
		j.admin("create", "--go", j.program, "--function-config-file", j.file(changes))
	default:
		j.admin("create", "--archive", "file://"+cluster.Dir+"/connectors/"+filepath.Base(nar), "--sink-config-file", j.file(changes))
	}
	j.t.Cleanup(func() { _ = cluster.Call(context.Background(), http.MethodDelete, j.path(), nil, nil) })
}

func (j *job) kind() string {
	if j.way == byFunction {
		return "functions"
	}
	return "sinks"
}

func (j *job) path() string { return "v3/" + j.kind() + "/public/default/" + j.name }

func (j *job) admin(verb string, args ...string) string {
	j.t.Helper()
	out, err := cluster.Admin(j.t.Context(), append([]string{j.kind(), verb, "--name", j.name}, args...)...)
	require.NoError(j.t, err)
	return out
}

// instances waits until just n are running, none of which is one of the old. A function's has no JVM.
func (j *job) instances(n int, old ...servers.Instance) (running []servers.Instance) {
	j.t.Helper()
	lake.Await(j.t, func() (err error) {
		running, err = j.running()
		if err == nil && (len(running) != n || slices.ContainsFunc(running, func(i servers.Instance) bool { return slices.Contains(old, i) })) {
			return fmt.Errorf("the instances are %v, and %d new ones are wanted", running, n)
		}
		return err
	})
	return running
}

func (j *job) running() ([]servers.Instance, error) {
	if j.way == byFunction {
		return cluster.Functions(j.name)
	}
	return cluster.Instances(j.name)
}

// failsWith waits for the worker's status to show a cause.
func (j *job) failsWith(cause string) {
	j.t.Helper()
	lake.Await(j.t, func() error {
		var status any
		err := cluster.Call(j.t.Context(), http.MethodGet, j.path()+"/status", nil, &status)
		if err == nil && !strings.Contains(fmt.Sprint(status), cause) {
			return fmt.Errorf("no %q in: %v", cause, status)
		}
		return err
	})
}

func (j *job) backlog() int64 {
	s, err := cluster.Subscription(j.t.Context(), j.topic.name, j.name)
	if err != nil {
		return -1
	}
	return s.MsgBacklog
}

// settled waits for no backlog, and then has PyIceberg find each message once.
func (j *job) settled() {
	j.t.Helper()
	j.awaitBacklog(0)
	j.EachOnce(table, int(j.sent))
}

func (j *job) awaitBacklog(entries int64) {
	j.t.Helper()
	lake.AwaitEqual(j.t, entries, j.backlog)
}

func (j *job) resetCursor() { j.call(http.MethodPost, "/subscription/"+j.name+"/resetcursor/0", nil) }
