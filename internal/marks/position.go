package marks

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Position is a message's place in its topic partition.
type Position struct {
	Ledger, Entry int64
	Batch         int32
}

// None is before every message.
var None = Position{-1, -1, 0}

// At returns a message id's position. Java gives an unbatched message the index -1 and Go gives it 0: both become 0.
func At(ledger, entry int64, batch int32) Position { return Position{ledger, entry, max(batch, 0)} }

// Compare orders positions as the broker stored them.
func (p Position) Compare(q Position) int {
	switch {
	case p.Ledger != q.Ledger:
		return cmp.Compare(p.Ledger, q.Ledger)
	case p.Entry != q.Entry:
		return cmp.Compare(p.Entry, q.Entry)
	}
	return cmp.Compare(p.Batch, q.Batch)
}

// After reports whether p is later than q.
func (p Position) After(q Position) bool { return p.Compare(q) > 0 }

// EntryStart returns the position of the first message in p's producer batch.
func (p Position) EntryStart() Position { return Position{p.Ledger, p.Entry, 0} }

// NextEntry returns the entry that would follow p's in its ledger. For None it is None, which as a start means the earliest.
func (p Position) NextEntry() Position {
	if p == None {
		return None
	}
	return Position{p.Ledger, p.Entry + 1, 0}
}

// Earlier returns the first of two positions.
func Earlier(p, q Position) Position {
	if p.After(q) {
		return q
	}
	return p
}

// Later returns the last of two positions.
func Later(p, q Position) Position {
	if p.After(q) {
		return p
	}
	return q
}

// String gives "ledger:entry:batch", or "none".
func (p Position) String() string {
	if p == None {
		return "none"
	}
	return fmt.Sprintf("%d:%d:%d", p.Ledger, p.Entry, p.Batch)
}

// MarshalText gives the stored form, which is String's.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads the stored form.
func (p *Position) UnmarshalText(text []byte) error {
	if string(text) == "none" {
		*p = None
		return nil
	}
	if parts := strings.Split(string(text), ":"); len(parts) == 3 {
		ledger, err1 := strconv.ParseInt(parts[0], 10, 64)
		entry, err2 := strconv.ParseInt(parts[1], 10, 64)
		batch, err3 := strconv.ParseInt(parts[2], 10, 32)
		if err1 == nil && err2 == nil && err3 == nil {
			*p = At(ledger, entry, int32(batch))
			return nil
		}
	}
	return fmt.Errorf("%q is not a position (ledger:entry:batch)", text)
}

// Stamp identifies a message across clusters: another cluster may use its position, but not at the same millisecond.
type Stamp struct {
	Position Position `json:"position"`
	// PublishTime is in milliseconds since 1970.
	PublishTime int64 `json:"publish-time"`
}
