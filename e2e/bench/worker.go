package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"pulsar-iceberg/e2e/servers"
	"pulsar-iceberg/internal/catalog"
)

// workerWarmUps are the backlogs that an instance lands before it is measured.
const workerWarmUps = 2

// instance is one of `sinks create`, which stays up for all of its turns. A sink takes no message twice, so it
// has a topic for each turn. Its cursor is at the end of each, and a turn begins by moving one to the start.
type instance struct {
	*bench
	job
	servers.Instance
	lake  catalog.Catalog
	turns []*backlog
}

func (b *bench) startInstance(w workload) (_ *instance, err error) {
	// The first rows after a start are committed at once. After these, commit.rows ends each turn as --drain would.
	first, err := b.backlog(w.messages, 0, 1)
	if err != nil {
		return nil, err
	}
	i := &instance{bench: b}
	s := setup{inputs: []string{first.topic}, layout: w.layout, settings: []string{fmt.Sprintf("commit: {rows: %d, bytes: %d}", w.rows, w.rows<<10)}}
	for turn := range int64(workerWarmUps + *rounds) {
		l, err := b.backlog(w.messages, 1+turn*w.rows, w.rows)
		if err != nil {
			return nil, err
		}
		i.turns, s.inputs = append(i.turns, l), append(s.inputs, l.topic)
	}
	if i.job, err = b.newJob(s); err != nil {
		return nil, err
	}
	if i.lake, err = i.openLake(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			i.stop()
		}
	}()
	err = b.createTable(i.job, i.lake, w.messages)
	for _, l := range i.turns {
		err = errors.Join(err, b.pulsar.Call(b.ctx, http.MethodPut, i.subscription(l), nil, nil))
	}
	if err != nil {
		return nil, err
	}
	if _, err := b.pulsar.Admin(b.ctx, "sinks", "create", "--archive", servers.Path("dist/pulsar-iceberg.nar"), "--sink-config-file", i.file); err != nil {
		return nil, err
	}
	if err := i.await(first); err != nil {
		return nil, err
	}
	running, err := b.pulsar.Instances(i.name)
	if err != nil || len(running) != 1 {
		return nil, errors.Join(err, fmt.Errorf("%s has %d instances", i.name, len(running)))
	}
	i.Instance = running[0]
	for range workerWarmUps {
		if _, err := i.land(); err != nil {
			return nil, err
		}
	}
	return i, nil
}

func (i *instance) subscription(l *backlog) string {
	return servers.TopicPath(l.topic) + "/subscription/" + i.name
}

func (i *instance) stop() {
	_ = i.pulsar.Call(i.ctx, http.MethodDelete, "v3/sinks/public/default/"+i.name, nil, nil) // it ends with the broker in any case
	_ = i.lake.Close()
}

// await waits until a backlog has landed. If the broker left a hole, an early commit makes the rest wait out the interval.
func (i *instance) await(l *backlog) error {
	ctx, cancel := i.oneRun()
	defer cancel()
	return servers.Until(ctx, func() error {
		rows, err := i.stored(i.lake, "total-records")
		if err == nil && rows < l.from+l.rows {
			return errors.New("the instance has not committed all of " + l.topic)
		}
		return err
	})
}

// land measures both processes, the JVM's compilers too, until the next backlog is in the table. The peaks are those of their lives.
func (i *instance) land() (u usage, err error) {
	l := i.turns[0]
	i.turns = i.turns[1:]
	before, err := i.stored(i.lake, "total-files-size")
	if err != nil {
		return u, err
	}
	jvmBefore, _ := sample(i.JVM)
	engineBefore, _ := sample(i.Engine)
	start := time.Now()
	if err = i.pulsar.Call(i.ctx, http.MethodPost, i.subscription(l)+"/resetcursor/1", nil, nil); err == nil {
		err = i.await(l)
	}
	u.wall = time.Since(start)
	jvm, jvmPeak := sample(i.JVM)
	engine, enginePeak := sample(i.Engine)
	if err == nil && (jvm == 0 || engine == 0) {
		err = errors.New("the instance was restarted")
	}
	if err != nil {
		return u, err
	}
	u.jvmCPU = jvm - jvmBefore
	u.cpu, u.peak = u.jvmCPU+engine-engineBefore, jvmPeak+enginePeak
	u.bytes, err = i.stored(i.lake, "total-files-size")
	u.bytes -= before
	return u, err
}

// turn is land, and then a check of all that the instance has written.
func (i *instance) turn() (usage, error) {
	rows := i.turns[0].from + i.turns[0].rows
	u, err := i.land()
	if err != nil {
		return u, err
	}
	return u, verify(i.job.dir, rows)
}
