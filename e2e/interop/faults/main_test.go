// Package faults breaks the built sink's processes, connections, servers and disk while it lands messages, and has other engines count the rows.
//
// It finds which process holds a connection in /proc, and so needs Linux.
package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/servers"
)

var (
	seed  = flag.Uint64("seed", 0, "chooses the faults and their order (default: a random one)")
	kills = flag.Int("kills", 200, "how many kills and freezes to share among the ways to start")
	only  = flag.String("ways", "run,function,sink", "the ways to start")
)

var (
	dir = servers.Path("build/interop/faults")
	// scratch is the temporary folder of every sink and compactor.
	scratch   = filepath.Join(dir, "tmp")
	sink      = servers.Path("bin/pulsar-iceberg-sink")
	compactor = servers.Path("bin/pulsar-iceberg-compactor")
	nar       = servers.Path("dist/pulsar-iceberg.nar")

	cluster  *servers.Pulsar
	postgres *servers.Postgres
	s3       *servers.S3
)

func TestMain(m *testing.M) {
	if runtime.GOOS != "linux" {
		fmt.Println("The tests of real faults are skipped: they need Linux's /proc.")
		return
	}
	if err := withServers(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withServers(m *testing.M) (err error) {
	for _, fetch := range []func() (string, error){servers.FetchS3, servers.FetchPostgres, servers.FetchLakeSpark} {
		if _, err := fetch(); err != nil {
			return err
		}
	}
	if err := servers.PrepareIsolated(dir); err != nil {
		return err
	}
	for _, large := range []string{"data", "download", "nar", "functions", "connectors", "s3/objects"} {
		defer os.RemoveAll(filepath.Join(dir, large))
	}
	if err := servers.Install(dir, sink, nar); err != nil {
		return fmt.Errorf("run `make build` first: %w", err)
	}
	ctx := context.Background()
	if s3, err = servers.StartS3(ctx, dir+"/s3"); err != nil {
		return err
	}
	defer func() { s3.Kill() }() // a restart changes its process
	if postgres, err = servers.StartPostgres(ctx, dir+"/postgres"); err != nil {
		return err
	}
	defer postgres.Kill()
	err = errors.Join(os.Mkdir(scratch, 0o777), os.Setenv("TMPDIR", scratch), os.Setenv("AWS_EC2_METADATA_DISABLED", "true"),
		// The JVMs here live too briefly to gain from their best compiler, and a killed one would leave its file of counters.
		os.Setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"))
	if err != nil {
		return err
	}
	cluster, err = servers.StartPulsarWith(ctx, servers.PulsarOptions{Dir: dir, Proxied: true, Settings: []string{
		"brokerDeduplicationEnabled=true", // or what a producer sends again after a crash would be two messages
	}})
	if err != nil {
		return err
	}
	defer func() { cluster.Kill() }()
	if m.Run() != 0 {
		return errors.New("the logs are in " + dir)
	}
	return nil
}

// patience only ends a test that hangs. On a busy machine a JVM can take minutes to start.
const patience = 10 * time.Minute

// await waits for try to return nil. It asks seldom, since all that it asks shares the cores with the sinks.
func await(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			require.NoError(t, err)
		}
		time.Sleep(pause)
	}
}
