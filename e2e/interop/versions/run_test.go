package versions

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

func TestRunOnTheNewestRelease(t *testing.T) {
	j := newJob(t, newest, true)
	j.limitRate(2000)
	j.produce(topic, 100_000)
	j.sendInChunks(8 << 20)
	j.produce(topic, 100_000)

	first := j.run()
	j.awaitConsumers(1)
	j.progresses()
	j.run()
	j.awaitConsumers(2)
	j.progresses()
	require.NoError(t, first.Process.Process.Signal(syscall.SIGTERM))
	first.Exits(0)
	j.progresses()
	j.limitRate(-1)
	j.settled(topic)
	require.Equal(t, 8<<20, lake.Eval[int](j.Lake, table, `len(t.scan(row_filter="seq = 100000").to_arrow()["comment"][0].as_py())`))
	j.landsTheAbsentTopicOnlyWhenItComes()
}

// run starts an instance that knows only the binary protocol's address.
func (j *job) run() *lake.Call {
	file := filepath.Join(j.t.TempDir(), "sink.yaml")
	text := fmt.Sprintf("inputs: [%s, %s]\nsourceSubscriptionName: %s\nsourceSubscriptionPosition: Earliest\nconfigs: %s\n",
		topic, absent, subscription, j.configs(fmt.Sprintf(`, "pulsar": {"brokerServiceUrl": %q}`, j.cluster.BrokerURL)))
	require.NoError(j.t, os.WriteFile(file, []byte(text), 0o666))
	return lake.Start(j.t, exec.Command(servers.Path("bin/pulsar-iceberg-sink"), "run", "--config", file), j.cluster.Dir, "run")
}

// sendInChunks sends the next event, with a comment that is longer than a broker takes in one entry.
func (j *job) sendInChunks(commentBytes int) {
	codec, err := goavro.NewCodec(events.Schema)
	require.NoError(j.t, err)
	event, _, err := codec.NativeFromBinary(events.Append(nil, j.sent, firstEvent))
	require.NoError(j.t, err)
	event.(map[string]any)["comment"] = goavro.Union("string", strings.Repeat("x", commentBytes))
	payload, err := codec.BinaryFromNative(nil, event)
	require.NoError(j.t, err)

	const schemaVersionField, firstVersion = 16, "\x00\x00\x00\x00\x00\x00\x00\x00"
	producer := events.RawProducer{BrokerURL: j.cluster.BrokerURL, Topic: "persistent://public/default/" + topic + "-partition-0"}
	require.NoError(j.t, producer.Send(events.Chunks(payload, 3, schemaVersionField, firstVersion)...))
	j.sent++
}
