package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"pulsar-iceberg/internal/catalog"
	"pulsar-iceberg/internal/config"
	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/engine"
	"pulsar-iceberg/sink/ledger"
	"pulsar-iceberg/sink/watermark"
)

const (
	subscription  = "s"
	interval      = 20 * time.Second
	mostInstances = 3
)

var settings = must(config.Parse("sim", []byte(`{inputs: [a, b], sourceSubscriptionName: s,
  configs: {tables: [{name: db.keyed, topics: a, continue: true}, {name: db.log}]}}`), config.Standalone, nil))

// instance calls the ledger in the order that sink/engine does.
type instance struct {
	w       *world
	name    string
	ledger  *ledger.Ledger
	streams []*stream
	// tables has the rejects table first.
	tables []*sinkTable
	keeper *watermark.Keeper
	admin  *admin
	// next is the message of each partition that the broker delivers next.
	next []int

	frozen, losesAcks, dead bool
	// stopped is the error that ends it.
	stopped error
}

type stream struct {
	*ledger.Stream
	lanes []*lane
}

type lane struct {
	*sinkTable
	stream  *stream
	account *ledger.Account
}

type sinkTable struct {
	*lakeTable
	ledger       *ledger.Table
	open, sealed []row
	parked       []parked
	// loaded is the serial from when the latest finished load began, or 0.
	loaded                   int
	exists, calling, looking bool
}

type parked struct {
	*message
	lane    *lane
	floor   marks.Position
	arrived int
}

func (w *world) start() {
	if w.repairing || len(w.instances) == mostInstances {
		return
	}
	i := &instance{w: w, name: fmt.Sprint("sink", w.next()), admin: &admin{broker: &w.broker, w: w}}
	i.ledger = ledger.New(subscription, i.name, w.lake.rejects.name, ledger.Policy{Interval: interval, Bytes: 6}, func() time.Time { return w.now })
	i.keeper = watermark.New(settings, i.admin, nil, quiet)
	i.tables = []*sinkTable{{lakeTable: w.lake.rejects, ledger: i.ledger.Rejects()}}
	for _, t := range w.lake.tables {
		i.tables = append(i.tables, &sinkTable{lakeTable: t, ledger: i.ledger.AddTable(t.name)})
	}
	for index, topic := range partitions {
		s := &stream{Stream: i.ledger.AddStream(topic)}
		for _, t := range i.tables[1:] {
			if t.isFedBy(index) {
				s.lanes = append(s.lanes, &lane{t, s, t.ledger.Open(s.Stream)})
				s.lanes[len(s.lanes)-1].account.Whole = true
			}
		}
		i.streams = append(i.streams, s)
	}
	w.instances = append(w.instances, i)
	w.note("started", i.name)
	i.reconnect()
	i.observe(i.tables[0], w.lake.rejects.load())
	for _, t := range i.tables[1:] {
		i.call(t, false)
	}
}

func (i *instance) reconnect() {
	i.next = nil
	for _, p := range i.w.broker.partitions {
		i.next = append(i.next, p.cursor)
	}
}

func (i *instance) kill(kind string) {
	i.dead = true
	i.w.note(kind, i.name)
	i.w.end(func(t *task) bool { return t.owner == i })
	i.w.instances = slices.DeleteFunc(i.w.instances, func(other *instance) bool { return other == i })
}

func (w *world) stopSink() {
	for len(w.instances) > 0 {
		w.instances[0].kill("shut down")
	}
}

// ok reports whether the instance goes on. An error ends it, and must have a cause.
func (i *instance) ok(t *lakeTable, err error) bool {
	if err == nil || i.stopped != nil {
		return i.stopped == nil
	}
	switch i.stopped = err; {
	case errors.Is(err, ledger.ErrRestart) && t.dropped:
		i.w.note("noticed a drop", i.name, t.name)
	case strings.Contains(err.Error(), "rolled back or replaced") && t.disturbed:
		t.alarmed = true
		i.w.note("noticed a rollback", i.name, t.name)
	case strings.Contains(err.Error(), "from another cluster") && !i.w.broker.moved.IsZero():
		i.w.halted = true
		i.w.note("noticed a new cluster", i.name, t.name)
	default:
		i.w.fail(FalseAlarm, "%s stopped: %v", i.name, err)
	}
	return false
}

func (w *world) view(t *catalog.Table) ledger.View {
	v := must(engine.View(t))
	if w.breach == IgnoreLineage {
		v.Lineage = marks.Intact
	}
	return v
}

func (i *instance) observe(t *sinkTable, loaded *catalog.Table) {
	t.exists = loaded != nil
	i.ok(t.lakeTable, t.ledger.Observe(i.w.view(loaded)))
}

func (i *instance) connect(running *task, t *lakeTable) *client {
	return &client{w: i.w, task: running, from: i.name, table: t}
}

