package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/servers"
)

// The kills and freezes come in rounds, and the broker is restarted after each.
const rounds = 2

// The seed decides which faults each way gets, and in what order. Which instance they meet, and when, is up to the machine.
func TestEachRowOnceThroughRealFaults(t *testing.T) {
	for *seed == 0 {
		*seed = uint64(rand.Uint32())
	}
	note("to get these faults again: make test-faults TESTFLAGS='-seed %d -kills %d -ways %s'", *seed, *kills, *only)
	spark, err := servers.StartLakeSpark(dir + "/spark")
	require.NoError(t, err)
	defer spark.Kill()
	go warmUp(spark)
	jobs := chosenJobs(t)
	defer report(jobs)

	inEach(t, jobs, "round 1", func(t *testing.T, j *job) {
		j.create(t)
		j.flowOn(t)
		j.startCompactor(t)
		j.atFirst = j.baseline(t)
		j.strikeAll(t, j.outages())
		j.holdsNoMore(t, j.atFirst)
		j.strikeAll(t, j.round(0))
	})
	var crashed []*servers.Process
	for round := 1; ; round++ {
		worker := cluster.Process
		crashed = append(crashed, worker)
		t.Cleanup(worker.Kill)
		restartBroker(t, jobs, round%2 == 1)
		if round == rounds {
			break
		}
		inEach(t, jobs, fmt.Sprint("round ", round+1), func(t *testing.T, j *job) { j.strikeAll(t, j.round(round)) })
	}
	for _, j := range jobs {
		j.setPaused(true)
	}
	// The instances of a worker that has crashed run beside those of the next, and must end with no help.
	for _, worker := range crashed {
		await(t, func() error { return childless(worker) })
	}

	inEach(t, jobs, "count", func(t *testing.T, j *job) {
		j.settle(t)
		j.holdsEachOnce(t, spark, j.table())
		assert.Equal(t, len(j.plan), j.hits[kill]+j.hits[freeze])
		assert.Positive(t, j.duplicates(), "no message came twice, so the marks were not tried")
	})
	inEach(t, jobs, "Spark", func(t *testing.T, j *job) {
		if (slices.Index(jobs, j)+int(*seed%2))%2 == 0 {
			j.rollBack(t, spark)
		} else {
			j.truncate(t, spark)
		}
		j.stop(t)
	})

	await(t, func() error { return childless(cluster.Process) })
	requireNoScratchFiles(t)
}

// chosenJobs shares the kills and freezes among the ways, by their weights.
func chosenJobs(t *testing.T) (jobs []*job) {
	weights := 0
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.IndexFunc(ways, func(w way) bool { return w.name == name })
		require.GreaterOrEqual(t, i, 0, "-ways: %q is no way to start", name)
		jobs = append(jobs, newJob(t, ways[i], rand.New(rand.NewPCG(*seed, uint64(i)))))
		weights += ways[i].weight
	}
	left := *kills
	for _, j := range jobs {
		j.plan = j.deal(left*j.weight/weights, moments, kill, freeze)
		left, weights = left-len(j.plan), weights-j.weight
	}
	return jobs
}

func (j *job) round(n int) []fault { return j.plan[n*len(j.plan)/rounds : (n+1)*len(j.plan)/rounds] }

// restartBroker is timed by the first job. The others flow too, until it is back.
func restartBroker(t *testing.T, jobs []*job, behind bool) {
	for _, j := range jobs {
		j.setPaused(false)
		if behind {
			j.fallBehind(t)
		}
	}
	jobs[0].strike(t, jobs[0].deal(1, moments, brokerRestart)[0])
	for _, j := range jobs {
		j.acksKeepUp(t, commitsInTurn)
		if behind {
			j.catchUp(t)
		}
	}
}

// settle drains the job, and stops its compactor.
func (j *job) settle(t *testing.T) {
	j.rest(t)
	if j.way == byRun { // the others' instances have ended with their worker
		j.holdsNoMore(t, j.atFirst)
	}
	for _, i := range j.running(t) {
		if m, err := scrape(t.Context(), i.Engine); err == nil {
			j.saw(i.Engine, m)
		}
	}
	m, err := scrape(t.Context(), j.compactor.Process.Pid)
	require.NoError(t, err)
	assert.Positive(t, m["pulsar_iceberg_maintenance_runs_total"])
	terminate(t, j.compactor)
}

// inEach runs one step for all jobs at once, whatever -parallel says, and ends the test if it fails for any.
func inEach(t *testing.T, jobs []*job, step string, do func(*testing.T, *job)) {
	note("%s", step)
	var running sync.WaitGroup
	for _, j := range jobs {
		running.Go(func() { t.Run(step+"/"+j.name, func(t *testing.T) { do(t, j) }) })
	}
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// outages are the faults that every instance lives through: a cut at each moment, each server slow, and two servers restarted.
func (j *job) outages() []fault {
	all := j.deal(len(moments), moments, cut)
	all = append(all, j.deal(3, []moment{delivery, dataFile, swapSent}, slow)...)
	all = append(all, j.deal(1, []moment{swapSent, swapDone}, catalogRestart)...)
	all = append(all, j.deal(1, []moment{dataFile, manifest, metadata}, storeRestart)...)
	j.random.Shuffle(len(all), func(a, b int) { all[a], all[b] = all[b], all[a] })
	return all
}

// commitsInTurn is how many commits of each partition are seen to be acked, after a run of faults.
const commitsInTurn = 3

// strikeAll has messages flow for as long as it lasts. Half of the faults meet steady traffic, and half a deep backlog.
func (j *job) strikeAll(t *testing.T, plan []fault) {
	j.setPaused(false)
	defer j.setPaused(true)
	half := len(plan) / 2
	j.strikeEach(t, plan[:half])
	j.fallBehind(t)
	j.strikeEach(t, plan[half:])
	j.catchUp(t)
}

func (j *job) strikeEach(t *testing.T, plan []fault) {
	for _, f := range plan {
		j.strike(t, f)
	}
	j.acksKeepUp(t, commitsInTurn)
}
