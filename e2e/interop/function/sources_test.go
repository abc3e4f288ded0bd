package function

import (
	"net/http"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
)

// All four ways of starting read one topic.
func TestEveryWayTakesEveryKindOfMessage(t *testing.T) {
	t.Parallel()
	in := newTopic(t, 2)
	var jobs []*job
	for _, w := range []way{bySink, byRuntime, byFunction, byRun} {
		j := newJob(in, w)
		j.start(keys{"inputSpecs": keys{in.name: keys{"consumerProperties": keys{"autoUpdatePartitionsIntervalSeconds": "5"}}}, "inputs": nil})
		jobs = append(jobs, j)
	}
	settled := func() {
		t.Helper()
		for _, j := range jobs {
			j.settled()
		}
	}
	compressions := []pulsar.CompressionType{pulsar.NoCompression, pulsar.LZ4, pulsar.ZLib, pulsar.ZSTD, pulsar.SNAPPY}
	for _, c := range compressions {
		in.send(pulsar.ProducerOptions{CompressionType: c, BatchingMaxMessages: 30}, in.numbered(100)...)
		in.send(pulsar.ProducerOptions{CompressionType: c, DisableBatching: true}, in.numbered(10)...)
	}
	settled()

	in.call(http.MethodPost, "/partitions", 3)
	in.send(pulsar.ProducerOptions{Topic: "-partition-2"}, in.numbered(10)...)

	// An aborted transaction lies among the messages, and another after the last.
	aborted := in.transact("-partition-0", (&topic{}).numbered(2))
	in.send(pulsar.ProducerOptions{Topic: "-partition-0"}, in.numbered(5)...)
	require.NoError(t, in.transact("-partition-0", in.numbered(2)).Commit(t.Context()))
	require.NoError(t, aborted.Abort(t.Context()))
	require.NoError(t, in.transact("-partition-0", (&topic{}).numbered(2)).Abort(t.Context()))
	settled()

	for _, c := range compressions {
		in.send(pulsar.ProducerOptions{CompressionType: c, DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 40}, in.numbered(6)...)
	}
	settled()

	in.send(pulsar.ProducerOptions{DisableBatching: true}, &pulsar.ProducerMessage{Key: "alone"})
	in.send(pulsar.ProducerOptions{}, append(in.numbered(1), &pulsar.ProducerMessage{Key: "batched"})...)
	settled()
	for _, j := range jobs {
		require.Equal(t, []string{"alone null_value", "batched null_value"}, lake.Eval[[]string](j.Lake, "db.pulsar_rejects", `sorted(r["key"] + " " + r["code"] for r in rows(t))`))
	}

	// Each mark is checked against its message, which on two partitions is a compressed one in chunks.
	in.send(pulsar.ProducerOptions{CompressionType: pulsar.ZSTD, DisableBatching: true, EnableChunking: true, ChunkMaxMessageSize: 8}, in.numbered(2)...)
	settled()
	for _, j := range jobs {
		j.resetCursor()
	}
	settled()
}
