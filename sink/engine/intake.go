package engine

import (
	"context"
	"fmt"
	"time"

	"pulsar-iceberg/internal/fault"
	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/fit"
	"pulsar-iceberg/sink/ledger"
	"pulsar-iceberg/sink/registry"
	"pulsar-iceberg/sink/route"
	"pulsar-iceberg/sink/source"
)

// stream is the loop's state for one topic partition.
type stream struct {
	*ledger.Stream
	plan route.Plan
	// lanes are by the table's name. current are those of the last message, which under a fixed plan are every message's.
	lanes   map[string]*lane
	current []hop
	refusal *fault.Reject
	settled bool
	schemas registry.Cache

	hold
	// listed is set while it is among the engine's holding streams.
	listed bool
	// verifiedAt is when the broker last answered a question about holes.
	verifiedAt time.Time
}

// lane is one stream's way into one table.
type lane struct {
	*table
	stream  *stream
	account *ledger.Account
}

// hop is a lane, with the entry that sends a message down it.
type hop struct {
	*lane
	entry *route.Entry
}

func (e *engine) stream(topic string) *stream {
	if e.streams[topic] == nil {
		e.streams[topic] = &stream{Stream: e.ledger.AddStream(topic), plan: route.For(e.entries, topic), lanes: map[string]*lane{}}
	}
	return e.streams[topic]
}

// stagesAreFull reports whether rows must move to their buffers, where they count against the budget.
func (e *engine) stagesAreFull() bool { return int64(e.staged) >= min(1<<20, e.BufferBytes/16) }

// takeInHand goes on with the newest batch.
func (e *engine) takeInHand() (err error) {
	for h := &e.inHand; err == nil && h.next < h.end && !e.stagesAreFull(); {
		s := e.stream(h.Messages[h.next].Topic)
		waits := s.isHolding()
		if !waits {
			waits, err = e.takeRun(h, s)
		}
		if waits {
			e.holdBack(s, h)
		}
	}
	e.flushIfFull()
	if e.inHand.next == e.inHand.end {
		e.release(e.inHand.delivery)
		e.inHand = stretch{}
	}
	return err
}

func (e *engine) flushIfFull() {
	if e.stagesAreFull() {
		e.flushStages()
	}
}

// takeRun takes a stream's messages from the front of a stretch, until it has to wait or the stages are full.
// It reports whether the stream's next message is to wait.
func (e *engine) takeRun(from *stretch, s *stream) (waits bool, err error) {
	var count, bytes int64
	e.taking = from.arrived
	for err == nil && from.next < from.end && !e.stagesAreFull() {
		m := &from.Messages[from.next]
		if m.Topic != s.Topic {
			break
		}
		e.item.Envelope = from.Envelope(from.next)
		done := false
		if s.calls == 0 {
			done, err = e.takeMessage(e.ctx, s, &e.item)
			err = inMessage(m, err)
		}
		if !done {
			waits = true
			break
		}
		from.next++
		if e.Wanted == nil || e.Wanted(m) {
			count++
			bytes += int64(len(m.Payload))
		}
	}
	e.item = fit.Item{}
	e.Stats.ReceivedBytes.Add(bytes)
	e.Stats.Received.Add(count)
	if e.Reached != nil {
		e.Reached(s.Topic, s.Mark().Position)
	}
	return waits, err
}

func inMessage(m *source.Message, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("message %s of %s: %w", m.Position, m.Topic, err)
}

// takeMessage reports whether it is done with the message. If not, the stream waits, and the message is to come again.
func (e *engine) takeMessage(ctx context.Context, s *stream, item *fit.Item) (done bool, _ error) {
	switch s.Arrive(item.Position) {
	case ledger.Verify:
		e.verify(s)
		return false, nil
	case ledger.Doubt:
		e.Stats.Duplicates.Add(1)
		return true, e.checkRedelivery(ctx, s)
	case ledger.Drop:
		e.Stats.Duplicates.Add(1)
		return true, nil
	}
	if e.Wanted == nil || e.Wanted(item.Message) {
		if err := e.distribute(ctx, s, item); err != nil {
			return true, err
		}
	}
	s.Taken(item.Stamp, item.More)
	return true, nil
}

