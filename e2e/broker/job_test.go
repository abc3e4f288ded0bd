package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/internal/catalog"
)

// way is one of starting the engine.
type way string

const (
	byRun      way = "run"
	byFunction way = "function"
	bySink     way = "sink"
)

// runAndSink are the ways that differ in more than who starts the process. On this open cluster a sink
// has the worker's Java client sign in, just as under consumer: runtime.
var runAndSink = []way{byRun, bySink}

const (
	table   = "db.events"
	rejects = "db.pulsar_rejects"
)

type keys = map[string]any

// job is a namespace, a topic in it, and a lake. Its name is the namespace's, the subscription's, and the sink's or the function's.
type job struct {
	*lake.Lake
	catalog catalog.Catalog
	t       *testing.T
	way     way
	name    string
	// topic is the full name, and sent counts the numbered messages.
	topic string
	sent  int64
	// top and configs are the file's keys, in a sink's spelling.
	top, configs keys
	// runs are the processes of `run`.
	runs []*lake.Call
}

var jobs atomic.Int32

func newJob(t *testing.T, w way, partitions int) *job {
	j := &job{Lake: lake.New(t), t: t, way: w, name: fmt.Sprint(w, jobs.Add(1))}
	j.catalog = j.Open()
	j.topic = j.topicNamed("events")
	j.call(http.MethodPut, "v2/namespaces/public/"+j.name, keys{"replication_clusters": []string{"standalone"}})
	j.create(j.topic, partitions)
	j.top = keys{"name": j.name, "inputs": []string{j.topic}, "sourceSubscriptionName": j.name, "sourceSubscriptionPosition": "Earliest", "cleanupSubscription": false}
	j.configs = keys{
		"catalog": keys{"uri": j.Options().URI, "warehouse": j.Options().Warehouse},
		"commit":  keys{"interval": "1s"},
		"tables":  []keys{{"name": table}},
	}
	return j
}

// eachWay runs a test once for each way, side by side.
func eachWay(t *testing.T, ways []way, partitions int, test func(*testing.T, *job)) {
	t.Parallel()
	for _, w := range ways {
		t.Run(string(w), func(t *testing.T) {
			t.Parallel()
			test(t, newJob(t, w, partitions))
		})
	}
}

func (j *job) call(method, path string, body any) {
	j.t.Helper()
	require.NoError(j.t, cluster.Call(j.t.Context(), method, path, body, nil))
}

func (j *job) write(file keys) string {
	text, err := json.Marshal(file)
	f, err2 := os.CreateTemp(j.Dir, "*.yaml")
	require.NoError(j.t, errors.Join(err, err2))
	_, err = f.Write(text)
	require.NoError(j.t, errors.Join(err, f.Close()))
	return f.Name()
}

// file writes a sink's, with some more keys under configs.
func (j *job) file(more keys) string {
	file, configs := maps.Clone(j.top), maps.Clone(j.configs)
	maps.Copy(configs, more)
	file["configs"] = configs
	return j.write(file)
}

// connection is a value of configs.pulsar that has only the binary protocol.
func connection() keys { return keys{"brokerServiceUrl": cluster.BrokerURL} }

// command starts one of the binary's, which knows both of the broker's addresses.
func (j *job) command(args ...string) *lake.Call {
	both := connection()
	both["webServiceUrl"] = cluster.WebURL
	return j.commandWith(both, args...)
}

func (j *job) commandWith(connection keys, args ...string) *lake.Call {
	return lake.Start(j.t, exec.Command(binary, append(args, "--config", j.file(keys{"pulsar": connection}))...), cluster.Dir, j.name)
}

// run starts an instance with no worker, and no HTTP service.
func (j *job) run(args ...string) *lake.Call {
	call := j.commandWith(connection(), append([]string{"run"}, args...)...)
	j.runs = append(j.runs, call)
	return call
}

// drain returns the log of a run that has landed all there is.
func (j *job) drain() string {
	j.t.Helper()
	call := j.run("--drain")
	call.Exits(0)
	return call.Log()
}

// start starts as many instances as the key parallelism says, or one, in the job's way.
func (j *job) start() {
	j.t.Helper()
	switch j.way {
	case byRun:
		j.run()
	case byFunction:
		j.deploy("functionConfig", filepath.Join("functions", filepath.Base(binary)), keys{
			"name": j.name, "inputs": j.top["inputs"], "subName": j.name, "subscriptionPosition": j.top["sourceSubscriptionPosition"], "runtime": "GO",
			"parallelism": j.top["parallelism"], "retainOrdering": true, "cleanupSubscription": false, "userConfig": j.configs,
		})
	default:
		file := maps.Clone(j.top)
		file["configs"] = j.configs
		j.deploy("sinkConfig", filepath.Join("connectors", filepath.Base(nar)), file)
	}
}

// deploy makes the call of `pulsar-admin … create`, which itself takes seconds to start.
func (j *job) deploy(part, code string, config keys) {
	j.t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	text, err := form.CreatePart(textproto.MIMEHeader{"Content-Disposition": {`form-data; name="` + part + `"`}, "Content-Type": {"application/json"}})
	require.NoError(j.t, err)
	require.NoError(j.t, json.NewEncoder(text).Encode(config))
	require.NoError(j.t, form.WriteField("url", "file://"+filepath.Join(cluster.Dir, code)))
	require.NoError(j.t, form.Close())
	response, err := http.Post(cluster.WebURL+"/admin/"+j.path(), form.FormDataContentType(), &body)
	require.NoError(j.t, err)
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	require.Less(j.t, response.StatusCode, 300, "%s", answer)
	j.t.Cleanup(func() { _ = cluster.Call(context.Background(), http.MethodDelete, j.path(), nil, nil) })
}

func (j *job) kind() string {
	if j.way == byFunction {
		return "functions"
	}
	return "sinks"
}

func (j *job) path() string { return "v3/" + j.kind() + "/public/default/" + j.name }

func terminate(call *lake.Call) {
	call.T.Helper()
	require.NoError(call.T, call.Process.Process.Signal(syscall.SIGTERM))
	call.Exits(0)
}

// settled waits for no backlog, and then has PyIceberg find each numbered message once.
func (j *job) settled() {
	j.t.Helper()
	j.awaitBacklog(0)
	j.EachOnce(table, int(j.sent))
}

// count returns how many rows a table's last snapshot has, and 0 while there is no table.
func (j *job) count(name string) int64 {
	t, err := j.catalog.Load(j.t.Context(), name)
	if err != nil || t.CurrentSnapshot() == nil {
		return 0
	}
	n, err := strconv.ParseInt(t.CurrentSnapshot().Summary.Properties["total-records"], 10, 64)
	require.NoError(j.t, err)
	return n
}

func (j *job) awaitCount(name string, rows int64) {
	j.t.Helper()
	lake.AwaitEqual(j.t, rows, func() int64 { return j.count(name) })
}
