package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"pulsar-iceberg/e2e/servers"
	"pulsar-iceberg/internal/marks"
)

// position is one of a broker's, as in "12:3".
type position struct{ marks.Position }

func (p *position) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%d:%d", &p.Ledger, &p.Entry)
	return err
}

// partitionLog is what the broker has stored of a partition, and how far each cursor has come.
type partitionLog struct {
	LastConfirmedEntry position
	Cursors            map[string]struct{ MarkDeletePosition, ReadPosition position }
}

func (l partitionLog) acked() marks.Position {
	return l.Cursors[subscription].MarkDeletePosition.Position
}

func (f *flow) logs(ctx context.Context) (map[string]partitionLog, error) {
	var stats struct{ Partitions map[string]partitionLog }
	err := cluster.Call(ctx, http.MethodGet, servers.TopicPath(f.topic)+"/partitioned-internalStats", nil, &stats)
	if err == nil && len(stats.Partitions) != partitions {
		err = errors.New("the broker has not loaded every partition")
	}
	return stats.Partitions, err
}

// ends returns how far each partition goes now. In a deep backlog, that is the next entry that the broker will read.
func (f *flow) ends(t *testing.T) map[string]marks.Position {
	t.Helper()
	ends := map[string]marks.Position{}
	await(t, func() error {
		logs, err := f.logs(t.Context())
		for name, l := range logs {
			ends[name] = l.LastConfirmedEntry.Position
			if f.behind {
				ends[name] = marks.Earlier(ends[name], l.Cursors[subscription].ReadPosition.Position)
			}
		}
		return err
	})
	return ends
}

func (f *flow) ackedUpTo(t *testing.T, ends map[string]marks.Position) {
	t.Helper()
	await(t, func() error {
		logs, err := f.logs(t.Context())
		if err != nil {
			return err
		}
		for name, end := range ends {
			if end.After(logs[name].acked()) {
				return fmt.Errorf("%s is acked up to %v, and not to %v", name, logs[name].acked(), end)
			}
		}
		return nil
	})
}

// caughtUp waits until every partition is acked as far as it goes now.
func (f *flow) caughtUp(t *testing.T) {
	t.Helper()
	f.ackedUpTo(t, f.ends(t))
}

// acksKeepUp waits until each partition's cursor has been seen at its mark, for so many different marks.
//
// The marks are read anew at each look, and messages flow. So acks that trail the commits, by however few, never get there.
func (j *job) acksKeepUp(t *testing.T, times int) {
	t.Helper()
	reached := map[string]map[marks.Position]bool{}
	await(t, func() error {
		state, err := j.loadMarks(t.Context())
		if err != nil {
			return err
		}
		logs, err := j.logs(t.Context())
		for name, l := range logs {
			if reached[name] == nil {
				reached[name] = map[marks.Position]bool{}
			}
			mark := state.Position(marks.Key{Subscription: subscription, Topic: name})
			if mark != marks.None && !mark.EntryStart().After(l.acked()) {
				reached[name][mark] = true
			}
			if len(reached[name]) < times {
				err = fmt.Errorf("%s is acked up to %v, its mark is at %v, and the two have met %d times of %d", name, l.acked(), mark, len(reached[name]), times)
			}
		}
		return err
	})
	j.ackChecks += times
}

func (j *job) loadMarks(ctx context.Context) (marks.State, error) {
	table, err := j.lake.Load(ctx, j.table())
	if err != nil {
		return marks.State{}, err
	}
	return marks.Read(table.Properties())
}
