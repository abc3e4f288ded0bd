package shim

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/source"
)

// request asks the shim to use the runtime's client, which has the credentials.
type request struct {
	ID    int64  `json:"id"`
	Kind  string `json:"kind"`
	Topic string `json:"topic"`
	// Argument is a schema version, or a serialized message id. Without it, the latest schema or the earliest message is meant.
	Argument []byte `json:"argument,omitempty"`
}

type answer struct {
	ID      int64          `json:"id"`
	Error   string         `json:"error"`
	Schema  *source.Schema `json:"schema"`
	Message *marks.Stamp   `json:"message"`
	Cursor  marks.Position `json:"cursor"`
}

func (p *Pipe) ask(ctx context.Context, r request) (answer, error) {
	reply := make(chan answer, 1)
	p.mu.Lock()
	p.lastID++
	r.ID = p.lastID
	p.requests[r.ID] = reply
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.requests, r.ID)
	}()
	body, _ := json.Marshal(r) // a request always marshals
	p.send(kindRequest, body)
	select {
	case a := <-reply:
		if a.Error != "" {
			return answer{}, errors.New(a.Error)
		}
		return a, nil
	case <-time.After(2 * time.Minute):
		return answer{}, errors.New("the runtime's client did not answer")
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

func (p *Pipe) readAnswer(length int) error {
	var a answer
	if err := p.readJSON(length, &a); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if reply := p.requests[a.ID]; reply != nil {
		delete(p.requests, a.ID)
		reply <- a
	}
	return nil
}

// Schema implements source.Schemas.
func (p *Pipe) Schema(ctx context.Context, topic string, version []byte) (*source.Schema, error) {
	a, err := p.ask(ctx, request{Kind: "schema", Topic: topic, Argument: version})
	return a.Schema, err
}

// Peek implements source.Peeker.
func (p *Pipe) Peek(ctx context.Context, topic string, from marks.Position) (*marks.Stamp, error) {
	r := request{Kind: "peek", Topic: topic}
	if from != marks.None {
		r.Argument = pulsar.NewMessageID(from.Ledger, from.Entry, -1, -1).Serialize()
	}
	a, err := p.ask(ctx, r)
	return a.Message, err
}

// Verify implements source.Source.
func (p *Pipe) Verify(ctx context.Context, topic string, after marks.Position, spans []source.Span) (source.Coverage, error) {
	a, err := p.ask(ctx, request{Kind: "cursor", Topic: topic})
	if err != nil {
		return source.Coverage{}, err
	}
	through, err := source.Walk(ctx, p, topic, marks.Later(after, a.Cursor), spans)
	return source.Coverage{Through: through, Cursor: a.Cursor}, err
}

// Pause implements source.Source. The engine drops what comes meanwhile.
func (*Pipe) Pause(string) {}

// Redeliver implements source.Source.
func (p *Pipe) Redeliver(topic string) {
	go func() { _, _ = p.ask(context.Background(), request{Kind: "redeliver", Topic: topic}) }()
}

// Next implements source.Follower.
func (p *Pipe) Next(ctx context.Context, topic string, from marks.Position) (*marks.Stamp, error) {
	return p.Peek(ctx, topic, from)
}

// Standing implements source.Source. It is asked only about chunks, which Java's client joins by itself.
func (*Pipe) Standing(context.Context, string) (source.Standing, error) {
	return source.Standing{}, errors.ErrUnsupported
}
