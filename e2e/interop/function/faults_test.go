package function

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

// Each fault comes while a slice of the rows is on its way.
func TestRowsThroughEveryFault(t *testing.T) {
	t.Parallel()
	for _, w := range []way{bySink, byFunction} {
		t.Run(string(w), func(t *testing.T) {
			t.Parallel()
			throughEveryFault(t, newJob(newTopic(t, 4), w))
		})
	}
}

func throughEveryFault(t *testing.T, j *job) {
	const slice = 10_000
	j.configs["tables"] = []keys{{"name": table, "partitionBy": []string{"day(event_time)", "bucket(2, user_id)"}}}
	j.produce(slice)
	j.start(nil)
	j.settled()
	running := j.instances(1)

	if j.way == bySink {
		j.produce(slice)
		require.NoError(t, syscall.Kill(running[0].JVM, syscall.SIGKILL))
		j.awaitGone(running[0].Engine)
		running = j.instances(1, running...)
		j.settled()
	}

	j.produce(slice)
	require.NoError(t, syscall.Kill(running[0].Engine, syscall.SIGKILL))
	if j.way == bySink {
		j.failsWith("the engine was killed (SIGKILL)")
	}
	running = j.instances(1, running...)

	for _, parallelism := range []int{3, 2} {
		j.admin("update", "--parallelism", fmt.Sprint(parallelism))
		lake.Await(t, func() error {
			j.produce(100)
			s, _ := cluster.Subscription(t.Context(), j.topic.name+"-partition-0", j.name)
			now, _ := j.running()
			if len(s.Consumers) != parallelism || len(now) != parallelism || slices.Contains(now, running[0]) {
				return errors.New("the instances have not all joined")
			}
			return nil
		})
		running = j.instances(parallelism, running...)
		j.produce(slice)
	}

	j.call(http.MethodPut, "/unload", nil)
	j.produce(slice)
	j.settled()

	j.Do(table, "expire(t)")
	require.Len(t, j.Load(table).Snapshots(), 1)
	j.produce(slice)
	j.resetCursor()
	j.produce(slice)
	j.settled()

	// New instances have only the table's marks to go by.
	j.admin("stop")
	j.instances(0)
	j.resetCursor()
	require.Positive(t, j.backlog())
	j.admin("start")
	j.settled()
}

func (j *job) awaitGone(pid int) {
	j.t.Helper()
	lake.Await(j.t, func() error {
		all, err := cluster.Descendants()
		if err == nil && slices.ContainsFunc(all, func(d servers.Descendant) bool { return d.PID == pid }) {
			return fmt.Errorf("process %d lives on", pid)
		}
		return err
	})
}
