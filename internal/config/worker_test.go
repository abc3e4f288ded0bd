package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWorkerRefusesWhatCouldLoseRowsOrHasNoEffect(t *testing.T) {
	var keys []string
	for _, p := range problems(t, `{"inputSpecs": {"t": {"poolMessages": true, "consumerProperties": {"ackTimeoutMillis": "1"}, "newInPulsar": 1,
		"messagePayloadProcessorConfig": {"className": "a.B"}}},
		"processingGuarantees": "ATMOST_ONCE", "timeoutMs": 5, "maxMessageRetries": 2, "newInPulsar": 1,
		"configs": {"catalog": {"uri": "sqlite:///relative.db", "warehouse": "here"}, "tables": [{"name": "a.b"}]}}`, InWorker) {
		key, _, _ := strings.Cut(p, ":")
		keys = append(keys, key)
	}
	require.Equal(t, []string{
		"configs.catalog.uri", "configs.catalog.warehouse", "cleanupSubscription", "timeoutMs", "maxMessageRetries",
		"inputSpecs.t.messagePayloadProcessorConfig", "inputSpecs.t.consumerProperties.ackTimeoutMillis",
	}, keys)
}

func inWorker(t *testing.T, w Worker, configs string) Sink {
	w.BrokerServiceURL = "pulsar://worker:6650"
	f, err := w.Parse("test", []byte(`{"inputs": ["t"], "cleanupSubscription": false, "configs": {`+configs+
		`"catalog": {"uri": "sqlite:////data/c.db", "warehouse": "file:///data/w"}, "tables": [{"name": "db.t", "mode": "upsert"}]}}`))
	require.NoError(t, err)
	return f.Configs
}

func TestASinkNeedsOnlyItsCatalogAndTables(t *testing.T) {
	c := inWorker(t, Worker{HasJava: true}, "")
	require.Equal(t, "pulsar://worker:6650", c.Pulsar.BrokerServiceURL)
	require.False(t, c.Pulsar.KnowsWebService())
	require.Equal(t, 608*MiB, c.Memory)
}

func TestJavaSignsInOnlyWhereTheEngineCannotOrIsToldTo(t *testing.T) {
	const own = `"pulsar": {"brokerServiceUrl": "pulsar://own:6650", "authPlugin": "token", "authParams": "own"},`
	token := Worker{HasJava: true, AuthPlugin: authPackage + "AuthenticationToken", AuthParams: "token:workers"}
	kerberos := Worker{HasJava: true, AuthPlugin: authPackage + "AuthenticationSasl", AuthParams: "{}"}
	for name, c := range map[string]struct {
		worker        Worker
		configs, host string
		want          Credential
	}{
		"a plugin that the engine has": {token, own, "worker", Credential{Method: ByToken, Token: "workers"}},
		"one that it lacks":            {kerberos, "", "worker", Credential{Method: ByWorker}},
		"the file's own":               {kerberos, own + `"consumer": "direct",`, "own", Credential{Method: ByToken, Token: "own"}},
		"as the runtime":               {token, own + `"consumer": "runtime",`, "worker", Credential{Method: ByWorker}},
	} {
		got := inWorker(t, c.worker, c.configs).Pulsar
		require.Equal(t, c.want, got.Credential, name)
		require.Equal(t, "pulsar://"+c.host+":6650", got.BrokerServiceURL, name)
	}
}
