package secure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
	"pulsar-iceberg/internal/marks"
)

var nar = servers.Path("dist/pulsar-iceberg.nar")

func (j *job) configs() keys { return j.file["configs"].(keys) }

func (j *job) sinkName() string { return "public/" + j.name + "/" + j.name }

// deploy has the role create the sink, with the worker's own connection.
func (j *job) deploy() {
	j.t.Helper()
	j.grant(j.namespacePath(), "sinks")
	j.grant(j.topicPath(), "consume")
	j.sinks("create", "--archive", nar, "--sink-config-file", j.writeFile())
	j.t.Cleanup(func() {
		_ = j.cluster.Call(context.Background(), http.MethodDelete, "v3/sinks/"+j.sinkName(), nil, nil)
	})
}

func (j *job) sinks(verb string, args ...string) {
	j.t.Helper()
	command := append(signedIn(j.cluster.Token(j.name, time.Hour)), "sinks", verb, "--namespace", j.name, "--name", j.name)
	_, err := j.cluster.Admin(j.t.Context(), append(command, args...)...)
	require.NoError(j.t, err)
}

func (j *job) shows(text string) {
	j.t.Helper()
	lake.Await(j.t, func() error { return j.cluster.SinkShows(j.t.Context(), j.sinkName(), text) })
}

// instanceLog returns what the first instance has logged.
func (j *job) instanceLog() string {
	text, err := os.ReadFile(filepath.Join(j.cluster.Dir, "logs/functions", j.sinkName(), j.name+"-0.log"))
	require.NoError(j.t, err)
	require.Contains(j.t, string(text), `"msg":"subscribed"`)
	return string(text)
}

func TestSinkInAWorkerNeedsOnlyConsume(t *testing.T) {
	t.Parallel()
	for _, consumer := range []any{nil, "runtime"} {
		t.Run(fmt.Sprint("consumer=", consumer), func(t *testing.T) {
			j := newJob(t, 2)
			j.tieSubscriptionsToRoles()
			j.configs()["pulsar"], j.configs()["consumer"] = nil, consumer
			j.produceTen()
			j.deploy()
			j.settled()
			j.resetCursor()
			j.produceTen()
			j.settled()

			// It is the role that consumes, and not the worker's super user.
			j.call(http.MethodDelete, j.topicPath()+"/permissions/"+j.name, nil)
			j.shows("waiting for the broker")
			require.Empty(t, j.consumers())
			require.NotContains(t, j.instanceLog(), "eyJ", "a token is shown")
		})
	}
}

func TestAPluginThatOnlyJavaHasIsChosenByItself(t *testing.T) {
	own := filepath.Join(dir, "password")
	security, err := servers.NewSecurity(own)
	require.NoError(t, err)
	security.ByPassword = true
	worker, err := servers.StartPulsarWith(t.Context(), servers.PulsarOptions{Dir: own, Security: security})
	require.NoError(t, err)
	t.Cleanup(func() {
		worker.Kill()
		require.NoError(t, errors.Join(os.RemoveAll(own+"/data"), os.RemoveAll(own+"/download"), os.RemoveAll(own+"/nar")))
	})

	j := newJobOn(t, worker, 2)
	j.configs()["pulsar"], j.configs()["watermark"] = keys{"webServiceUrl": worker.WebURL}, keys{"interval": "1s"}
	// Go's patterns have no look-ahead.
	j.file["inputs"], j.file["topicsPattern"] = nil, j.topic+"(?!_test).*"
	j.call(http.MethodPut, j.topicPath()+"_test", nil)
	j.produceTen()
	j.deploy()
	j.settled()
	var subscriptions []string
	require.NoError(t, worker.Call(t.Context(), http.MethodGet, j.topicPath()+"_test/subscriptions", nil, &subscriptions))
	require.Empty(t, subscriptions)

	// A watermark takes the cursors from the HTTP service, for which the plugin signs too.
	lake.AwaitEqual(t, false, func() bool { return marks.Watermark(j.Load(table).Properties(), j.name).IsZero() })
	require.NotContains(t, j.instanceLog(), "open-sesame")
}

// localrun starts the sink under `consumer: runtime`, with some flags for Java's client and some options for its JVM.
func (j *job) localrun(javaOptions string, flags ...string) {
	j.grant(j.topicPath(), "consume")
	j.configs()["pulsar"], j.configs()["consumer"] = nil, "runtime"
	command := cluster.AdminCommand(j.t.Context(), append([]string{"sinks", "localrun", "--archive", nar, "--sink-config-file", j.writeFile()}, flags...)...)
	command.Env = append(os.Environ(), "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -Djava.io.tmpdir="+j.Dir+" "+javaOptions)
	log, err := os.Create(filepath.Join(dir, j.name+"-localrun.log"))
	require.NoError(j.t, err)
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	local, err := servers.Start(command)
	require.NoError(j.t, err)
	j.t.Cleanup(local.Kill)
}

func TestJavasPluginAnswersARefresh(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	token, _ := j.rotateToken()
	j.localrun("", "--broker-service-url", cluster.BrokerURL,
		"--client-auth-plugin", "org.apache.pulsar.client.impl.auth.AuthenticationToken", "--client-auth-params", "file://"+token)
	j.outlivesItsToken()
}

func TestJavasCertificateAndTrustStoreServeTheEngine(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	store := filepath.Join(j.Dir, "trust.jks")
	out, err := exec.Command("keytool", "-importcert", "-noprompt", "-file", cluster.Authority.CertFile, "-keystore", store, "-storetype", "JKS", "-storepass", "password").CombinedOutput()
	require.NoError(t, err, "%s", out)
	plugin := byCertificate(certificate(t, j.name, cluster.Authority, time.Hour))
	j.localrun("-Djavax.net.ssl.trustStore="+store, "--broker-service-url", j.pulsar["brokerServiceUrl"].(string),
		"--client-auth-plugin", plugin["authPlugin"].(string), "--client-auth-params", plugin["authParams"].(string))
	j.produceTen()
	j.settled()
}
