// Package versions runs the built sink on each release of Pulsar that it supports.
package versions

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

var (
	dir = servers.Path("build/interop/versions")
	nar = servers.Path("dist/pulsar-iceberg.nar")
)

// withWorkers has the releases in whose worker the sink runs, by their names in PulsarOptions.
var withWorkers = []struct{ name, release string }{{"3.0", "3.0.7"}, {"4.0", "4.0.7"}, {"4.2", ""}}

const newest = "5.0.2"

func TestMain(m *testing.M) {
	err := inNamespace(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func inNamespace(m *testing.M) error {
	_, err := os.Stat(nar)
	if err != nil {
		return fmt.Errorf("run `make build` first: %w", err)
	}
	_, _, err = servers.FetchRelease(newest)
	for _, w := range withWorkers {
		_, _, failed := servers.FetchRelease(w.release)
		err = errors.Join(err, failed)
	}
	if err != nil {
		return err
	}
	// The JVMs here live too briefly to gain from their best compiler.
	err = errors.Join(servers.PrepareIsolated(dir), os.Setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1"))
	if err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("the logs are in " + dir)
	}
	return nil
}

const (
	table        = "db.events"
	subscription = "iceberg"
	// topic has two partitions. absent is an input too, and is made late.
	topic, absent = "events", "absent"
)

// job is a cluster and a lake of a test's own.
type job struct {
	*lake.Lake
	t       *testing.T
	cluster *servers.Pulsar
	sent    int64
}

func newJob(t *testing.T, release string, threads bool) *job {
	j := &job{Lake: lake.New(t), t: t}
	own := filepath.Join(dir, strings.ReplaceAll(t.Name(), "/", "-"))
	var err error
	j.cluster, err = servers.StartPulsarWith(t.Context(), servers.PulsarOptions{Dir: own, Release: release, Threads: threads})
	require.NoError(t, err)
	t.Cleanup(func() {
		j.cluster.Kill()
		for _, large := range []string{"data", "download", "nar"} {
			require.NoError(t, os.RemoveAll(filepath.Join(own, large)))
		}
	})
	require.NoError(t, j.cluster.CreateTopic(t.Context(), topic, 2))
	return j
}

// configs returns the value of that key, with some more members.
func (j *job) configs(more string) string {
	return fmt.Sprintf(`{"catalog": {"uri": %q, "warehouse": %q}, "tables": [{"name": %q}], "commit": {"interval": "1s"}%s}`,
		j.Options().URI, j.Options().Warehouse, table, more)
}

var firstEvent = time.Unix(1_700_000_000, 0)

func (j *job) produce(to string, n int64) {
	j.t.Helper()
	require.NoError(j.t, events.Produce(j.t.Context(), j.cluster.BrokerURL, to, j.sent, j.sent+n, firstEvent))
	j.sent += n
}

// limitRate sets how many messages a second the subscription is given of each partition. -1 is no limit.
func (j *job) limitRate(messages int) {
	rate := map[string]int{"dispatchThrottlingRateInMsg": messages, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": 1}
	require.NoError(j.t, j.cluster.Call(j.t.Context(), http.MethodPost, "v2/namespaces/public/default/subscriptionDispatchRate", rate, nil))
}

// backlog counts entries, and is -1 unless each partition has the subscription.
func (j *job) backlog(of string) int64 {
	s, err := j.cluster.Subscription(j.t.Context(), of, subscription)
	if err != nil {
		return -1
	}
	return s.MsgBacklog
}

// progresses waits for an ack that leaves a backlog.
func (j *job) progresses() {
	j.t.Helper()
	before := j.backlog(topic)
	lake.AwaitEqual(j.t, true, func() bool { return j.backlog(topic) < before })
	require.Positive(j.t, j.backlog(topic))
}

// settled waits for no backlog, and then has PyIceberg find each event once.
func (j *job) settled(on string) {
	j.t.Helper()
	lake.AwaitEqual(j.t, 0, func() int64 { return j.backlog(on) })
	j.EachOnce(table, int(j.sent))
}

func (j *job) awaitConsumers(n int) {
	j.t.Helper()
	lake.AwaitEqual(j.t, n, func() int {
		s, _ := j.cluster.Subscription(j.t.Context(), topic+"-partition-0", subscription)
		return len(s.Consumers)
	})
}

// landsTheAbsentTopicOnlyWhenItComes follows other work, in which the sink has looked for that topic many times.
func (j *job) landsTheAbsentTopicOnlyWhenItComes() {
	j.t.Helper()
	var topics, partitioned []string
	require.NoError(j.t, j.cluster.Call(j.t.Context(), http.MethodGet, "v2/persistent/public/default", nil, &topics))
	require.NoError(j.t, j.cluster.Call(j.t.Context(), http.MethodGet, "v2/persistent/public/default/partitioned", nil, &partitioned))
	const full = "persistent://public/default/" + topic
	require.ElementsMatch(j.t, []string{full, full + "-partition-0", full + "-partition-1"}, append(topics, partitioned...))

	require.NoError(j.t, j.cluster.CreateTopic(j.t.Context(), absent, 0))
	j.produce(absent, 100)
	j.settled(absent)
}
