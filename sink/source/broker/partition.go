package broker

import (
	"context"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/source"
)

// consumer is the library's, or one of whole entries.
type consumer interface {
	AckIDCumulative(pulsar.MessageID) error
	// Last returns the position of the partition's last message.
	Last(context.Context) (marks.Position, error)
	Close()
}

type libraryConsumer struct{ pulsar.Consumer }

func (c libraryConsumer) Last(ctx context.Context) (marks.Position, error) {
	ids, err := await[[]pulsar.TopicMessageID](ctx, c.GetLastMessageIDs)
	if err != nil {
		return marks.None, err
	}
	return position(ids[0]), nil
}

// partition is one topic partition's consumer and its acks.
type partition struct {
	name string
	wake chan struct{}
	// each is true where entries are acked one by one.
	each bool

	mu       sync.Mutex
	consumer consumer
	feed     *feed
	// Receipts are the library's own ids. An ack of a rebuilt one would take the rest of its batch with it.
	receipts source.Receipts[pulsar.MessageID]
	highest  marks.Position
	// owed is the ack to send next, or the one on its way.
	owed pulsar.MessageID
	// frozen is true once no ack may be sent.
	frozen bool

	// These are for whole entries. suspect is the last that was found corrupt.
	needsLibrary bool
	suspect      marks.Position

	// These are for acks one by one. owing is true from when committed is set until its acks have been answered.
	unacked   unacked
	committed marks.Position
	owing     bool
	lastAcked pulsar.MessageID
	sweep     *sweep
}

func newPartition(name string, each bool) *partition {
	return &partition{name: name, wake: make(chan struct{}, 1), each: each, highest: marks.None, committed: marks.None, suspect: marks.None}
}

func (p *partition) current() (consumer, *feed) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.consumer, p.feed
}

func (p *partition) use(c consumer, f *feed) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.consumer, p.feed = c, f
}

func (p *partition) isIdle() bool {
	consumer, _ := p.current()
	return consumer == nil
}

func (p *partition) closeIfEnded(ctx context.Context) {
	if consumer, f := p.current(); consumer != nil && f.hasEnded() {
		p.use(nil, nil)
		_, _ = await(ctx, func() (any, error) {
			consumer.Close()
			return nil, nil
		})
	}
}

// keep holds what is needed to ack a run of messages.
func (p *partition) keep(run []pulsar.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	id := run[len(run)-1].ID()
	if p.each {
		for _, m := range run {
			p.unacked.add(m.ID())
		}
	} else {
		p.receipts.Add(position(id), id)
	}
	if position(id).After(p.highest) {
		p.highest = position(id)
	}
}

func (p *partition) reached(target marks.Position) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !target.After(p.highest)
}

// Ack implements source.Source.
func (s *Subscription) Ack(topic string, through marks.Position) {
	p := s.partition(topic)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.each {
		p.committed, p.owing = through, true
		signal(p.wake)
	} else if id, ok := p.receipts.Through(through); ok && !p.frozen {
		p.owed = id
		signal(p.wake)
	}
}

func (p *partition) owesAck() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.owed != nil || p.owing
}

// sendAcks has a goroutine of its own, since the library blocks an ack while it reconnects.
func (p *partition) sendAcks(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		}
		p.mu.Lock()
		id, consumer := p.owed, p.consumer
		p.mu.Unlock()
		if p.each {
			p.ackEach(ctx)
		} else if id != nil && consumer != nil {
			// The engine repeats an ack that fails.
			_, _ = await(ctx, func() (any, error) { return nil, consumer.AckIDCumulative(id) })
		}
		p.mu.Lock()
		if p.owed == id {
			p.owed = nil
		}
		p.owing = p.owing && len(p.wake) > 0
		p.mu.Unlock()
	}
}

// Verify implements source.Source.
func (s *Subscription) Verify(ctx context.Context, topic string, after marks.Position, spans []source.Span) (source.Coverage, error) {
	cursor, _, err := s.Cursor(ctx, marks.Key{Subscription: s.file.Subscription(), Topic: topic})
	if err != nil {
		return source.Coverage{}, err
	}
	through, err := source.Walk(ctx, s, topic, marks.Later(after, cursor), spans)
	return source.Coverage{Through: through, Cursor: cursor}, err
}

// Pause implements source.Source. The engine drops what comes meanwhile.
func (*Subscription) Pause(string) {}

// Redeliver implements source.Source, with a new consumer.
func (s *Subscription) Redeliver(topic string) {
	if _, f := s.partition(topic).current(); f != nil {
		f.end()
	}
}

// Next implements source.Follower.
func (s *Subscription) Next(ctx context.Context, topic string, from marks.Position) (*marks.Stamp, error) {
	return s.Peek(ctx, topic, from)
}

// Standing implements source.Source.
func (s *Subscription) Standing(ctx context.Context, topic string) (source.Standing, error) {
	return s.standing(ctx, marks.Key{Subscription: s.file.Subscription(), Topic: topic})
}
