package faults

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/servers"
)

const (
	subscription = "iceberg"
	partitions   = 4
	// A flow sends so many events at each tick.
	perTick = 200
	tick    = 400 * time.Millisecond
	// perEntry is few, since a broker reads 100 entries at a time whatever its dispatch rate.
	perEntry = 10
)

var firstEvent = time.Unix(1_700_000_000, 0)

// flow is a topic, to all of whose partitions numbered events are sent unless it is paused, as it is at first.
type flow struct {
	topic    string
	producer pulsar.Producer
	// behind is set while a dispatch rate keeps the sink in a deep backlog.
	behind bool
	// sending is held for each tick.
	sending      sync.Mutex
	paused       bool
	sent, stored atomic.Int64
	failure      atomic.Pointer[error]
}

// eagerBackoff has a producer back as soon as its broker is.
type eagerBackoff struct{ backoff.Policy }

func (eagerBackoff) Next() time.Duration { return time.Second }

func newFlow(t *testing.T, topic string) *flow {
	f := &flow{topic: topic, paused: true}
	require.NoError(t, cluster.CreateTopic(t.Context(), topic, partitions))
	client, err := events.NewClient(cluster.BrokerURL)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	f.producer, err = client.CreateProducer(pulsar.ProducerOptions{
		Topic: topic, Name: "flow", Schema: events.Avro(events.Schema), SendTimeout: -1, BatchingMaxPublishDelay: tick / 2, BatchingMaxMessages: perEntry,
		MessageRouter:     func(*pulsar.ProducerMessage, pulsar.TopicMetadata) int { return int(f.sent.Load() % partitions) },
		BackOffPolicyFunc: func() backoff.Policy { return eagerBackoff{backoff.NewDefaultBackoff()} },
	})
	require.NoError(t, err)
	go func(ctx context.Context) {
		for ; ctx.Err() == nil; time.Sleep(tick) {
			f.send(ctx, perTick)
		}
	}(t.Context())
	return f
}

func (f *flow) send(ctx context.Context, n int64) {
	f.sending.Lock()
	defer f.sending.Unlock()
	for ; n > 0 && !f.paused; n-- {
		f.producer.SendAsync(ctx, &pulsar.ProducerMessage{Payload: events.Append(nil, f.sent.Load(), firstEvent)}, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			if err != nil {
				f.failure.Store(&err)
				return
			}
			f.stored.Add(1)
		})
		f.sent.Add(1)
	}
}

func (f *flow) setPaused(paused bool) {
	f.sending.Lock()
	defer f.sending.Unlock()
	f.paused = paused
}

// flowOn ends a pause, and waits until the sink has acked something new in every partition.
func (f *flow) flowOn(t *testing.T) {
	t.Helper()
	want := f.sent.Load() + perTick
	f.setPaused(false)
	f.storedUpTo(t, want)
	f.caughtUp(t)
}

func (f *flow) storedUpTo(t *testing.T, want int64) {
	t.Helper()
	await(t, func() error {
		if err := f.failure.Load(); err != nil {
			require.NoError(t, *err)
		}
		if stored := f.stored.Load(); stored < want {
			return fmt.Errorf("the broker has stored %d events of %d", stored, want)
		}
		return nil
	})
}

// drain pauses the flow, and waits until the broker has stored all that was sent, and the sink has acked it.
func (f *flow) drain(t *testing.T) {
	t.Helper()
	f.setPaused(true)
	f.storedUpTo(t, f.sent.Load())
	await(t, func() error { return cluster.Drained(t.Context(), f.topic, subscription) })
}

// consumers waits until the number of instances that have joined is right.
func (f *flow) consumers(t *testing.T, right func(int) bool) {
	t.Helper()
	await(t, func() error {
		for p := range partitions {
			var stats struct {
				Subscriptions map[string]servers.Subscription
			}
			if err := cluster.Call(t.Context(), http.MethodGet, fmt.Sprint(servers.TopicPath(f.topic), "-partition-", p, "/stats"), nil, &stats); err != nil {
				return err
			}
			if n := len(stats.Subscriptions[subscription].Consumers); !right(n) {
				return fmt.Errorf("partition %d of %s has %d consumers", p, f.topic, n)
			}
		}
		return nil
	})
}
