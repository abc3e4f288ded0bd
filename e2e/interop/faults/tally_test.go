package faults

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"pulsar-iceberg/e2e/servers"
)

// tally is what has happened to a job.
type tally struct {
	// commits and lostRaces count the catalog's answers.
	commits, lostRaces atomic.Int64
	// hits counts the faults that came to an instance with uncommitted messages, while new ones were being stored.
	hits        map[kind]int
	hitsAt      map[string]int
	storedAtHit int64
	// hitsBehind counts those of them that met a deep backlog, and ackChecks the times that every cursor was seen at its mark.
	hitsBehind, ackChecks int
	// dropped has, for each engine, the deliveries that it had found to be duplicates when it was last asked.
	dropped map[int]int64
	found   *census
}

func newTally() *tally {
	return &tally{hits: map[kind]int{}, hitsAt: map[string]int{}, dropped: map[int]int64{}}
}

func (t *tally) countSwaps(c servers.Chunk) {
	if swapDone.match(c) {
		t.commits.Add(1)
	} else if lostRace(c) {
		t.lostRaces.Add(1)
	}
}

func (t *tally) hit(f fault, engine int, m metrics) {
	t.hits[f.kind]++
	if f.isOfAProcess() {
		t.hitsAt[f.at.name]++
	}
	t.saw(engine, m)
}

func (t *tally) saw(engine int, m metrics) {
	t.dropped[engine] = int64(m["pulsar_iceberg_duplicates_total"])
}

func (t *tally) duplicates() (sum int64) {
	for _, n := range t.dropped {
		sum += n
	}
	return sum
}

// report prints a column for each job.
func report(jobs []*job) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer w.Flush()
	row := func(name string, value func(*job) any) {
		cells := []string{name}
		for _, j := range jobs {
			cells = append(cells, fmt.Sprint(value(j)))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	row(fmt.Sprint("seed ", *seed), func(j *job) any { return j.name })
	for _, k := range kinds {
		row(string(k), func(j *job) any { return j.hits[k] })
	}
	for _, m := range moments {
		row("kills and freezes at "+m.name, func(j *job) any { return j.hitsAt[m.name] })
	}
	row("faults in a deep backlog", func(j *job) any { return j.hitsBehind })
	row("cursors seen at the marks", func(j *job) any { return j.ackChecks })
	row("commits", func(j *job) any { return j.commits.Load() })
	row("lost races", func(j *job) any { return j.lostRaces.Load() })
	row("duplicates dropped, at least", func(j *job) any { return j.duplicates() })
	row("events sent", func(j *job) any { return j.sent.Load() })
	counted := func(name string, value func(*census) int64) {
		row(name, func(j *job) any {
			if j.found == nil {
				return "not counted"
			}
			return value(j.found)
		})
	}
	counted("rows", func(c *census) int64 { return c.Rows })
	counted("rows lost", func(c *census) int64 { return c.Lost })
	counted("rows repeated", func(c *census) int64 { return c.Repeated })
}

// note prints at once, with the time by which to find the same moment in the logs.
func note(format string, args ...any) {
	fmt.Println(time.Now().UTC().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}
