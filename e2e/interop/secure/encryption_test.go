package secure

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

const rejects = "db.pulsar_rejects"

// keyPair is in PEM, in the forms that Pulsar's manual has openssl write.
type keyPair struct{ name, private, public string }

func newKeyPair(t *testing.T, name string, public crypto.PublicKey, private *pem.Block) keyPair {
	encoded, err := x509.MarshalPKIXPublicKey(public)
	require.NoError(t, err)
	return keyPair{name, string(pem.EncodeToMemory(private)), string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: encoded}))}
}

func rsaPair(t *testing.T) keyPair {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	return newKeyPair(t, "rsa", key.Public(), &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
}

func ecdsaPair(t *testing.T) keyPair {
	key, err1 := ecdsa.GenerateKey(elliptic.P521(), rand.Reader)
	encoded, err2 := x509.MarshalECPrivateKey(key)
	require.NoError(t, errors.Join(err1, err2))
	return newKeyPair(t, "ecdsa", key.Public(), &pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})
}

// newEncryptedJob has a key reader that looks for both kinds of key in the lake's folder, where there is none yet.
func newEncryptedJob(t *testing.T, partitions int, onFailure string) *job {
	j := newJob(t, partitions)
	j.configs()["pulsar"], j.file["inputs"] = nil, nil
	j.file["inputSpecs"] = keys{j.topic: keys{"cryptoConfig": keys{
		"cryptoKeyReaderClassName":    "pulsariceberg.KeyFiles",
		"cryptoKeyReaderConfig":       keys{"rsa": filepath.Join(j.Dir, "rsa.key"), "ecdsa": filepath.Join(j.Dir, "ecdsa.key")},
		"consumerCryptoFailureAction": onFailure,
	}}}
	return j
}

func (j *job) giveKey(key keyPair) { j.write(key.name+".key", key.private) }

// sendEncrypted has Java's client send rounds of numbered messages, and then one with no value.
func (j *job) sendEncrypted(key keyPair, rounds int) {
	j.t.Helper()
	require.NoError(j.t, cluster.SendEncrypted(j.t.Context(), j.topic, key.name, j.write(key.name+".pub", key.public), j.sent, rounds))
	j.sent += int64(rounds) * servers.EncryptedEach
}

func (j *job) sendPlain() {
	j.send(nil, fmt.Appendf(nil, `{"seq": %d, "text": "plain"}`, j.sent))
	j.sent++
}

func (j *job) rejectCodes() map[string]int {
	codes := map[string]int{}
	for _, row := range j.Rows(rejects, "message_id") {
		codes[row["code"].(string)]++
	}
	return codes
}

func (j *job) backlog() int64 {
	s, err := cluster.Subscription(j.t.Context(), j.topic, j.name)
	if err != nil {
		return -1
	}
	return s.MsgBacklog
}

func TestEncryptedMessagesLandOnceThroughAHandOver(t *testing.T) {
	t.Parallel()
	j := newEncryptedJob(t, 2, "FAIL")
	pairs := []keyPair{rsaPair(t), ecdsaPair(t)}
	for _, key := range pairs {
		j.giveKey(key)
		j.sendEncrypted(key, 20)
	}
	j.file["parallelism"] = 2
	// The limit keeps both instances behind while partitions move.
	limit := func(messages int) {
		rate := keys{"dispatchThrottlingRateInMsg": messages, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": 1}
		j.call(http.MethodPost, j.namespacePath()+"/subscriptionDispatchRate", rate)
	}
	limit(20)
	whole := j.entries()
	j.deploy()
	lake.AwaitEqual(t, true, func() bool { return len(j.consumers()) == 2 && j.backlog() > 0 && j.backlog() < whole })
	running, err := cluster.Instances(j.name)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(running[0].Engine, syscall.SIGKILL))
	require.Positive(t, j.backlog())
	limit(-1)
	j.settled()

	require.Equal(t, map[string]int{"null_value": len(pairs)}, j.rejectCodes())
	lengths := lake.Eval[map[string]int](j.Lake, table, `{str(n): sum(len(r["text"]) == n for r in rows(t)) for n in (40, 40000)}`)
	require.Equal(t, map[string]int{"40": 800, "40000": 400}, lengths)
	for _, key := range pairs {
		require.NotContains(t, j.instanceLog(), strings.Split(key.private, "\n")[1])
	}
}

// entries counts those that a partitioned topic holds.
func (j *job) entries() (n int64) {
	var stats struct {
		Partitions map[string]struct{ NumberOfEntries int64 }
	}
	require.NoError(j.t, cluster.Call(j.t.Context(), http.MethodGet, j.topicPath()+"/partitioned-internalStats", nil, &stats))
	for _, partition := range stats.Partitions {
		n += partition.NumberOfEntries
	}
	return n
}

func TestAMissingKeyHoldsThePartitionUntilItComes(t *testing.T) {
	t.Parallel()
	j, key := newEncryptedJob(t, 1, "FAIL"), rsaPair(t)
	j.sendEncrypted(key, 1)
	j.sendPlain()

	run := j.startWithNoKeys()
	run.logged("waiting for the key of", "use `sinks create` with a cryptoConfig")
	require.NoError(t, run.Process.Process.Signal(syscall.SIGTERM))
	run.exits(0)
	require.Equal(t, j.entries(), j.backlog())

	j.deploy()
	j.shows("the key reader has no private key rsa")
	require.Equal(t, j.entries(), j.backlog())

	j.giveKey(key)
	j.settled()
	require.Equal(t, map[string]int{"null_value": 1}, j.rejectCodes())
}

// startWithNoKeys runs the job's file with no worker, and so with no key reader.
func (j *job) startWithNoKeys() process {
	j.grant(j.topicPath(), "consume")
	j.configs()["pulsar"] = j.pulsar
	defer func() { j.configs()["pulsar"] = nil }()
	return j.start("run")
}

func TestUnderDiscardAMessageWithNoKeyIsAReject(t *testing.T) {
	t.Parallel()
	j := newEncryptedJob(t, 1, "DISCARD")
	j.sendEncrypted(ecdsaPair(t), 1)
	encrypted := j.entries()
	j.sent = 0
	j.sendPlain()
	j.deploy()
	j.settled()

	// Nothing in an entry can be read, so each one is a reject, with its stored bytes.
	require.Equal(t, map[string]int{"encrypted": int(encrypted)}, j.rejectCodes())
	j.shows("code: encrypted")
}
