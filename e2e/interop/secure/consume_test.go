package secure

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
)

func TestEveryCommandNeedsOnlyConsumeOnTheTopic(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.grant(j.topicPath(), "consume")
	j.tieSubscriptionsToRoles()
	j.produceTen()
	require.Contains(t, j.start("check").exits(0), "(partitions: 2, schema: AVRO)")
	require.Contains(t, j.start("preview").exits(0), "10 messages: 0 rejected")
	j.start("run", "--drain").exits(0)
	before := j.Load(table).CurrentSnapshot().SnapshotID

	// Before it drops what comes again, the sink reads the message at each mark.
	j.produceTen()
	j.resetCursor()
	require.Contains(t, j.start("run", "--drain").exits(0), "duplicates dropped: 10")
	j.settled()

	j.Do(table, fmt.Sprintf("t.manage_snapshots().rollback_to_snapshot(%d).commit()", before))
	require.Contains(t, j.start("marks", "rewind", table).exits(0), "has been changed")
	j.send(events.Avro(events.Schema), []byte{0xFF})
	require.Contains(t, j.start("run", "--drain").exits(0), "rejects: 1")
	j.settled()
	require.Contains(t, j.start("replay").exits(0), "1 still rejected")
}

func TestPatternWithACertificateNeedsOnlyConsumeOnTheNamespace(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.grant(j.namespacePath(), "consume")
	maps.Copy(j.pulsar, byCertificate(certificate(t, j.name, cluster.Authority, time.Hour)))
	j.file["inputs"], j.file["topicsPattern"] = nil, j.topic+".*"
	j.produceTen()
	j.start("run", "--drain").exits(0)
	j.settled()
}

func TestEmptyMessagesArePreviewedAndLandedAndCanBearAMark(t *testing.T) {
	t.Parallel()
	j := newJob(t, 0)
	j.grant(j.topicPath(), "consume")
	j.file["configs"].(keys)["tables"] = []keys{{"name": table, "format": "raw"}}
	j.send(nil, []byte{}, []byte("a"), []byte{}, []byte("b"), []byte{})
	require.Contains(t, j.start("preview").exits(0), "5 messages: 0 rejected")
	require.Contains(t, j.start("preview", "--messages", "3").exits(0), "3 messages: 0 rejected")
	j.start("run", "--drain").exits(0)
	j.resetCursor()
	require.Contains(t, j.start("run", "--drain").exits(0), "duplicates dropped: 5")
	j.Holds(table, "value", `[{"value": ""}, {"value": ""}, {"value": ""}, {"value": "61"}, {"value": "62"}]`)
}
