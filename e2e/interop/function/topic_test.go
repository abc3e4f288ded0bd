package function

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/servers"
)

// topic numbers the messages that are to land, from 0.
type topic struct {
	t    *testing.T
	name string
	sent int64
}

func newTopic(t *testing.T, partitions int) *topic {
	in := &topic{t: t, name: fmt.Sprint("topic", names.Add(1))}
	require.NoError(t, cluster.CreateTopic(t.Context(), in.name, partitions))
	return in
}

func (in *topic) call(method, path string, body any) {
	in.t.Helper()
	require.NoError(in.t, cluster.Call(in.t.Context(), method, servers.TopicPath(in.name)+path, body, nil))
}

// numbered returns the next n messages, in JSON.
func (in *topic) numbered(n int) (all []*pulsar.ProducerMessage) {
	for range n {
		all = append(all, &pulsar.ProducerMessage{Payload: fmt.Appendf(nil, `{"seq": %d, "text": "%x"}`, in.sent, events.Append(nil, in.sent, time.Unix(0, 0)))})
		in.sent++
	}
	return all
}

// produce sends the next n events, in Avro.
func (in *topic) produce(n int64) {
	in.t.Helper()
	var all []*pulsar.ProducerMessage
	for ; n > 0; n, in.sent = n-1, in.sent+1 {
		all = append(all, &pulsar.ProducerMessage{Payload: events.Append(nil, in.sent, time.Unix(1_700_000_000, 0))})
	}
	in.send(pulsar.ProducerOptions{Schema: events.Avro(events.Schema)}, all...)
}

// send uses the whole topic, unless the options name a partition.
func (in *topic) send(options pulsar.ProducerOptions, messages ...*pulsar.ProducerMessage) {
	in.t.Helper()
	options.Topic, options.SendTimeout = in.name+options.Topic, -1
	producer, err := client.CreateProducer(options)
	require.NoError(in.t, err)
	defer producer.Close()
	var sending sync.WaitGroup
	for _, m := range messages {
		sending.Add(1)
		producer.SendAsync(in.t.Context(), m, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			defer sending.Done()
			assert.NoError(in.t, err)
		})
	}
	require.NoError(in.t, producer.FlushWithCtx(in.t.Context()))
	sending.Wait()
}

// chunks returns a function for each chunk of a message, which stores it.
func (in *topic) chunks(m *pulsar.ProducerMessage, n int) (send []func()) {
	for _, chunk := range events.Chunks(m.Payload, n) {
		send = append(send, func() { in.store("", nil, chunk) })
	}
	return send
}

// transact sends messages in a transaction, which it leaves open.
func (in *topic) transact(partition string, messages []*pulsar.ProducerMessage) pulsar.Transaction {
	txn, err := client.NewTransaction(time.Hour)
	require.NoError(in.t, err)
	for _, m := range messages {
		in.store(partition, new(txn.GetTxnID()), events.NewEntry(m.Payload))
	}
	return txn
}

func (in *topic) store(partition string, txn *pulsar.TxnID, entry events.Entry) {
	in.call(http.MethodGet, partition+"/stats", nil) // loads the topic
	producer := events.RawProducer{
		BrokerURL: cluster.BrokerURL, Token: cluster.AdminToken, Topic: "persistent://public/default/" + in.name + partition, Transaction: txn,
	}
	require.NoError(in.t, producer.Send(entry))
}
