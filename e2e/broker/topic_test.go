package broker

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

func (j *job) topicNamed(name string) string { return "persistent://public/" + j.name + "/" + name }

func partitionOf(topic string, n int) string { return fmt.Sprint(topic, "-partition-", n) }

// create makes a topic, which is not partitioned if partitions is 0.
func (j *job) create(topic string, partitions int) {
	j.t.Helper()
	require.NoError(j.t, cluster.CreateTopic(j.t.Context(), topic, partitions))
}

// limitRate sets how many messages a second each subscription is given of each partition. -1 is no limit.
func (j *job) limitRate(messages int) {
	rate := keys{"dispatchThrottlingRateInMsg": messages, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": 1}
	j.call(http.MethodPost, "v2/namespaces/public/"+j.name+"/subscriptionDispatchRate", rate)
}

var firstEvent = time.Unix(1_700_000_000, 0)

// produce sends the next n events, in Avro and in batches.
func (j *job) produce(n int64) {
	j.t.Helper()
	require.NoError(j.t, events.Produce(j.t.Context(), cluster.BrokerURL, j.topic, j.sent, j.sent+n, firstEvent))
	j.sent += n
}

// numbered returns the next n messages, in JSON.
func (j *job) numbered(n int) (all []*pulsar.ProducerMessage) {
	for range n {
		all = append(all, &pulsar.ProducerMessage{Payload: j.next(0)})
	}
	return all
}

// next returns the next numbered payload, with some text that does not compress away.
func (j *job) next(textBytes int) []byte {
	text := make([]byte, textBytes*3/4)
	_, _ = rand.Read(text)
	j.sent++
	return fmt.Appendf(nil, `{"seq": %d, "text": "%s"}`, j.sent-1, base64.StdEncoding.EncodeToString(text))
}

// send has a new producer send messages, and returns when the broker has stored them.
func (j *job) send(topic string, options pulsar.ProducerOptions, messages ...*pulsar.ProducerMessage) {
	j.t.Helper()
	options.Topic, options.SendTimeout = topic, -1
	producer, err := client.CreateProducer(options)
	require.NoError(j.t, err)
	defer producer.Close()
	var sending sync.WaitGroup
	sending.Add(len(messages))
	for _, m := range messages {
		producer.SendAsync(j.t.Context(), m, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			defer sending.Done()
			assert.NoError(j.t, err)
		})
	}
	require.NoError(j.t, producer.FlushWithCtx(j.t.Context()))
	sending.Wait()
}

// backlog counts entries, and is -1 unless each partition has the subscription.
func (j *job) backlog(topic string) int64 {
	s, err := j.subscription(topic)
	if err != nil {
		return -1
	}
	return s.MsgBacklog
}

func (j *job) subscription(topic string) (servers.Subscription, error) {
	return cluster.Subscription(j.t.Context(), topic, j.name)
}

func (j *job) awaitBacklog(entries int64) {
	j.t.Helper()
	lake.AwaitEqual(j.t, entries, func() int64 { return j.backlog(j.topic) })
}

// awaitConsumers waits until so many instances have joined a partition.
func (j *job) awaitConsumers(partition string, n int) {
	j.t.Helper()
	lake.AwaitEqual(j.t, n, func() int {
		s, _ := j.subscription(partition)
		return len(s.Consumers)
	})
}

// store sends entries as they are, in a transaction unless that is nil.
func (j *job) store(partition string, transaction *pulsar.TxnID, entries ...events.Entry) {
	j.t.Helper()
	j.call(http.MethodGet, servers.TopicPath(partition)+"/stats", nil) // loads the topic
	require.NoError(j.t, events.RawProducer{BrokerURL: cluster.BrokerURL, Topic: partition, Transaction: transaction}.Send(entries...))
}

// plain sends the next n numbered messages, in batches.
func (j *job) plain(topic string, n int) {
	j.t.Helper()
	j.send(topic, pulsar.ProducerOptions{}, j.numbered(n)...)
}

// trim ends the retention, and has the broker delete a topic's ledgers. A truncate would take the compacted view too.
func (j *job) trim(topic string) {
	j.t.Helper()
	j.call(http.MethodPost, "v2/namespaces/public/"+j.name+"/retention", keys{"retentionTimeInMinutes": 0, "retentionSizeInMB": 0})
	lake.AwaitEqual(j.t, 0, func() int {
		j.call(http.MethodPut, servers.TopicPath(topic)+"/unload", nil)
		j.call(http.MethodPost, servers.TopicPath(topic)+"/trim", nil)
		var stats struct{ NumberOfEntries int }
		require.NoError(j.t, cluster.Call(j.t.Context(), http.MethodGet, servers.TopicPath(topic)+"/internalStats", nil, &stats))
		return stats.NumberOfEntries
	})
}
