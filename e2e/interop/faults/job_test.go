package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/servers"
	"pulsar-iceberg/internal/backend"
	"pulsar-iceberg/internal/catalog"
	"pulsar-iceberg/internal/config"
)

// way is one of starting the engine. Its name is also that of its topic, its table, and its sink or function.
type way struct {
	name      string
	instances int
	// weight sets its share of the kills and freezes. A JVM takes long to start again.
	weight int
}

var (
	byRun      = way{"run", 3, 66}
	byFunction = way{"function", 3, 18}
	bySink     = way{"sink", 2, 16}
	ways       = []way{byRun, byFunction, bySink}
)

type keys = map[string]any

// job is the instances of one way, with a topic and a table, and a proxy before each server.
type job struct {
	way
	*flow
	*tally
	random                 *rand.Rand
	broker, catalog, store *servers.Proxy
	// lake is the test's own way to the table, past the proxies.
	lake catalog.Catalog
	// own are the processes of `run`. The first is never killed or frozen, so that a leak has time to show.
	own       []*servers.Process
	compactor *servers.Process
	// plan is the kills and freezes, and atFirst what each engine held before any.
	plan    []fault
	atFirst map[int]usage
}

func newJob(t *testing.T, w way, random *rand.Rand) *job {
	proxy := func(port int) *servers.Proxy {
		p, err := servers.NewProxy(port)
		require.NoError(t, err)
		t.Cleanup(func() { _ = p.Close() })
		return p
	}
	j := &job{way: w, flow: newFlow(t, w.name), tally: newTally(), random: random, broker: cluster.Proxy, catalog: proxy(postgres.Port), store: proxy(s3.Port)}
	if w != bySink { // which connects as its worker does
		j.broker = proxy(cluster.BrokerPort)
	}
	j.lake = j.openLake(t)
	j.catalog.Watch(j.countSwaps)
	t.Cleanup(func() {
		j.killOwn()
		if j.compactor != nil {
			j.compactor.Kill()
		}
	})
	return j
}

func (j *job) table() string { return "db." + j.name }

func catalogKeys(catalog, store string) keys {
	return keys{
		"uri": strings.Replace(postgres.URI, fmt.Sprint("127.0.0.1:", postgres.Port), catalog, 1), "warehouse": "s3://" + s3.Bucket + "/warehouse",
		"s3.endpoint": "http://" + store, "s3.region": s3.Region, "s3.access-key-id": s3.AccessKey, "s3.secret-access-key": s3.SecretKey,
	}
}

func (j *job) configs() keys {
	return keys{
		"catalog":     catalogKeys(j.catalog.Address(), j.store.Address()),
		"pulsar":      keys{"brokerServiceUrl": "pulsar://" + j.broker.Address(), "webServiceUrl": cluster.WebURL},
		"commit":      keys{"interval": "1s"},
		"tables":      []keys{{"name": j.table(), "partitionBy": []string{"bucket(2, user_id)"}}},
		"httpAddress": fmt.Sprint("127.0.0.1:", firstMetricsPort),
	}
}

func writeConfig(t *testing.T, name string, file keys) string {
	text, err := json.Marshal(file)
	path := filepath.Join(dir, name+".yaml")
	require.NoError(t, errors.Join(err, os.WriteFile(path, text, 0o600)))
	return path
}

func sinkFile(topic string, configs keys) keys {
	return keys{
		"name": topic, "inputs": []string{topic}, "sourceSubscriptionName": subscription, "sourceSubscriptionPosition": "Earliest",
		"cleanupSubscription": false, "configs": configs,
	}
}

// standaloneFile is for `run` and `marks`.
func (j *job) standaloneFile(t *testing.T) string {
	return writeConfig(t, j.name+"-standalone", sinkFile(j.topic, j.configs()))
}

// unproxiedFile is for those whom no proxy is to hold.
func (j *job) unproxiedFile(t *testing.T) string {
	configs := j.configs()
	configs["catalog"] = catalogKeys(fmt.Sprint("127.0.0.1:", postgres.Port), fmt.Sprint("127.0.0.1:", s3.Port))
	configs["maintenance"] = keys{"interval": "30s", "expireSnapshots": keys{"olderThan": "1s", "retainLast": 5}}
	return writeConfig(t, j.name+"-unproxied", sinkFile(j.topic, configs))
}

func (j *job) openLake(t *testing.T) catalog.Catalog {
	file, err := config.Load(j.unproxiedFile(t), config.Standalone)
	require.NoError(t, err)
	lake, err := backend.Open(t.Context(), file.Configs.Catalog, catalog.CreateIfAbsent)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lake.Close() })
	return lake
}

