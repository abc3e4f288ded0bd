package marks

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// Backfill is one span of publish time that is landed on a subscription of its own.
//
// The subscription's name spells it out. So each of its marks records, in the commit that
// has the rows, just what the table holds: the span's messages from First to the mark.
type Backfill struct {
	// Sink is the live subscription.
	Sink string
	// From is in the span, and Until is not. Both are in milliseconds since 1970.
	From, Until int64
	// Scope is AllTables, or stands for one.
	Scope string
	// Round counts from 1. A later one lands the same span again.
	Round int
}

// AllTables is the Scope of a backfill that feeds every table of its config.
const AllTables = "all"

// ScopeOf returns the Scope for a table, or for "" AllTables.
func ScopeOf(table string) string {
	if table == "" {
		return AllTables
	}
	sum := sha256.Sum256([]byte(table))
	return fmt.Sprintf("%x", sum[:4])
}

const backfillTime = "20060102T150405.000Z"

var backfillName = regexp.MustCompile(`^(.+)-backfill-([0-9T.]+Z)-([0-9T.]+Z)-(\w+)-(\d+)$`)

// Subscription returns the backfill's. It starts as the sink's does, for brokers that tie such names to roles.
func (b Backfill) Subscription() string {
	format := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(backfillTime) }
	return fmt.Sprintf("%s-backfill-%s-%s-%s-%d", b.Sink, format(b.From), format(b.Until), b.Scope, b.Round)
}

// ParseBackfill reports false for a subscription that is not a backfill's.
func ParseBackfill(subscription string) (Backfill, bool) {
	parts := backfillName.FindStringSubmatch(subscription)
	if parts == nil {
		return Backfill{}, false
	}
	from, err1 := time.Parse(backfillTime, parts[2])
	until, err2 := time.Parse(backfillTime, parts[3])
	round, err3 := strconv.Atoi(parts[5])
	return Backfill{parts[1], from.UnixMilli(), until.UnixMilli(), parts[4], round}, err1 == nil && err2 == nil && err3 == nil
}

// Covers reports whether a publish time is in the span.
func (b Backfill) Covers(publishTime int64) bool {
	return b.From <= publishTime && publishTime < b.Until
}

// SinkOf returns a subscription itself, or for a backfill's the one that it stands beside.
func SinkOf(subscription string) string {
	if b, isBackfill := ParseBackfill(subscription); isBackfill {
		return b.Sink
	}
	return subscription
}
