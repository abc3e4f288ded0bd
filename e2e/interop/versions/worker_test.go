package versions

import (
	"archive/zip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

const (
	name     = "lake"
	fullName = "public/default/" + name
)

func TestLifeOfASink(t *testing.T) {
	for _, w := range withWorkers {
		for runtime, threads := range map[string]bool{"threads": true, "processes": false} {
			t.Run(w.name+"/"+runtime, func(t *testing.T) {
				t.Parallel()
				newJob(t, w.release, threads).lifeOfASink()
			})
		}
	}
}

func (j *job) lifeOfASink() {
	j.produce(topic, 1000)
	j.create()
	j.settled(topic)
	lake.AwaitEqual(j.t, "1000 read, 1000 written", func() (counts string) {
		for _, s := range j.status() {
			counts += fmt.Sprintf("%d read, %d written", s.NumReadFromPulsar, s.NumWrittenToSink)
		}
		return counts
	})

	// The limit keeps a backlog through all that follows.
	j.limitRate(500)
	j.produce(topic, 400_000)
	j.updateToANewNAR()
	j.progresses()
	j.sinks("update", "--parallelism", "2")
	j.awaitConsumers(2)
	j.progresses()
	j.loseAnEngine()
	j.progresses()
	j.limitRate(-1)
	j.settled(topic)
	j.landsTheAbsentTopicOnlyWhenItComes()

	j.sinks("update", "--parallelism", "1", "--sink-config", j.configs(`, "comit": {}`))
	j.shows("configs.comit: is not a setting: did you mean commit?")
	j.sinks("delete")
	lake.AwaitEqual(j.t, 0, func() int { return len(j.engines()) })
	require.Zero(j.t, j.backlog(topic), "the subscription outlives the sink")
}

func (j *job) admin(args ...string) {
	j.t.Helper()
	_, err := j.cluster.Admin(j.t.Context(), args...)
	require.NoError(j.t, err)
}

func (j *job) sinks(verb string, args ...string) {
	j.t.Helper()
	j.admin(append([]string{"sinks", verb, "--name", name}, args...)...)
}

func (j *job) create() {
	j.t.Helper()
	j.sinks("create", "--archive", nar, "--inputs", topic+","+absent, "--cleanup-subscription=false",
		"--subs-name", subscription, "--subs-position", "Earliest", "--sink-config", j.configs(""))
}

func (j *job) status() []servers.SinkStatus {
	status, _ := j.cluster.SinkStatus(j.t.Context(), fullName) // an instance that is starting has none
	return status
}

func (j *job) shows(text string) {
	j.t.Helper()
	lake.Await(j.t, func() error { return j.cluster.SinkShows(j.t.Context(), fullName, text) })
}

func (j *job) engines() []servers.Descendant {
	engines, err := j.cluster.Engines()
	require.NoError(j.t, err)
	return engines
}

// marker is a file that only the new NAR has, beside the folder of its engines.
const marker = "repacked"

func (j *job) repack() string {
	old, err := zip.OpenReader(nar)
	require.NoError(j.t, err)
	defer old.Close()
	file, err := os.Create(filepath.Join(j.Dir, "new.nar"))
	require.NoError(j.t, err)
	repacked := zip.NewWriter(file)
	for _, member := range old.File {
		// jar compresses even a folder's entry, which Go refuses to copy.
		if member.FileInfo().IsDir() {
			_, err = repacked.Create(member.Name)
		} else {
			err = repacked.Copy(member)
		}
		require.NoError(j.t, err)
	}
	_, err = repacked.Create(marker)
	require.NoError(j.t, errors.Join(err, repacked.Close(), file.Close()))
	return file.Name()
}

func (j *job) updateToANewNAR() {
	j.t.Helper()
	// A standalone worker keeps archives as packages, and passes over a file that an update uploads.
	const address = "sink://public/default/pulsar-iceberg@2"
	j.admin("packages", "upload", address, "--path", j.repack(), "--description", "pulsar-iceberg")
	j.sinks("update", "--archive", address)
	lake.Await(j.t, func() error {
		engines := j.engines()
		if len(engines) != 1 {
			return fmt.Errorf("the engines are %v", engines)
		}
		unpacked := engines[0].Command[:strings.LastIndex(engines[0].Command, "/bin/")]
		_, err := os.Stat(filepath.Join(unpacked, marker))
		return err
	})
}

// loseAnEngine kills one of two, and waits for the cause to be shown and for the worker to restart its instance.
func (j *job) loseAnEngine() {
	j.t.Helper()
	engines := j.engines()
	require.Len(j.t, engines, 2)
	require.NoError(j.t, syscall.Kill(engines[0].PID, syscall.SIGKILL))
	j.shows("the engine was killed (SIGKILL)")
	j.awaitConsumers(1)
	lake.AwaitEqual(j.t, true, func() bool {
		return slices.ContainsFunc(j.status(), func(s servers.SinkStatus) bool { return s.Running && s.NumRestarts == 1 })
	})
	j.awaitConsumers(2)
}
