package broker

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
)

// While the broker waits out its Failover delay, the rate limiter's retry reads on, and serves the new instance from where the old had got to.
func TestASecondInstanceJoinsOneThatIsBehind(t *testing.T) {
	eachWay(t, runAndSink, 8, func(t *testing.T, j *job) {
		j.configs["commit"] = keys{"interval": "60s"}
		j.limitRate(4000)
		j.send(j.topic, pulsar.ProducerOptions{BatchingMaxMessages: 20}, j.numbered(400_000)...)

		j.start()
		lake.AwaitEqual(t, true, func() bool { return j.count(table) > 0 })
		time.Sleep(2 * time.Second) // in which it takes rows that it does not commit
		second := j.run()
		second.Logged("committed")
		j.limitRate(-1)
		terminate(second)
		if j.way == bySink {
			j.call(http.MethodPost, j.path()+"/stop", nil)
			j.stopAndDrain()
		} else {
			j.stopAndDrain(j.runs[0])
		}
	})
}

// The write to the paused instance's socket ends during that delay, and the broker then reads on for the new one.
func TestASecondInstanceJoinsOneThatIsPaused(t *testing.T) {
	t.Parallel()
	j := newJob(t, byRun, 8)
	j.configs["commit"] = keys{"interval": "60s"}
	j.produce(1_200_000)

	first := j.run()
	first.Logged("committed")
	require.NoError(t, first.Process.Process.Signal(syscall.SIGSTOP))
	second := j.run()
	second.Logged("subscribed")
	require.NoError(t, first.Process.Process.Signal(syscall.SIGCONT))
	second.Logged("committed")
	j.stopAndDrain(second, first)
}

// stopAndDrain stops instances in turn, each with a last commit, and has a new one land the rest.
func (j *job) stopAndDrain(instances ...*lake.Call) {
	j.t.Helper()
	for _, instance := range instances {
		terminate(instance)
	}
	j.run("--drain").Exits(0)
	j.settled()
}
