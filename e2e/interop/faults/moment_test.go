package faults

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/servers"
)

// moment is a step between receipt and ack, as a proxy sees it.
type moment struct {
	name  string
	proxy func(*job) *servers.Proxy
	match func(servers.Chunk) bool
}

func toBroker(j *job) *servers.Proxy  { return j.broker }
func toCatalog(j *job) *servers.Proxy { return j.catalog }
func toStore(j *job) *servers.Proxy   { return j.store }

var (
	delivery = moment{"delivery", toBroker, pulsarCommand(9)}
	dataFile = moment{"data file", toStore, upload(".parquet")}
	manifest = moment{"manifest", toStore, upload(".avro")}
	metadata = moment{"metadata file", toStore, upload(".metadata.json")}
	// At swapSent the commit has not landed, and may yet. At swapDone it has, and its instance does not know.
	swapSent = moment{"swap sent", toCatalog, holds("UPDATE iceberg_tables")}
	swapDone = moment{"swap done", toCatalog, holds("UPDATE 1\x00")}
	ack      = moment{"ack", toBroker, pulsarCommand(10)}
	moments  = []moment{delivery, dataFile, manifest, metadata, swapSent, swapDone, ack}

	lostRace = holds("UPDATE 0\x00")
)

// pulsarCommand matches a frame by its type, which is the first field after two lengths.
func pulsarCommand(kind byte) func(servers.Chunk) bool {
	return func(c servers.Chunk) bool {
		return len(c.Data) > 9 && c.Data[0] == 0 && c.Data[8] == 1<<3 && c.Data[9] == kind
	}
}

func upload(suffix string) func(servers.Chunk) bool {
	return func(c servers.Chunk) bool {
		line, _, _ := bytes.Cut(c.Data, []byte("\r\n"))
		return bytes.HasPrefix(line, []byte("PUT ")) && bytes.Contains(line, []byte(suffix))
	}
}

func holds(text string) func(servers.Chunk) bool {
	return func(c servers.Chunk) bool { return bytes.Contains(c.Data, []byte(text)) }
}

// caught is an instance that a proxy holds at a moment.
type caught struct {
	servers.Instance
	link    *servers.Link
	release func()
}

// catch holds an instance at a moment, and counts that as a hit. So that no fault is wasted, it lets go and tries again
// unless the instance has uncommitted messages, and the broker has stored new ones since the last hit.
// A job that is to be behind must have a deep backlog at that moment too.
func (j *job) catch(t *testing.T, f fault) caught {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		if j.behind {
			j.deepen(t)
		}
		link, release, err := f.at.proxy(j).Catch(ctx, f.at.match)
		require.NoError(t, err, "no instance with uncommitted messages came to the moment %q", f.at.name)
		t.Cleanup(release)
		candidates := j.running(t)
		if j.way == byRun && f.isOfAProcess() {
			candidates = candidates[1:]
		}
		owner := sockets(processes(candidates...)...)[link.Port].pid
		i := slices.IndexFunc(candidates, func(i servers.Instance) bool { return slices.Contains(processes(i), owner) })
		if i >= 0 && (!j.behind || j.backlog(t) >= deepBacklog) {
			m, err := scrape(ctx, candidates[i].Engine)
			stored := j.stored.Load()
			if err == nil && m["pulsar_iceberg_oldest_uncommitted_age_seconds"] > 0 && stored > j.storedAtHit {
				j.storedAtHit = stored
				j.hit(f, candidates[i].Engine, m)
				if j.behind {
					j.hitsBehind++
				}
				return caught{candidates[i], link, release}
			}
		}
		release()
	}
}
