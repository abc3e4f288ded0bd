package function

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
)

type status struct {
	Running                                bool
	Error                                  string
	NumReceived, NumSuccessfullyProcessed  int
	NumUserExceptions, NumSystemExceptions int
	LatestUserExceptions                   []struct{ ExceptionString string }
	AverageLatency                         float64
	LastInvocationTime                     int64
}

func (j *job) status() (status, string) {
	var all struct{ Instances []struct{ Status status } }
	shown := j.admin("status")
	require.NoError(j.t, json.Unmarshal([]byte(shown), &all))
	return all.Instances[0].Status, shown
}

func TestWhatTheWorkerShowsOfAFunction(t *testing.T) {
	t.Parallel()
	j, logs, began := newJob(newTopic(t, 2), byFunction), newTopic(t, 0), time.Now()
	j.configs["catalog"] = keys{"uri": j.Options().URI, "warehouse": "${WAREHOUSE}"}
	j.configs["maxTables"] = 10 // the worker hands this on as 10.0
	j.program = binary          // uploaded
	j.produce(1000)
	j.send(pulsar.ProducerOptions{}, &pulsar.ProducerMessage{Payload: []byte("a private payload")})
	j.start(keys{"secrets": keys{"WAREHOUSE": j.Options().Warehouse}, "logTopic": logs.name})
	j.settled()

	s, shown := j.status()
	require.Equal(t, "true 1001 1000 1 0", fmt.Sprint(s.Running, s.NumReceived, s.NumSuccessfullyProcessed, s.NumUserExceptions, s.NumSystemExceptions), shown)
	require.Contains(t, s.LatestUserExceptions[0].ExceptionString, "rejected a message")
	require.NotContains(t, shown, "private")
	require.Positive(t, s.AverageLatency)
	require.WithinRange(t, time.UnixMilli(s.LastInvocationTime), began, time.Now())

	var stats struct {
		ReceivedTotal, ProcessedSuccessfullyTotal, UserExceptionsTotal int
		AvgProcessLatency                                              float64
		Instances                                                      []struct {
			Metrics struct{ UserMetrics map[string]float64 }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(j.admin("stats")), &stats))
	require.Equal(t, "1001 1000 1 1000", fmt.Sprint(stats.ReceivedTotal, stats.ProcessedSuccessfullyTotal, stats.UserExceptionsTotal, stats.Instances[0].Metrics.UserMetrics["rows"]))
	require.Equal(t, s.AverageLatency, stats.AvgProcessLatency)

	require.Contains(t, workersMetrics(t), fmt.Sprintf(
		`pulsar_function_received_total{cluster="standalone",fqfn="public/default/%s",instance_id="0",name=%[1]q,namespace="public/default",tenant="public"} 1001`, j.name))

	reader, err := client.CreateReader(pulsar.ReaderOptions{Topic: logs.name, StartMessageID: pulsar.EarliestMessageID()})
	require.NoError(t, err)
	defer reader.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	awaitLine := func(text string) {
		for line := ""; !strings.Contains(line, text); {
			m, err := reader.Next(ctx)
			require.NoError(t, err, text)
			line = string(m.Payload())
			require.Equal(t, "public/default/"+j.name, m.Properties()["fqn"])
			require.NotContains(t, line, j.Options().Warehouse)
			require.NotContains(t, line, cluster.AdminToken)
		}
	}
	awaitLine(`"location":"${WAREHOUSE}/db/events"`)
	require.NoError(t, cluster.Call(t.Context(), http.MethodPost, j.path()+"/stop", nil, nil))
	awaitLine("committing what has been taken")
}

func workersMetrics(t *testing.T) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, cluster.WebURL+"/metrics/", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	var lines string
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, "pulsar_function_") {
			lines += line
		}
	}
	return lines
}

func TestAFunctionsUnsafeSettingsAreRefusedInOneMessage(t *testing.T) {
	t.Parallel()
	j := newJob(newTopic(t, 0), byFunction)
	delete(j.configs, "catalog")
	j.start(keys{"retainOrdering": nil, "cleanupSubscription": nil, "timeoutMs": 10_000})
	j.failsWith("4 problems")
	s, _ := j.status()
	require.False(t, s.Running)
	for _, remedy := range []string{
		"add --retain-ordering", "set cleanupSubscription: false", "timeoutMs: would have no effect", "configs.catalog.uri: is needed in a worker",
	} {
		require.Contains(t, s.Error, remedy)
	}
	require.EqualValues(t, -1, j.backlog(), "it has made no subscription")
}
