package function

import (
	"fmt"
	"net/http"
	"os/exec"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
)

func inTurn(steps ...func()) {
	for _, step := range steps {
		step()
	}
}

func TestInterleavedChunksLandOnceThroughKills(t *testing.T) {
	t.Parallel()
	j := newJob(newTopic(t, 0), byRun)
	a, b := j.chunks(j.numbered(1)[0], 3), j.chunks(j.numbered(1)[0], 2)
	inTurn(a[0], b[0], a[1])
	j.send(pulsar.ProducerOptions{DisableBatching: true}, j.numbered(40)...)
	b[1]()
	j.start(nil)
	j.awaitRows(41)
	require.EqualValues(t, 44, j.backlog(), "the mark has passed the start of a, and no ack may")
	j.process.Kill()

	j.call(http.MethodPut, "/unload", nil) // so that a ends in another ledger
	a[2]()
	j.start(nil)
	j.settled()
	j.process.Kill()

	// The mark is now at a's last chunk, and a new run must find that message to trust it.
	j.resetCursor()
	j.send(pulsar.ProducerOptions{}, j.numbered(1)...)
	j.start(nil)
	j.settled()
}

func TestARewindFindsAFirstChunkInAnEarlierLedger(t *testing.T) {
	t.Parallel()
	j := newJob(newTopic(t, 0), byRun)
	j.send(pulsar.ProducerOptions{DisableBatching: true}, j.numbered(5)...)
	a := j.chunks(j.numbered(1)[0], 2)
	a[0]()
	j.call(http.MethodPut, "/unload", nil)
	j.send(pulsar.ProducerOptions{DisableBatching: true}, j.numbered(40)...)
	j.start(nil)
	j.awaitRows(45)
	kept := j.Load(table).CurrentSnapshot().SnapshotID
	a[1]()
	j.settled()
	j.process.Kill()
	j.Do(table, fmt.Sprintf("t.manage_snapshots().rollback_to_snapshot(%d).commit()", kept))
	lake.AwaitEqual(t, 0, func() int {
		s, _ := cluster.Subscription(t.Context(), j.topic.name, j.name)
		return len(s.Consumers)
	})

	lake.Start(t, exec.Command(binary, "marks", "rewind", table, "--config", j.file(nil)), cluster.Dir, j.name).Exits(0)
	require.EqualValues(t, 42, j.backlog())
	j.start(nil)
	j.settled()
}

func (j *job) awaitRows(n int) {
	j.t.Helper()
	catalog := j.Open()
	lake.AwaitEqual(j.t, fmt.Sprint(n), func() string {
		loaded, err := catalog.Load(j.t.Context(), table)
		if err != nil || loaded.CurrentSnapshot() == nil {
			return "none"
		}
		return loaded.CurrentSnapshot().Summary.Properties["total-records"]
	})
}
