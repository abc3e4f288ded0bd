package secure

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
)

// brief is the life of a token that is meant to expire during a test.
const brief = 8 * time.Second

// refreshCheck is how often a broker looks for credentials that have expired, and asks for new ones. It gives a client until the next look.
const refreshCheck = time.Minute

// rotateToken keeps a brief token of the role's in a file, until stop is called.
func (j *job) rotateToken() (path string, stop func()) {
	rotate := func() string { return j.write("token", cluster.Token(j.name, brief)+"\n") }
	path = rotate()
	var rotating sync.WaitGroup
	ctx, cancel := context.WithCancel(j.t.Context())
	rotating.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(brief / 8) {
			rotate()
		}
	})
	j.t.Cleanup(rotating.Wait)
	return path, func() {
		cancel()
		rotating.Wait()
	}
}

// outlivesItsToken checks that rows land before and after a refresh, on the same connection.
func (j *job) outlivesItsToken() {
	j.t.Helper()
	j.produceTen()
	j.settled()
	before := j.consumers()
	require.Len(j.t, before, 1)
	time.Sleep(brief + 2*refreshCheck)
	j.produceTen()
	j.settled()
	require.Equal(j.t, before, j.consumers())
}

func TestTokenFileIsReadAgainAndAnExpiredOneLosesNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.grant(j.topicPath(), "consume")
	token, stop := j.rotateToken()
	j.pulsar["authParams"] = "file://" + token
	run := j.start("run")
	j.outlivesItsToken()

	stop()
	run.logged("waiting for the broker", "refused the token, which expired at", "put a new one in "+j.Dir+"/token")
	j.produceTen()
	j.write("token", cluster.Token(j.name, time.Hour))
	j.settled()
	run.logged("no longer waiting for the broker")
	t.Log(run.output())
}

func TestRevokedPermissionLosesNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.grant(j.namespacePath(), "consume")
	run := j.start("run")
	j.produceTen()
	j.settled()
	j.call(http.MethodDelete, j.namespacePath()+"/permissions/"+j.name, nil)
	run.logged("waiting for the broker", "the role "+j.name+" needs the permission consume on "+j.topic)
	j.produceTen()
	j.grant(j.namespacePath(), "consume")
	j.settled()
	t.Log(run.output())
}

// issuer is an OAuth2 server whose tokens the broker accepts. A client's id is its role.
type issuer struct {
	*httptest.Server
	secret atomic.Value
	issued atomic.Int32
}

func newIssuer(t *testing.T) *issuer {
	i, routes := &issuer{}, http.NewServeMux()
	routes.HandleFunc("GET /realm/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"token_endpoint": "%s/token"}`, i.URL)
	})
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("client_secret") != i.secret.Load() || r.FormValue("grant_type") != "client_credentials" ||
			r.FormValue("audience") != "urn:pulsar" || r.FormValue("scope") != "read topics" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, r.Form.Encode())
			return
		}
		i.issued.Add(1)
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": %.0f}`, cluster.Token(r.FormValue("client_id"), brief), brief.Seconds())
	})
	own, err := tls.LoadX509KeyPair(cluster.Own.CertFile, cluster.Own.KeyFile)
	require.NoError(t, err)
	i.Server = httptest.NewUnstartedServer(routes)
	i.TLS = &tls.Config{Certificates: []tls.Certificate{own}}
	i.StartTLS()
	t.Cleanup(i.Close)
	return i
}

func TestOAuth2RenewsItsTokenAndTakesANewSecret(t *testing.T) {
	t.Parallel()
	j, login := newJob(t, 2), newIssuer(t)
	j.grant(j.topicPath(), "consume")
	key := func(secret string) string {
		return j.write("client.json", fmt.Sprintf(`{"client_id": %q, "client_secret": %q}`, j.name, secret))
	}
	login.secret.Store("first-secret")
	j.pulsar["authPlugin"] = "org.apache.pulsar.client.impl.auth.oauth2.AuthenticationOAuth2"
	j.pulsar["authParams"] = fmt.Sprintf(`{"type": "client_credentials", "issuerUrl": "%s/realm/", "privateKey": "file://%s", "audience": "urn:pulsar", "scope": "read topics", "trustCertsFilePath": %q}`,
		login.URL, key("first-secret"), cluster.Authority.CertFile)
	j.start("check").exits(0)
	run := j.start("run")
	j.produceTen()
	j.settled()
	issued := login.issued.Load()
	lake.AwaitEqual(t, true, func() bool { return login.issued.Load() > issued })

	login.secret.Store("second-secret")
	run.logged("waiting for the broker", "refused the client "+j.name+" (invalid_client)")
	require.Contains(t, j.start("check").exits(1), "refused the client "+j.name)
	j.produceTen()
	key("second-secret")
	j.settled()
	require.NotContains(t, run.output(), "-secret")
}
