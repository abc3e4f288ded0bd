package broker

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

const churnPartitions = 4

// churn has one of two instances leave and join again, over and over. Each of those moves half of the partitions.
type churn struct {
	*job
	random *rand.Rand
	// slots are the processes of `run`, by the number that a worker would give the instance.
	slots [2]*lake.Call
}

func TestHandOversLoseAndRepeatNothing(t *testing.T) {
	eachWay(t, []way{byRun, byFunction, bySink}, churnPartitions, func(t *testing.T, j *job) {
		seed := rand.Uint64()
		c := &churn{job: j, random: rand.New(rand.NewPCG(seed, 0))}
		j.configs["commit"] = keys{"interval": "3s"}
		if j.way == byRun {
			c.slots = [2]*lake.Call{j.run(), j.run()}
		} else {
			j.top["parallelism"] = 2
			j.start()
		}
		c.awaitInstances(2)
		handOvers := sized(4, 100)
		for round := range handOvers / 2 {
			slot := c.random.IntN(2)
			if j.way != byRun && round%2 == 0 {
				c.amidTraffic(func() { c.restart(slot) })
				c.amidTraffic(func() { c.restart(1 - slot) })
				continue
			}
			c.amidTraffic(func() { c.leave(slot) })
			c.amidTraffic(func() { c.join(slot) })
		}
		j.limitRate(-1)
		j.plain(j.topic, 100)
		j.settled()
		require.Zero(t, j.count(rejects))
		t.Logf("seed %d: %d hand-overs, and %d rows once each", seed, handOvers, j.sent)
	})
}

func (c *churn) awaitInstances(n int) {
	for i := range churnPartitions {
		c.awaitConsumers(partitionOf(c.topic, i), n)
	}
}

// amidTraffic makes a change while rows are uncommitted and a transaction is open, and most often under a rate limit and a backlog.
func (c *churn) amidTraffic(change func()) {
	c.limitRate([]int{-1, 500, 2000}[c.random.IntN(3)])
	c.send(c.topic, pulsar.ProducerOptions{BatchingMaxMessages: 20}, c.numbered(6000)...)
	c.transact(c.random.IntN(2) == 0)()
	end := c.transact(c.random.IntN(2) == 0)
	c.send(c.topic, pulsar.ProducerOptions{BatchingMaxMessages: 20}, c.numbered(6000)...)
	change()
	end()
	time.Sleep(time.Duration(c.random.IntN(1500)) * time.Millisecond) // so the next falls within the Failover delay, or after it
}

// transact sends some messages in a transaction. Those of one that is to be aborted are no rows.
func (c *churn) transact(commits bool) (end func()) {
	transaction, err := client.NewTransaction(time.Hour)
	require.NoError(c.t, err)
	var entries []events.Entry
	for range 3 {
		if commits {
			entries = append(entries, events.NewEntry(c.next(0)))
		} else {
			entries = append(entries, events.NewEntry([]byte(`{"seq": -1}`)))
		}
	}
	c.store(partitionOf(c.topic, c.random.IntN(churnPartitions)), new(transaction.GetTxnID()), entries...)
	if commits {
		return func() { require.NoError(c.t, transaction.Commit(c.t.Context())) }
	}
	return func() { require.NoError(c.t, transaction.Abort(c.t.Context())) }
}

func (c *churn) leave(slot int) {
	switch {
	case c.way != byRun:
		c.call(http.MethodPost, fmt.Sprint(c.path(), "/", slot, "/stop"), nil)
	case c.random.IntN(2) == 0:
		terminate(c.slots[slot])
	default:
		c.signal(c.slots[slot].Process.Process.Pid, syscall.SIGKILL)
		<-c.slots[slot].Done
	}
	c.awaitInstances(1)
}

// join starts the slot's instance. A worker then restarts the other one too, as it does at a leave.
func (c *churn) join(slot int) {
	if c.way == byRun {
		defer c.mayPause(c.only().Engine)()
		c.slots[slot] = c.run()
	} else {
		c.call(http.MethodPost, fmt.Sprint(c.path(), "/", slot, "/start"), nil)
	}
	c.awaitInstances(2)
}

// restart has one of a worker's instances leave and join, while the other stays.
func (c *churn) restart(slot int) {
	old := c.engineOf(slot)
	defer c.mayPause(c.engineOf(1 - slot))()
	c.call(http.MethodPost, fmt.Sprint(c.path(), "/", slot, "/restart"), nil)
	lake.AwaitEqual(c.t, true, func() bool { return c.engineOf(slot) != old })
	c.awaitInstances(2)
}

// engineOf waits until the worker runs two instances, and returns the process of one.
func (c *churn) engineOf(slot int) int {
	var running []servers.Instance
	lake.AwaitEqual(c.t, 2, func() int {
		running = c.instances()
		return len(running)
	})
	return running[slices.IndexFunc(running, func(i servers.Instance) bool { return i.ID == slot })].Engine
}

// mayPause pauses a process half of the time.
func (c *churn) mayPause(process int) (resume func()) {
	if c.random.IntN(2) == 0 {
		return func() {}
	}
	c.signal(process, syscall.SIGSTOP)
	return func() { c.signal(process, syscall.SIGCONT) }
}