func (j *job) create(t *testing.T) {
	configs := j.configs()
	file := sinkFile(j.topic, configs)
	args := []string{"--archive", "file://" + dir + "/connectors/" + filepath.Base(nar), "--sink-config-file"}
	switch j.way {
	case byRun:
		j.start(t)
		return
	case byFunction:
		file = keys{
			"name": j.name, "inputs": []string{j.topic}, "subName": subscription, "subscriptionPosition": "Earliest", "retainOrdering": true,
			"cleanupSubscription": false, "userConfig": configs,
		}
		args = []string{"--go", "file://" + dir + "/functions/" + filepath.Base(sink), "--function-config-file"}
	case bySink:
		delete(configs, "pulsar")
	}
	file["parallelism"] = j.instances
	_, err := cluster.Admin(t.Context(), append(append([]string{j.kind(), "create"}, args...), writeConfig(t, j.name, file))...)
	require.NoError(t, err)
	j.allJoined(t)
}

func (j *job) kind() string {
	if j.way == byFunction {
		return "functions"
	}
	return "sinks"
}

func (j *job) path() string { return "v3/" + j.kind() + "/public/default/" + j.name }

func (j *job) allJoined(t *testing.T) {
	t.Helper()
	j.consumers(t, func(n int) bool { return n == j.instances })
}

func (j *job) start(t *testing.T) {
	t.Helper()
	if j.way == byRun {
		j.own = make([]*servers.Process, j.instances)
		for i := range j.own {
			j.startOwn(t, i)
		}
	} else {
		require.NoError(t, cluster.Call(t.Context(), http.MethodPost, j.path()+"/start", nil, nil))
	}
	j.allJoined(t)
}

func (j *job) startOwn(t *testing.T, i int) {
	j.own[i] = background(t, j.ownLog(i), sink, "run", "--config", j.standaloneFile(t))
}

// startCompactor has files merged and snapshots expired, so that no instance can count on finding its own.
func (j *job) startCompactor(t *testing.T) {
	j.compactor = background(t, filepath.Join(dir, j.name+"-compactor.log"), compactor, "run", "--config", j.unproxiedFile(t))
}

func (j *job) ownLog(i int) string { return fmt.Sprintf("%s/%s-%d.log", dir, j.name, i) }

func background(t *testing.T, logFile, program string, args ...string) *servers.Process {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	require.NoError(t, err)
	defer log.Close()
	c := exec.Command(program, args...)
	c.Stderr = log
	p, err := servers.Start(c)
	require.NoError(t, err)
	return p
}

func logged(logFile, text string) error {
	log, err := os.ReadFile(logFile)
	if err == nil && !bytes.Contains(log, []byte(text)) {
		return fmt.Errorf("no %q in %s", text, logFile)
	}
	return err
}

// terminate fails unless a signal ends a process well, with no child left.
func terminate(t *testing.T, p *servers.Process) {
	t.Helper()
	require.NoError(t, p.Process.Signal(os.Interrupt), "%v had ended", p.Args)
	require.Zero(t, exitCode(t, p), "%v", p.Args)
	require.NoError(t, childless(p))
	p.Kill()
}

func exitCode(t *testing.T, p *servers.Process) int {
	t.Helper()
	await(t, func() error {
		select {
		case <-p.Done:
			return nil
		default:
			return fmt.Errorf("%v goes on", p.Args)
		}
	})
	return p.ProcessState.ExitCode()
}

func (j *job) killOwn() {
	for _, p := range j.own {
		if p != nil {
			p.Kill()
		}
	}
	j.own = nil
}

func (j *job) stop(t *testing.T) {
	t.Helper()
	for _, p := range j.own {
		terminate(t, p)
	}
	j.own = nil
	if j.way != byRun {
		require.NoError(t, cluster.Call(t.Context(), http.MethodPost, j.path()+"/stop", nil, nil))
	}
	j.consumers(t, func(n int) bool { return n == 0 })
}

// running lists the instances. That of a function or of `run` has no JVM.
func (j *job) running(t *testing.T) (all []servers.Instance) {
	var err error
	switch j.way {
	case byRun:
		for i, p := range j.own {
			require.True(t, alive(p.Process.Pid), "an instance has ended by itself: see %s", j.ownLog(i))
			all = append(all, servers.Instance{Engine: p.Process.Pid})
		}
	case byFunction:
		all, err = cluster.Functions(j.name)
	default:
		all, err = cluster.Instances(j.name)
	}
	require.NoError(t, err)
	return all
}

func processes(instances ...servers.Instance) (pids []int) {
	for _, i := range instances {
		pids = append(pids, i.Engine)
		if i.JVM != 0 {
			pids = append(pids, i.JVM)
		}
	}
	return pids
}

// linksOf lists the connections that some instances have through a proxy.
func linksOf(p *servers.Proxy, instances ...servers.Instance) (links []*servers.Link) {
	theirs := sockets(processes(instances...)...)
	for _, l := range p.Links() {
		if _, ok := theirs[l.Port]; ok {
			links = append(links, l)
		}
	}
	return links
}
