package sim

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing/synctest"
	"time"
)

// world is all the state of one history. It belongs to the scheduler, and to the one job that the scheduler has just resumed.
// An instance's goroutines reach it only by calls and notices.
type world struct {
	Outcome
	breach Breach
	ctx    context.Context
	cancel context.CancelFunc
	// serial numbers whatever needs a name.
	serial int

	broker    *broker
	lake      *lake
	instances []*instance
	network   network
	// sent has every message by its id, and stored by each place that holds it or a chunk of it.
	sent   map[int]*message
	stored map[place]*message
	// checked is the state that last passed the checks.
	checked fingerprint
	// repairing is set while the operator has the sink stopped, and halted once rule 8 has stopped an instance.
	repairing, halted bool
}

func newWorld(breach Breach) *world {
	w := &world{Outcome: Outcome{Counts: map[string]int{}}, breach: breach, broker: newBroker(), lake: newLake()}
	w.sent, w.stored = map[int]*message{}, map[place]*message{}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	return w
}

// end lets every goroutine run to its end, which a bubble requires.
func (w *world) end() {
	w.cancel()
	time.Sleep(time.Minute)
}

// A short step falls within the engine's shortest pauses. A long one outlasts the jitter of the first six retries of a call.
const (
	shortStep = 100 * time.Millisecond
	longStep  = time.Second
)

func (w *world) play(steps []Step) {
	for _, s := range steps {
		w.network.faulted = false
		actions[s.action].do(w, s)
		w.settle()
		if w.network.faulted || s.c%3 == 0 {
			w.sleep(longStep)
		} else {
			w.sleep(shortStep)
		}
		if w.Failure != nil {
			return
		}
	}
	w.drain()
}

func (w *world) sleep(d time.Duration) {
	time.Sleep(d)
	w.settle()
}

// settle follows each event. It waits until every goroutine is blocked, takes in what they have sent, and checks the tables.
func (w *world) settle() {
	synctest.Wait()
	w.hearInstances()
	w.network.collect()
	w.check()
}

func (w *world) next() int {
	w.serial++
	return w.serial
}

func (w *world) note(kind string, details ...any) {
	w.Counts[kind]++
	w.Log = append(w.Log, strings.TrimSpace(kind+": "+fmt.Sprintln(details...)))
}

func (w *world) fail(check, format string, args ...any) {
	w.Failure = cmp.Or(w.Failure, &Failure{check, fmt.Sprintf(format, args...)})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
