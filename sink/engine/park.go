package engine

import (
	"context"
	"slices"

	"pulsar-iceberg/internal/fault"
	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/fit"
	"pulsar-iceberg/sink/source"
)

// parked is a copy of a message that waits for its table to be loaded, made or changed.
// The table's later messages wait behind it, while those of other tables go on.
type parked struct {
	fit.Item
	message source.Message
	lane    *lane
	// floor is the furthest that an ack may go while it waits.
	floor marks.Position
	bytes int
}

// spare is the memory that a table's next parked messages are cut from. Thousands come while a table is made.
type spare struct {
	messages []parked
	bytes    []byte
}

// carve cuts n items from a slab. A large request gets memory of its own, so that little of a slab goes unused.
func carve[T any](slab *[]T, n, size int) (items []T) {
	if n > size/8 {
		return make([]T, n)
	} else if *slab == nil || len(*slab) < n {
		*slab = make([]T, size)
	}
	items, *slab = (*slab)[:n:n], (*slab)[n:]
	return items
}

func (e *engine) park(l *lane, item *fit.Item) {
	p := &carve(&l.spare.messages, 1, 64)[0]
	p.Entry, p.lane, p.floor = item.Entry, l, l.account.Park()
	p.Envelope, p.bytes = item.CopyTo(&p.message, carve(&l.spare.bytes, len(item.SchemaVersion)+len(item.Payload), 32<<10))
	if l.parked = append(l.parked, p); len(l.parked) == 1 {
		l.parkedSince = e.taking
	}
	e.staged += p.bytes
	e.pool.Charge(int64(p.bytes))
}

// unpark starts the calls that tables need, and offers some of the waiting messages of each table that needs none.
// It reports whether more could be offered at once. The calls belong to ctx, which outlasts taking.
func (e *engine) unpark(ctx, taking context.Context) (more bool, err error) {
	for _, t := range e.tables {
		if len(t.parked) > 0 && !t.calling && t.need == nil && err == nil {
			if err = e.offerParked(taking, t); fault.IsHalt(err) {
				t.parked = nil // their acks stay held
			}
			more = more || len(t.parked) > 0 && t.need == nil
		}
		if t.need != nil && !t.calling {
			e.startCall(ctx, t)
		}
	}
	return more, err
}

func (e *engine) offerParked(ctx context.Context, t *table) (err error) {
	defer e.flushStages()
	ahead := func(yield func(*fit.Item) bool) {
		for _, p := range t.parked[1:] {
			var failed error // the message's own turn will meet it again
			if p.Reading, failed = e.registry.Read(ctx, &p.lane.stream.schemas, &p.Entry.Table, &p.Envelope); failed != nil || !yield(&p.Item) {
				return
			}
		}
	}
	for e.flushStages(); len(t.parked) > 0 && !e.stagesAreFull(); {
		p := t.parked[0]
		p.lane.account.Resume(p.floor)
		t.need, err = e.offer(ctx, p.lane, &p.Item, ahead)
		done := t.need == nil && err == nil
		p.lane.account.Pause(done)
		if !done {
			return inMessage(p.Message, err)
		}
		e.pool.Charge(-int64(p.bytes))
		if t.parked[0], t.parked = nil, t.parked[1:]; len(t.parked) == 0 {
			t.spare = spare{}
		}
	}
	return nil
}

// startCall meets a table's need in the background.
func (e *engine) startCall(ctx context.Context, t *table) {
	need, load := t.need, t.ledger.BeginLoad()
	t.calling = true
	e.background.Go(func() {
		now, err := need(ctx, e.committer)
		e.report(ctx, func() error {
			if t.calling, t.need = false, nil; fault.IsHalt(err) {
				t.parked = nil
			}
			if err != nil || load.Overtaken(now != nil) {
				return err
			}
			return e.observe(t, now)
		})
	})
}

// await meets a need in the loop, where no message could go on without it.
func (e *engine) await(ctx context.Context, t *table, need fit.Need) error {
	now, err := need(ctx, e.committer)
	if err != nil {
		return err
	}
	return e.observe(t, now)
}

// waiting reports whether any message is parked.
func (e *engine) waiting() bool {
	return slices.ContainsFunc(e.tables, func(t *table) bool { return len(t.parked) > 0 })
}