// call loads a table, or makes it, while its messages are parked.
func (i *instance) call(t *sinkTable, create bool) {
	t.calling = true
	i.w.spawn(i, func(running *task) {
		if create {
			i.w.create(t.lakeTable)
		}
		began, load := i.w.next(), t.ledger.BeginLoad()
		if found := i.connect(running, t.lakeTable).load(); !load.Overtaken(found != nil) {
			i.observe(t, found)
		}
		t.calling, t.loaded = false, began
	})
}

func (i *instance) sameCluster(name string, mark marks.Mark) error {
	if i.w.breach == TrustIDs {
		return nil
	}
	return ledger.SameCluster(name, mark, func(from marks.Position) (*marks.Stamp, error) {
		return i.w.broker.Peek(context.Background(), mark.Topic, from)
	})
}

func (i *instance) deliver(index, most int) {
	for p := i.w.broker.partitions[index]; most > 0 && i.next[index] < len(p.messages) && i.stopped == nil; most-- {
		m := p.messages[i.next[index]]
		i.next[index]++
		i.w.note("delivered", m, "to", i.name)
		i.take(i.streams[index], m)
	}
}

func (i *instance) take(s *stream, m *message) {
	s.Verified(m.Position) // this broker starts every delivery at the cursor
	switch s.Arrive(m.Position) {
	case ledger.Doubt:
		for _, l := range s.lanes {
			i.observe(l.sinkTable, l.load())
		}
		if i.ok(i.w.lake.rejects, i.sameCluster(i.w.lake.rejects.name, s.Mark())) {
			s.Vouch()
		}
	case ledger.Take:
		if m.unroutable {
			i.reject(s, nil, nil, m)
		} else {
			for _, l := range s.lanes {
				if arrived := i.w.next(); len(l.parked) > 0 || l.loaded == 0 || !i.offer(l, m, arrived) {
					l.parked = append(l.parked, parked{m, l, l.account.Park(), arrived})
				}
			}
		}
		s.Taken(m.Stamp, false)
	}
}

func (i *instance) reject(s *stream, target *lakeTable, account *ledger.Account, m *message) {
	i.w.note("rejected", m, "by", i.name)
	i.tables[0].open = append(i.tables[0].open, row{m, s.Reject(account, m.Stamp, 1), target})
}

// offer reports whether the table is done with the message.
func (i *instance) offer(l *lane, m *message, arrived int) bool {
	switch verdict := l.account.Offer(m.Position); {
	case verdict == ledger.Doubt:
		if !i.ok(l.lakeTable, i.sameCluster(l.name, l.account.Mark())) {
			return false
		}
		l.account.Vouch(l.account.Mark())
	case verdict == ledger.Drop:
	case m.refusedBy == l.lakeTable:
		i.reject(l.stream, l.lakeTable, l.account, m)
	case l.exists:
		l.open = append(l.open, row{message: m, ordinal: l.account.Row(m.Stamp, 1)})
	case l.keyed && m.deletes && l.loaded > arrived:
		m.unheard = true
	default:
		i.call(l.sinkTable, !l.keyed || !m.deletes)
		return false
	}
	return true
}

// advance starts whatever the last event has made due.
func (i *instance) advance() {
	if i.dead {
		return
	}
	for _, t := range i.tables {
		for len(t.parked) > 0 && !t.calling && i.stopped == nil {
			p := t.parked[0]
			p.lane.account.Resume(p.floor)
			done := i.offer(p.lane, p.message, p.arrived)
			if p.lane.account.Pause(done); done {
				t.parked = t.parked[1:]
			}
		}
	}
	if i.stopped != nil {
		i.kill("stopped")
		return
	}
	ready := i.ledger.Seal()
	for _, parcel := range ready {
		t := i.tableOf(parcel)
		t.open, t.sealed = nil, t.open
	}
	if i.w.breach != MarkFirst {
		ready = i.ledger.Start()
	}
	for _, parcel := range ready {
		i.w.spawn(i, func(running *task) { i.land(running, parcel) })
	}
	for _, t := range i.tables {
		if !t.looking && t.ledger.Stale() {
			t.looking = true
			i.w.spawn(i, func(running *task) {
				i.observe(t, i.connect(running, t.lakeTable).load())
				t.looking = false
			})
		}
	}
	for _, ack := range i.ledger.Acks() {
		i.ack(ack)
	}
}

func (i *instance) tableOf(parcel *ledger.Parcel) *sinkTable {
	return i.tables[slices.IndexFunc(i.tables, func(t *sinkTable) bool { return t.ledger == parcel.Table })]
}

func (i *instance) ack(ack ledger.Ack) {
	index := slices.Index(partitions, ack.Topic)
	if i.w.breach == EarlyAck {
		ack.Through = i.streams[index].Mark().Position
	}
	if p := i.w.broker.partitions[index]; p.upTo(ack.Through) > p.cursor && i.losesAcks {
		i.w.note("ack lost", i.name, "partition", index, ack.Through)
	} else if p.upTo(ack.Through) > p.cursor {
		p.cursor = p.upTo(ack.Through)
		i.w.note("acked", i.name, "partition", index, ack.Through)
	}
}
