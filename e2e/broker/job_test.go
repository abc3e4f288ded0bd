package broker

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
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

// way is one of starting the engine.
type way string

const (
	byRun      way = "run"
	byFunction way = "function"
	bySink     way = "sink"
)

const (
	table   = "db.events"
	rejects = "db.pulsar_rejects"
)

type keys = map[string]any

// job is a namespace, a topic in it, and a lake. Its name is the namespace's, the subscription's, and the sink's or the function's.
type job struct {
	*lake.Lake
	t    *testing.T
	way  way
	name string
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

// command starts one of the binary's, which knows both of the broker's addresses.
func (j *job) command(args ...string) *lake.Call {
	file := j.file(keys{"pulsar": keys{"brokerServiceUrl": cluster.BrokerURL, "webServiceUrl": cluster.WebURL}})
	return lake.Start(j.t, exec.Command(binary, append(args, "--config", file)...), cluster.Dir, j.name)
}

// run starts an instance with no worker.
func (j *job) run(args ...string) *lake.Call {
	call := j.command(append([]string{"run"}, args...)...)
	j.runs = append(j.runs, call)
	return call
}

// start starts one instance, in the job's way.
func (j *job) start(args ...string) {
	j.t.Helper()
	switch j.way {
	case byRun:
		j.run()
		return
	case byFunction:
		file := keys{
			"name": j.name, "inputs": j.top["inputs"], "subName": j.name, "subscriptionPosition": j.top["sourceSubscriptionPosition"],
			"retainOrdering": true, "cleanupSubscription": false, "userConfig": j.configs,
		}
		j.admin("create", append(args, "--go", "file://"+cluster.Dir+"/functions/"+filepath.Base(binary), "--function-config-file", j.write(file))...)
	default:
		j.admin("create", append(args, "--archive", archive(), "--sink-config-file", j.file(nil))...)
	}
	j.t.Cleanup(func() { _ = cluster.Call(context.Background(), http.MethodDelete, j.path(), nil, nil) })
}

func archive() string { return "file://" + cluster.Dir + "/connectors/" + filepath.Base(nar) }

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

func terminate(call *lake.Call) {
	call.T.Helper()
	require.NoError(call.T, call.Process.Process.Signal(syscall.SIGTERM))
	call.Exits(0)
}

// instances lists those that run now.
func (j *job) instances() (running []servers.Instance) {
	var err error
	switch j.way {
	case byRun:
		for _, call := range j.runs {
			select {
			case <-call.Done:
			default:
				running = append(running, servers.Instance{Engine: call.Process.Process.Pid})
			}
		}
	case byFunction:
		running, err = cluster.Functions(j.name)
	default:
		running, err = cluster.Instances(j.name)
	}
	require.NoError(j.t, err)
	return running
}

// settled waits for no backlog, and then has PyIceberg find each numbered message once.
func (j *job) settled() {
	j.t.Helper()
	j.awaitBacklog(0)
	j.EachOnce(table, int(j.sent))
}
