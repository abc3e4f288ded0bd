package faults

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/servers"
)

const (
	// deepBacklog is the least that a fault meets, in entries. Twice as many are stored before each.
	deepBacklog = 4000
	// dispatchRate is each partition's, in messages a second. It has such a backlog take 20 seconds.
	dispatchRate = 500
)

// fallBehind puts the sink in a deep backlog. Without a dispatch rate it would be through that before a fault could strike.
func (f *flow) fallBehind(t *testing.T) {
	f.behind = true
	f.callRate(t, http.MethodPost, keys{"dispatchThrottlingRateInMsg": dispatchRate, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": 1})
	f.deepen(t)
}

// catchUp lifts the dispatch rate, and waits until the traffic is steady again.
func (f *flow) catchUp(t *testing.T) {
	f.behind = false
	f.callRate(t, http.MethodDelete, nil)
	f.caughtUp(t)
}

func (f *flow) callRate(t *testing.T, method string, rate any) {
	await(t, func() error {
		return cluster.Call(t.Context(), method, servers.TopicPath(f.topic)+"/subscriptionDispatchRate", rate, nil)
	})
}

// deepen makes up for what the sink has taken of its backlog.
func (f *flow) deepen(t *testing.T) {
	f.send(t.Context(), (2*deepBacklog-f.backlog(t))*perEntry)
	require.NoError(t, f.producer.FlushWithCtx(t.Context()))
}

// backlog counts the entries that are not acked.
func (f *flow) backlog(t *testing.T) int64 {
	var s servers.Subscription
	await(t, func() (err error) {
		s, err = cluster.Subscription(t.Context(), f.topic, subscription)
		return err
	})
	return s.MsgBacklog
}
