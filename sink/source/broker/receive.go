package broker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/source"
	"pulsar-iceberg/sink/source/wire"
)

const (
	// batchBytes counts payloads, and messageBytes for the library's objects around each.
	batchBytes   = 1 << 20
	messageBytes = 800
	// batchesAhead is how many full ones may wait for the engine.
	batchesAhead = 4
	// mostKept is the most messages of a batch that is used again. Only an outsize entry makes more.
	mostKept = 16 << 10
	// linger is how long a batch may wait to fill.
	linger = 2 * time.Millisecond
)

// inbox gathers messages into batches, within a limit of bytes.
//
// The library's own queue has none: it counts messages, the broker answers with
// as many entries, and each may hold a thousand. So messages are taken as they
// are parsed, and when the engine is behind, the connection is not read.
type inbox struct {
	// arrived is signalled when a batch starts or fills, and room when one is taken.
	arrived, room chan struct{}
	// spare is no sync.Pool, which would lose its batches to the frequent collections of a small heap.
	spare chan *batch

	mu sync.Mutex
	// batches are in order. Only the last may have room.
	batches []*batch
	failure error
}

type batch struct {
	source.Batch
	// originals are by the index of the message, as far as the last from the library. entries has the other messages.
	originals []pulsar.Message
	entries   wire.Store
	bytes     int
}

func (b *batch) isFromLibrary(i int) bool { return i < len(b.originals) && b.originals[i] != nil }

func newInbox() *inbox {
	// Beside those that wait, the engine has one batch in hand and one on its way.
	return &inbox{arrived: make(chan struct{}, 1), room: make(chan struct{}, 1), spare: make(chan *batch, batchesAhead+2)}
}

func (in *inbox) newBatch() *batch {
	select {
	case b := <-in.spare:
		return b
	default:
	}
	b := &batch{}
	b.Details = func(i int) source.Details {
		if b.isFromLibrary(i) {
			return details(b.originals[i])
		}
		return b.entries.Details(i)
	}
	b.Release = func() {
		if b.entries.Release(); len(b.Messages) > mostKept {
			return
		}
		clear(b.Messages)
		clear(b.originals)
		b.Messages, b.originals, b.bytes = b.Messages[:0], b.originals[:0], 0
		select {
		case in.spare <- b:
		default:
		}
	}
	return b
}

func message(m pulsar.Message) source.Message {
	return source.Message{
		Stamp: marks.Stamp{Position: position(m.ID()), PublishTime: m.PublishTime().UnixMilli()},
		Topic: m.Topic(), SchemaVersion: m.SchemaVersion(), Payload: m.Payload(), Null: m.IsNullValue(),
		More: m.ID().BatchIdx() >= 0 && m.ID().BatchIdx()+1 < m.ID().BatchSize(),
	}
}

func details(m pulsar.Message) source.Details {
	return source.Details{EventTime: milliseconds(m.EventTime()), Key: m.Key(), KeyIsBase64: true, Producer: m.ProducerName(), Properties: m.Properties()}
}

func milliseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// open returns the batch that has room, if there can be one. The lock is held.
func (in *inbox) open() *batch {
	if in.failure != nil {
		return nil
	}
	if n := len(in.batches); n == 0 || in.batches[n-1].bytes >= batchBytes {
		if n == batchesAhead {
			return nil
		}
		in.batches = append(in.batches, in.newBatch())
		signal(in.arrived)
	}
	return in.batches[len(in.batches)-1]
}

// offer reports whether there was room for a message.
func (in *inbox) offer(m pulsar.Message) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	b := in.open()
	if b == nil {
		return false
	}
	b.originals = append(b.originals, make([]pulsar.Message, len(b.Messages)-len(b.originals))...)
	b.Messages = append(b.Messages, message(m))
	b.originals, b.bytes = append(b.originals, m), b.bytes+messageBytes+len(m.Payload())
	return true
}

// offerEntry reports whether there was room for an entry. One is never parted between batches.
func (in *inbox) offerEntry(f *feed, e *wire.Entry) (bool, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	// Under the lock, this keeps an old feed's entry from following a new one's.
	if f.hasEnded() {
		return false, nil
	}
	b := in.open()
	if b == nil {
		return false, nil
	}
	bytes, err := b.entries.Split(&b.Messages, f.topic, e)
	b.bytes += bytes
	return true, err
}

func (in *inbox) full() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.batches) == batchesAhead
}

// fail ends the run, once what came before has been received.
func (in *inbox) fail(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.failure = cmp.Or(in.failure, err)
	signal(in.arrived)
}

// take returns the first batch if it is full, or with partial if it has anything.
func (in *inbox) take(partial bool) (b *batch, waiting bool, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.batches) == 0 {
		return nil, false, in.failure
	}
	if b = in.batches[0]; !partial && b.bytes < batchBytes {
		return nil, true, nil
	}
	in.batches = slices.Delete(in.batches, 0, 1)
	signal(in.room)
	return b, false, nil
}

func (in *inbox) receive(ctx context.Context) (*batch, error) {
	for lingered := false; ; {
		b, waiting, err := in.take(lingered)
		if b != nil && len(b.Messages) == 0 { // its entries had nothing to deliver
			b.Release()
			continue
		} else if b != nil || err != nil {
			return b, err
		}
		var timeUp <-chan time.Time
		if waiting {
			timeUp = time.After(linger)
		}
		select {
		case <-in.arrived:
		case <-timeUp:
			lingered = true
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Receive implements source.Source.
func (s *Subscription) Receive(ctx context.Context) (*source.Batch, error) {
	b, err := s.inbox.receive(ctx)
	if err != nil {
		return nil, err
	}
	b.Bytes = b.bytes
	start := 0
	for i := range b.Messages {
		m := &b.Messages[i]
		if i+1 < len(b.Messages) && b.Messages[i+1].Topic == m.Topic && b.isFromLibrary(i+1) == b.isFromLibrary(i) {
			continue
		}
		if b.isFromLibrary(i) {
			s.partition(m.Topic).keep(b.originals[start : i+1])
		} else {
			s.partition(m.Topic).keepEntry(m.Position)
		}
		start = i + 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delivered = time.Now()
	return &b.Batch, nil
}
