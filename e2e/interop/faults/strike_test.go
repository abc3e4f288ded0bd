package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/servers"
)

type kind string

const (
	kill           kind = "kill"
	freeze         kind = "freeze"
	cut            kind = "cut"
	slow           kind = "slow"
	catalogRestart kind = "catalog restart"
	storeRestart   kind = "store restart"
	brokerRestart  kind = "broker restart"
	rollback       kind = "rollback"
	truncate       kind = "TRUNCATE"
)

var kinds = []kind{kill, freeze, cut, slow, catalogRestart, storeRestart, brokerRestart, rollback, truncate}

// fault is all that the seed decides of one.
type fault struct {
	kind kind
	at   moment
	// late lets the request that was held reach its server, after its sender has died or has lost the connection.
	late bool
	// jvm has a kill take the JVM, where there is one, and not the engine.
	jvm bool
	// lasts is how long a server is down or a request is late, and ten times the delay of a slow connection.
	lasts time.Duration
}

func (f fault) isOfAProcess() bool { return f.kind == kill || f.kind == freeze }

// deal returns n faults, in which no pair of a kind and a moment comes again before all have come.
func (j *job) deal(n int, at []moment, of ...kind) (dealt []fault) {
	for len(dealt) < n {
		for _, i := range j.random.Perm(len(of) * len(at)) {
			dealt = append(dealt, fault{
				kind: of[i/len(at)], at: at[i%len(at)], late: j.random.IntN(3) > 0, jvm: j.random.IntN(2) > 0,
				lasts: 500*time.Millisecond + time.Duration(j.random.Int64N(int64(2500*time.Millisecond))),
			})
		}
	}
	return dealt[:n]
}

// restarting is held while the catalog or the store is, since all jobs share them.
var restarting sync.Mutex

func (j *job) strike(t *testing.T, f fault) {
	t.Helper()
	j.inflict(t, f)
	j.acksKeepUp(t, 1)
}

func (j *job) inflict(t *testing.T, f fault) {
	t.Helper()
	switch f.kind {
	case freeze:
		j.consumers(t, func(n int) bool { return n > 1 })
	case catalogRestart, storeRestart:
		restarting.Lock()
		defer restarting.Unlock()
	}
	c := j.catch(t, f)
	defer c.release()
	note("%s: %s at %s, of process %d", j.name, f.kind, f.at.name, c.Engine)
	switch f.kind {
	case kill:
		j.kill(t, f, c)
	case freeze:
		j.freeze(t, c)
	case cut:
		j.cut(t, f, c)
	case slow:
		j.slow(t, f, c)
	case catalogRestart:
		j.restart(t, f, c, postgres)
	case storeRestart:
		j.restart(t, f, c, s3)
	case brokerRestart:
		j.restart(t, f, c, cluster)
	}
}

func (j *job) kill(t *testing.T, f fault, c caught) {
	victim := c.Engine
	if f.jvm && c.JVM != 0 {
		victim = c.JVM
	}
	require.NoError(t, syscall.Kill(victim, syscall.SIGKILL))
	if !f.late {
		c.link.Cut()
	}
	// An engine must end with its JVM, even in a call that gets no answer.
	await(t, func() error {
		if alive(c.Engine) {
			return fmt.Errorf("process %d lives on", c.Engine)
		}
		return nil
	})
	i := slices.IndexFunc(j.own, func(p *servers.Process) bool { return p.Process.Pid == victim })
	if i >= 0 {
		j.own[i].Kill()
		j.startOwn(t, i)
	}
	if f.late && f.at.name == swapSent.name {
		time.Sleep(f.lasts) // in which another instance may or may not take the same messages
	}
}

// freeze wakes an instance only when others have committed and acked all that it holds.
func (j *job) freeze(t *testing.T, c caught) {
	for _, pid := range processes(c.Instance) {
		require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
		defer func() { _ = syscall.Kill(pid, syscall.SIGCONT) }()
	}
	ends := j.ends(t)
	// The broker would do the same after a minute of silence.
	for _, l := range linksOf(j.broker, c.Instance) {
		l.Cut()
	}
	j.ackedUpTo(t, ends)
}

// cut takes all the job's connections to one server.
func (j *job) cut(t *testing.T, f fault, c caught) {
	for _, l := range linksOf(f.at.proxy(j), j.running(t)...) {
		if l != c.link || !f.late {
			l.Cut()
		}
	}
	c.link.HangUp()
	if f.late {
		time.Sleep(f.lasts)
	}
	c.release()
	j.caughtUp(t)
}

// slow lasts for a few commits. It does not wait for one of each instance, since on a slow store one may lose every race for minutes.
func (j *job) slow(t *testing.T, f fault, c caught) {
	links := append(linksOf(f.at.proxy(j), j.running(t)...), c.link)
	for _, l := range links {
		l.Slow(f.lasts / 10)
	}
	chunks, commits := c.link.Slowed(), j.commits.Load()
	c.release()
	await(t, func() error {
		if c.link.Slowed() == chunks || j.commits.Load() < commits+3 {
			return errors.New("commits do not go through the slow connections")
		}
		return nil
	})
	for _, l := range links {
		l.Slow(0)
	}
	j.caughtUp(t)
}

type server interface {
	Crash()
	Restart(context.Context) error
}

func (j *job) restart(t *testing.T, f fault, c caught, s server) {
	s.Crash()
	c.release()
	time.Sleep(f.lasts)
	require.NoError(t, s.Restart(t.Context()))
	j.caughtUp(t)
}
