package broker

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/lake"
	"pulsar-iceberg/e2e/servers"
)

// instances lists those that run now.
func (j *job) instances() (running []servers.Instance) {
	var err error
	switch j.way {
	case byRun:
		for _, call := range j.runs {
			select {
			case <-call.Done:
			default:
				running = append(running, servers.Instance{Engine: call.Process.Process.Pid})
			}
		}
	case byFunction:
		running, err = cluster.Functions(j.name)
	default:
		running, err = cluster.Instances(j.name)
	}
	require.NoError(j.t, err)
	return running
}

// only waits until just one instance runs.
func (j *job) only() (found servers.Instance) {
	j.t.Helper()
	lake.AwaitEqual(j.t, 1, func() int {
		running := j.instances()
		if len(running) > 0 {
			found = running[0]
		}
		return len(running)
	})
	return found
}

func (j *job) signal(process int, signal syscall.Signal) {
	j.t.Helper()
	require.NoError(j.t, syscall.Kill(process, signal))
}

// crash kills the only instance, and starts another.
func (j *job) crash() {
	j.t.Helper()
	j.signal(j.only().Engine, syscall.SIGKILL)
	if j.way == byRun {
		<-j.runs[len(j.runs)-1].Done
		j.run()
	} else {
		j.call(http.MethodPost, j.path()+"/restart", nil)
	}
}

// peakBytes sums the most that each of an instance's processes has had resident.
func (j *job) peakBytes(i servers.Instance) (sum int) {
	j.t.Helper()
	for _, process := range []int{i.JVM, i.Engine} {
		if process == 0 {
			continue
		}
		status, err := os.ReadFile(fmt.Sprint("/proc/", process, "/status"))
		if os.IsNotExist(err) && runtime.GOOS != "linux" {
			j.t.Skip("only Linux tells a running process's peak")
		}
		require.NoError(j.t, err)
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		var kilobytes int
		_, err = fmt.Sscan(peak, &kilobytes)
		require.NoError(j.t, err)
		sum += kilobytes << 10
	}
	j.t.Logf("the peak is %d MiB", sum>>20)
	return sum
}