// distribute offers a message to each of its tables.
func (e *engine) distribute(ctx context.Context, s *stream, item *fit.Item) error {
	if err := e.route(ctx, s, &item.Envelope); err != nil {
		return err
	}
	if s.refusal != nil {
		if err := e.reject(ctx, s, nil, &item.Envelope, s.refusal); err != nil {
			return err
		}
	} else if len(s.current) == 0 {
		e.Stats.Skipped.Add(1)
	}
	for _, h := range s.current {
		if item.Entry = h.entry; len(h.parked) > 0 || !h.Loaded() {
			e.park(h.lane, item)
		} else if need, err := e.offer(ctx, h.lane, item, nil); err != nil {
			return err
		} else if need != nil {
			e.park(h.lane, item)
			h.need = need
		}
	}
	return nil
}

// route sets the stream's current lanes, or its refusal.
func (e *engine) route(ctx context.Context, s *stream, m *source.Envelope) (err error) {
	if s.settled {
		return nil
	}
	if e.targets, s.refusal, err = e.registry.Route(ctx, &s.schemas, s.plan, e.targets[:0], m); err != nil {
		return err
	}
	if s.current, s.settled = s.current[:0], s.plan.IsFixed(); s.refusal == nil {
		s.refusal = e.guard.Admit(e.targets)
	}
	for i := 0; i < len(e.targets) && s.refusal == nil; i++ {
		name := e.targets[i].Table
		if s.lanes[name] == nil {
			t := e.table(name)
			s.lanes[name] = &lane{t, s, t.ledger.Open(s.Stream)}
			s.lanes[name].account.Whole = e.FindGaps && s.plan.IsFixed()
		}
		s.current = append(s.current, hop{s.lanes[name], e.targets[i].Entry})
	}
	return nil
}

// checkRedelivery runs before anything is dropped as already taken: the tables may have been dropped
// or rolled back since, or the topic may now be another cluster's.
func (e *engine) checkRedelivery(ctx context.Context, s *stream) error {
	name := e.rejects.Name
	for _, l := range s.lanes {
		if err := e.await(ctx, l.table, l.Load); err != nil {
			return err
		}
		name = l.Name
	}
	if err := e.checkCluster(ctx, name, s.Mark()); err != nil {
		return err
	}
	s.Vouch()
	return nil
}

func (e *engine) checkCluster(ctx context.Context, table string, mark marks.Mark) error {
	return e.Waiter.Do(ctx, "the broker", func() error {
		return ledger.SameCluster(table, mark, func(from marks.Position) (*marks.Stamp, error) { return e.Source.Peek(ctx, mark.Topic, from) })
	})
}

// offer makes the message a row or a reject of one table, unless that has it already, or first needs the catalog.
func (e *engine) offer(ctx context.Context, l *lane, item *fit.Item, ahead func(func(*fit.Item) bool)) (_ fit.Need, err error) {
	if verdict := l.account.Offer(item.Position); verdict != ledger.Take {
		if verdict == ledger.Doubt {
			if err := e.checkCluster(ctx, l.Name, l.account.Mark()); err != nil {
				return nil, err
			}
			l.account.Vouch()
		}
		e.Stats.Duplicates.Add(1)
		return nil, nil
	}
	if item.Reading, err = e.registry.Read(ctx, &l.stream.schemas, &item.Entry.Table, &item.Envelope); err != nil {
		return nil, err
	}
	o, err := l.Decode(item, ahead)
	switch e.staged += o.Bytes; {
	case o.Need != nil || err != nil:
		return o.Need, err
	case o.Skip:
		l.account.Pass(item.Stamp)
		e.Stats.Skipped.Add(1)
		return nil, nil
	case o.Reject != nil && item.Entry.IsKeyed():
		return nil, e.rejectChange(ctx, l, item, o.Reject)
	case o.Reject != nil:
		return nil, e.reject(ctx, l.stream, l, &item.Envelope, o.Reject)
	}
	e.keep(l.table, l.account.Row(item.Stamp, len(item.Payload)))
	e.rejectsInARow = 0
	return nil, nil
}
