// Package broker holds the built sink to what a real Pulsar does, with its default timings, in each way of starting.
package broker

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"

	"pulsar-iceberg/e2e/servers"
)

var (
	cluster *servers.Pulsar
	client  pulsar.Client
	binary  = servers.Path("bin/pulsar-iceberg-sink")
	nar     = servers.Path("dist/pulsar-iceberg.nar")
)

var full = flag.Bool("full", false, "run the heavy cases at their whole size, and 100 hand-overs in each way")

// sized returns a count for every run, or for one with -full.
func sized(usual, whole int) int {
	if *full {
		return whole
	}
	return usual
}

func TestMain(m *testing.M) {
	if err := withPulsar(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withPulsar(m *testing.M) (err error) {
	dir := servers.Path("build/broker")
	if err := servers.PrepareIsolated(dir); err != nil {
		return err
	}
	// The JVMs here live too briefly to gain from their best compiler.
	if err := os.Setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1"); err != nil {
		return err
	}
	if err := servers.Install(dir, binary, nar); err != nil {
		return fmt.Errorf("run `make build` first: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	cluster, err = servers.StartPulsarWith(ctx, servers.PulsarOptions{Dir: dir, Settings: []string{"transactionCoordinatorEnabled=true"}})
	if err != nil {
		return err
	}
	for _, large := range []string{"data", "download", "nar", "functions", "connectors"} {
		defer os.RemoveAll(filepath.Join(dir, large))
	}
	defer cluster.Kill()
	// The transaction coordinator's topic is made after the broker is ready.
	err = servers.Until(ctx, func() (err error) {
		client, err = pulsar.NewClient(pulsar.ClientOptions{URL: cluster.BrokerURL, Logger: pulsarlog.DefaultNopLogger(), EnableTransaction: true})
		return err
	})
	if err != nil {
		return err
	}
	defer client.Close()
	if m.Run() != 0 {
		return errors.New("the logs are in " + dir)
	}
	return nil
}
