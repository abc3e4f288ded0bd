package broker

import (
	"bytes"
	"database/sql"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
	"pulsar-iceberg/internal/marks"
)

// large sends n messages of a size, each an entry, to the partitions in turn.
func (j *job) large(n, size int) {
	j.t.Helper()
	turn := 0
	inTurn := func(_ *pulsar.ProducerMessage, topic pulsar.TopicMetadata) int {
		turn++
		return turn % int(topic.NumPartitions())
	}
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: j.topic, DisableBatching: true, SendTimeout: -1, MessageRouter: inTurn})
	require.NoError(j.t, err)
	defer producer.Close()
	for range n {
		_, err := producer.Send(j.t.Context(), &pulsar.ProducerMessage{Payload: j.next(size)})
		require.NoError(j.t, err)
	}
}

func TestASinkDrainsABacklogThatIsLargerThanItsRAM(t *testing.T) {
	j, ram := newJob(t, bySink, 16), sized(512, 1024)<<20
	j.top["resources"] = keys{"ram": ram}
	j.large(sized(6000, 24_000), 100_000)
	j.start()
	j.settled()
	require.Less(t, j.peakBytes(j.only()), ram)
}

func TestLargeMessagesOnManyPartitionsStayWithinMemory(t *testing.T) {
	partitions := sized(400, 1000)
	j := newJob(t, byRun, partitions)
	j.large(sized(1, 2)*partitions, 1_000_000)
	for _, c := range []struct {
		way  way
		most int
	}{{byRun, 512 << 20}, {bySink, 1 << 30}} {
		j.way, j.top["sourceSubscriptionName"], j.configs["tables"] = c.way, c.way, []keys{{"name": "db." + c.way}}
		j.start()
		j.awaitCount("db."+string(c.way), j.sent)
		require.Less(t, j.peakBytes(j.only()), c.most)
		j.EachOnce("db."+string(c.way), int(j.sent))
	}
}

func TestAMessageThatInflatesPastTheLimitIsRejectedWithinMemory(t *testing.T) {
	t.Parallel()
	j := newJob(t, byRun, 0)
	j.configs["memory"] = "128MiB"
	var packed bytes.Buffer
	packer, err := zstd.NewWriter(&packed)
	require.NoError(t, err)
	for range 300 {
		_, err = packer.Write(make([]byte, 1_000_000))
		require.NoError(t, err)
	}
	require.NoError(t, packer.Close())
	j.plain(j.topic, 5)
	j.store(j.topic, nil,
		events.NewEntry(packed.Bytes(), compressionField, byZstd, sizeField, 300_000_000),
		events.NewEntry(packed.Bytes(), compressionField, byZstd, sizeField, 1000)) // which lies about its size
	j.plain(j.topic, 5)
	j.start()
	j.settled()
	require.Equal(t, []string{"corrupt", "too_large"}, j.rejectCodes())
	require.Less(t, j.peakBytes(j.only()), 128<<20)
}

// lockCatalog makes every commit wait, until it is unlocked.
func (j *job) lockCatalog() (unlock func()) {
	db, err := sql.Open("sqlite", strings.TrimPrefix(j.Options().URI, "sqlite:///")+"?_txlock=immediate&_pragma=busy_timeout(60000)")
	require.NoError(j.t, err)
	lock, err := db.Begin()
	require.NoError(j.t, err)
	return func() {
		require.NoError(j.t, lock.Rollback())
		require.NoError(j.t, db.Close())
	}
}

func (j *job) cursor(partition string) (acked marks.Position) {
	var stats struct {
		Cursors map[string]struct{ MarkDeletePosition string }
	}
	require.NoError(j.t, cluster.Call(j.t.Context(), http.MethodGet, servers.TopicPath(partition)+"/internalStats", nil, &stats))
	require.NoError(j.t, acked.UnmarshalText([]byte(stats.Cursors[j.name].MarkDeletePosition+":0")))
	return acked
}

func TestEachSlowCommitIsAckedWhileLaterMessagesWait(t *testing.T) {
	j := newJob(t, bySink, 16)
	j.large(16, 100_000)
	j.start()
	j.settled()
	for range 3 {
		before := j.count(table)
		unlock := j.lockCatalog()
		for range 2 {
			j.large(200, 100_000)
			time.Sleep(time.Second)
		}
		unlock()
		lake.AwaitEqual(t, true, func() bool { return j.count(table) > before })
		// No later commit can bring the acks of this one.
		unlock = j.lockCatalog()
		j.large(200, 100_000)
		state, err := marks.Read(j.Load(table).Properties())
		require.NoError(t, err)
		for _, mark := range state.Marks {
			lake.AwaitEqual(t, mark.Position, func() marks.Position { return j.cursor(mark.Topic) })
		}
		unlock()
	}
	j.settled()
}

func TestAnUnloadedPartitionIsJoinedAgainUnderABacklog(t *testing.T) {
	j := newJob(t, byRun, 4)
	j.produce(3_000_000)
	run := j.run()
	run.Logged("committed")
	unloaded := partitionOf(j.topic, 0)
	j.call(http.MethodPut, servers.TopicPath(unloaded)+"/unload", nil)
	began := time.Now()
	run.Logged("subscribing again")
	j.awaitConsumers(unloaded, 1)
	t.Logf("back after %v", time.Since(began))
	require.Less(t, j.count(table), j.sent/4*3, "it has waited for the other partitions' backlog")
	j.settled()
}
