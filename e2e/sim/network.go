package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// process is an instance, a job of the compactor or an operator's command.
type process struct {
	w    *world
	name string
	// ctx ends when it is killed.
	ctx  context.Context
	kill context.CancelFunc
	// Nothing reaches a frozen one, and nothing leaves it.
	frozen bool
}

func (w *world) newProcess(name string) *process {
	p := &process{w: w, name: name}
	p.ctx, p.kill = context.WithCancel(w.ctx)
	return p
}

// fate is what becomes of a call. Only one that changes the catalog can lose its reply, or be delayed.
type fate int

const (
	answered fate = iota
	failed
	replyLost
	delayed
)

var errNoReply = errors.New("no reply")

// call is a request that waits to be served, or whose reply waits to be let through.
type call struct {
	from *process
	name string
	// stack is the caller's, and orders calls of one name.
	stack []uintptr
	// serve is nil once it has run.
	serve   func(fate)
	replied chan struct{}
	// withdrawn is set once the caller no longer waits.
	withdrawn atomic.Bool
}

// These start the names of the calls that change the catalog.
const (
	commitCall = "commit to "
	createCall = "create "
)

func (c *call) isUnservedChange() bool {
	return c.serve != nil && (strings.HasPrefix(c.name, commitCall) || strings.HasPrefix(c.name, createCall))
}

// origin names the places that the call was made from, in the same way in every build.
func (c *call) origin() (places string) {
	frames := runtime.CallersFrames(c.stack)
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		places += fmt.Sprint(path.Base(frame.File), ":", frame.Line, " ")
	}
	return places
}

// network holds the calls that are under way.
type network struct {
	// calls are in an order that does not depend on which goroutine ran first.
	calls []*call
	// faulted is set if a call has met a fault in this step.
	faulted bool

	mu      sync.Mutex
	arrived []*call
}

func (n *network) send(c *call) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.arrived = append(n.arrived, c)
}

func (n *network) collect() {
	n.mu.Lock()
	defer n.mu.Unlock()
	slices.SortStableFunc(n.arrived, func(a, b *call) int {
		if order := cmp.Or(cmp.Compare(a.from.name, b.from.name), cmp.Compare(a.name, b.name)); order != 0 {
			return order
		}
		return cmp.Compare(a.origin(), b.origin())
	})
	n.calls = append(n.calls, n.arrived...)
	n.calls = slices.DeleteFunc(n.calls, func(c *call) bool { return c.withdrawn.Load() })
	n.arrived = nil
}

// movable returns the calls of the processes that are not frozen.
func (n *network) movable() []*call {
	return slices.DeleteFunc(slices.Clone(n.calls), func(c *call) bool { return c.from.frozen })
}

// exchange has the scheduler run serve, and waits for the reply.
// A deadline that passes meanwhile takes effect when the reply comes, so that no timer decides the order of calls.
func exchange[T any](ctx context.Context, from *process, name string, serve func(fate) (T, error)) (none T, _ error) {
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	var reply T
	var err error
	c := &call{from: from, name: name, replied: make(chan struct{}), serve: func(f fate) { reply, err = serve(f) }}
	c.stack = make([]uintptr, 32)
	c.stack = c.stack[:runtime.Callers(2, c.stack)]
	defer c.withdrawn.Store(true)
	from.w.network.send(c)
	select {
	case <-c.replied:
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		select {
		case <-c.replied:
		case <-from.ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	return reply, err
}

// ask is exchange for a call that is either served or not.
func ask[T any](ctx context.Context, from *process, name string, serve func() (T, error)) (T, error) {
	return exchange(ctx, from, name, func(f fate) (none T, _ error) {
		if f == failed {
			from.w.note("call failed", from.name, name)
			return none, errNoReply
		}
		return serve()
	})
}

// move serves a call, or lets its reply through. It returns the call that carries on from there, or nil.
func (w *world) move(c *call, f fate) *call {
	if f != answered {
		w.network.faulted = true
	}
	if c.serve != nil {
		c.serve(f)
		c.serve = nil
		w.check()
		return c
	}
	before := slices.Clone(w.network.calls)
	w.note("reply", c.from.name, c.name)
	close(c.replied)
	w.settle()
	for _, next := range w.network.calls {
		if next.from == c.from && !slices.Contains(before, next) {
			return next
		}
	}
	return nil
}

// mostMoves is many times what any backlog needs.
const mostMoves = 2000

// answerAll serves and answers the calls that are picked, in turn, until there are none.
func (w *world) answerAll(picked func(*call) bool) {
	for range mostMoves {
		calls := w.network.movable()
		n := slices.IndexFunc(calls, picked)
		if n < 0 || w.Failure != nil {
			return
		}
		w.move(calls[n], answered)
	}
	w.fail(Stuck, "the calls do not end")
}
