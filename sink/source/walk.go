package source

import (
	"context"

	"pulsar-iceberg/internal/marks"
)

// Walk verifies spans by a look at each jump between them. after is the later of the cursor and the last entry taken.
func Walk(ctx context.Context, broker Peeker, topic string, after marks.Position, spans []Span) (through marks.Position, _ error) {
	for _, span := range spans {
		if span.Start().After(after.NextEntry()) {
			first, err := broker.Peek(ctx, topic, after.NextEntry())
			if err != nil {
				return marks.None, err
			}
			if first != nil && span.Start().After(first.Position) {
				break
			}
		}
		after = marks.Later(after, span.End())
	}
	return after, nil
}
