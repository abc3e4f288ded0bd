package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

func (j *job) deploy(args ...string) {
	j.t.Helper()
	j.admin(append([]string{"sinks", "create", "--archive", nar, "--sink-config-file", j.file}, args...)...)
	j.deleteAtTheEnd()
}

func (j *job) deleteAtTheEnd() {
	name := j.name
	j.t.Cleanup(func() {
		_ = cluster.Call(context.Background(), http.MethodDelete, "v3/sinks/public/default/"+name, nil, nil)
	})
}

func (j *job) sinks(verb string, args ...string) string {
	j.t.Helper()
	return j.admin(append([]string{"sinks", verb, "--name", j.name}, args...)...)
}

// instances waits until just n are running, none of which is one of the old.
func (j *job) instances(n int, old ...servers.Instance) (running []servers.Instance) {
	j.t.Helper()
	lake.Await(j.t, func() (err error) {
		running, err = cluster.Instances(j.name)
		if err == nil && (len(running) != n || slices.ContainsFunc(running, func(i servers.Instance) bool { return slices.Contains(old, i) })) {
			return fmt.Errorf("the instances are %v, and %d new ones are wanted", running, n)
		}
		return err
	})
	return running
}

func gone(t *testing.T, pid int) {
	t.Helper()
	lake.Await(t, func() error {
		all, err := cluster.Descendants()
		if err == nil && slices.ContainsFunc(all, func(d servers.Descendant) bool { return d.PID == pid }) {
			return fmt.Errorf("process %d lives on", pid)
		}
		return err
	})
}

// failsWith waits for the sink's status to show a cause.
func (j *job) failsWith(cause string) {
	j.t.Helper()
	lake.Await(j.t, func() error { return cluster.SinkShows(j.t.Context(), "public/default/"+j.name, cause) })
}

// counted waits until the first instance has read and written so many messages.
func (j *job) counted(read, written int64) {
	j.t.Helper()
	lake.AwaitEqual(j.t, [2]int64{read, written}, func() (counts [2]int64) {
		status, _ := cluster.SinkStatus(j.t.Context(), "public/default/"+j.name)
		if len(status) > 0 {
			counts = [2]int64{status[0].NumReadFromPulsar, status[0].NumWrittenToSink}
		}
		return counts
	})
}

func TestAFewFlagsLandRowsAndGiveTrueCounts(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	configs := fmt.Sprintf(`{"catalog": {"uri": %q, "warehouse": %q}, "tables": [{"name": %q}], "commit": {"interval": "1s"}}`, j.Options().URI, j.Options().Warehouse, table)
	j.sinks("create", "--archive", nar, "--inputs", j.name, "--cleanup-subscription=false", "--sink-config", configs)
	j.deleteAtTheEnd()
	ours := "public/default/" + j.name
	lake.Await(t, func() error {
		_, err := cluster.Subscription(t.Context(), j.name, ours)
		return err
	})
	j.produce(1000)
	require.NoError(t, cluster.SendKeyed(t.Context(), j.name, false, "no-value", "k=not Avro"))
	j.counted(1002, 1000)
	j.failsWith("2 rejects since this instance started")
	j.EachOnce(table, 1000)
	require.Len(t, j.Rows("db.pulsar_rejects", "message_id"), 2)

	status := j.sinks("status")
	for _, shown := range []string{`"running" : true`, `"numRestarts" : 0`, `"numReadFromPulsar" : 1002`, `"numWrittenToSink" : 1000`, `"numSystemExceptions" : 0`, "2 rejects", "has code: "} {
		require.Contains(t, status, shown)
	}

	// The engine is the only consumer, and the runtime has made no subscription of its own.
	var stats struct {
		Subscriptions map[string]struct {
			Type      string
			Consumers []struct{}
		}
	}
	require.NoError(t, cluster.Call(t.Context(), http.MethodGet, servers.TopicPath(j.name)+"-partition-0/stats", nil, &stats))
	require.Equal(t, "map["+ours+":{Failover [{}]}]", fmt.Sprint(stats.Subscriptions))
}

// Each fault comes while a slice of the million is on its way.
func TestAMillionRowsThroughEveryFault(t *testing.T) {
	t.Parallel()
	j := newJob(t, 4)
	const slice = 125_000
	j.produce(slice)
	j.deploy()
	j.settled()
	running := j.instances(1)

	j.produce(slice)
	require.NoError(t, syscall.Kill(running[0].JVM, syscall.SIGKILL))
	gone(t, running[0].Engine)
	running = j.instances(1, running...)
	j.settled()

	j.produce(slice)
	require.NoError(t, syscall.Kill(running[0].Engine, syscall.SIGKILL))
	j.failsWith("the engine was killed (SIGKILL)")
	running = j.instances(1, running...)

	for _, parallelism := range []int{3, 2} {
		j.sinks("update", "--parallelism", fmt.Sprint(parallelism))
		j.trickle(slice, func() bool {
			s, _ := cluster.Subscription(t.Context(), j.name+"-partition-0", subscription)
			now, _ := cluster.Instances(j.name)
			return len(s.Consumers) == parallelism && len(now) == parallelism && !slices.Contains(now, running[0])
		})
		running = j.instances(parallelism, running...)
	}

	j.produce(slice)
	require.NoError(t, cluster.Call(t.Context(), http.MethodPut, servers.TopicPath(j.name)+"/unload", nil, nil))
	j.settled()

	j.Do(table, "expire(t)")
	require.Len(t, j.Load(table).Snapshots(), 1)
	j.produce(slice)
	j.admin("topics", "reset-cursor", j.name, "--subscription", subscription, "--time", "1d")
	j.produce(slice)
	require.EqualValues(t, 1_000_000, j.sent)
	j.settled()

	// New instances have only the table's marks to go by.
	j.sinks("stop")
	j.instances(0)
	j.resetCursor()
	require.Positive(t, j.backlog(j.name))
	j.sinks("start")
	j.settled()
}

// trickle sends n events, a few at a time until done is true, so that partitions move with rows in the buffers.
func (j *job) trickle(n int64, done func() bool) {
	end := j.sent + n
	lake.Await(j.t, func() error {
		j.produce(min(400, end-j.sent))
		if !done() {
			return errors.New("the instances have not all joined")
		}
		return nil
	})
	j.produce(end - j.sent)
}

func TestLifeOfASink(t *testing.T) {
	t.Parallel()
	j := newJob(t, 0)
	other := j.name + "_other"
	require.NoError(t, cluster.CreateTopic(t.Context(), other, 2))
	j.configure("["+j.name+"]", "["+j.name+", "+other+"]", j.Options().Warehouse, "${WAREHOUSE}")
	secrets := fmt.Sprintf(`{"WAREHOUSE": %q}`, j.Options().Warehouse)
	j.produce(700)
	j.produceTo(other, 300)
	j.deploy("--secrets", secrets)
	j.settled(j.name, other)
	j.counted(1000, 1000)

	old := j.instances(1)
	j.produce(100)
	j.sinks("restart")
	gone(t, old[0].Engine)
	j.settled(j.name, other)

	old = j.instances(1)
	j.sinks("delete")
	gone(t, old[0].Engine)
	j.produce(100)
	require.Positive(t, j.backlog(j.name))
	topic := j.name
	j.name += "again" // a standalone worker keeps a deleted sink's package, and so refuses its name
	j.deploy("--secrets", secrets, "--name", j.name)
	j.settled(topic, other)

	j.sinks("update", "--sink-config", fmt.Sprintf(`{"catalog": {"uri": %q}, "tables": [{"name": "db.events"}], "comit": {}}`, j.Options().URI))
	j.failsWith("configs.comit: is not a setting: did you mean commit?")

	logs, err := os.ReadFile(fmt.Sprintf("%s/logs/functions/public/default/%s/%[2]s-0.log", cluster.Dir, topic))
	require.NoError(t, err)
	require.Contains(t, string(logs), `"location":"${WAREHOUSE}/db/events"`)
}

func TestUnsafeSettingsAreRefusedInOneMessage(t *testing.T) {
	t.Parallel()
	j := newJob(t, 0)
	j.configure("cleanupSubscription: false", "timeoutMs: 10000", "catalog: "+j.YAML(), "")
	j.deploy()
	j.failsWith("3 problems")
	status := j.sinks("status")
	for _, remedy := range []string{"--cleanup-subscription=false", "set cleanupSubscription: false", "timeoutMs: would have no effect", "configs.catalog.uri: is needed in a worker"} {
		require.Contains(t, status, remedy)
	}
}

func TestPatternRejectsAndAnotherClustersMark(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	second := j.name + "_b"
	require.NoError(t, cluster.CreateTopic(t.Context(), second, 0))
	j.configure("inputs: ["+j.name+"]", "topicsPattern: persistent://public/default/"+j.name+".*")
	j.produce(50)
	j.produceTo(second, 50)
	j.javaClient("produce", second, "--messages", "not Avro", "--key", "k1", "--properties", "origin=cli")
	j.deploy()
	j.settled(j.name, second)
	reject := j.Rows("db.pulsar_rejects", "message_id")
	require.Len(t, reject, 1)
	require.Equal(t, fmt.Sprintf("no_schema k1 map[origin:cli] %x", "not Avro"), fmt.Sprintf("%v %v %v %v", reject[0]["code"], reject[0]["key"], reject[0]["properties"], reject[0]["payload"]))

	j.sinks("stop")
	j.instances(0)
	j.forgeMarks()
	j.produceTo(second, 10)
	j.sinks("start")
	j.failsWith("Its ids are from another cluster")
	require.Positive(t, j.backlog(second))
}

// forgeMarks makes the table look as if a cluster with higher ids had fed it.
func (j *job) forgeMarks() {
	j.Do(table, `t.transaction().set_properties({
		name: json.dumps(json.loads(mark) | {"position": "999999:0:0"}) for name, mark in t.properties.items() if name.startswith("pulsar.mark.")
	}).commit_transaction()`)
}

func (j *job) javaClient(args ...string) {
	j.t.Helper()
	out, err := exec.CommandContext(j.t.Context(), cluster.Dir+"/bin/pulsar-client", args...).CombinedOutput()
	require.NoError(j.t, err, "%s", out)
}

func TestLocalrun(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.produce(1000)
	command := cluster.AdminCommand(t.Context(), "sinks", "localrun", "--archive", nar, "--sink-config-file", j.file, "--broker-service-url", cluster.BrokerURL)
	log, err := os.Create(cluster.Dir + "/localrun.log")
	require.NoError(t, err)
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	local, err := servers.Start(command)
	require.NoError(t, err)
	defer local.Kill()
	j.settled()
}
