package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pulsar-iceberg/e2e/events"
	"pulsar-iceberg/e2e/servers"
)

func sparkCatalog() map[string]string {
	return map[string]string{
		"type": "jdbc", "uri": fmt.Sprintf("jdbc:postgresql://127.0.0.1:%d/%s", postgres.Port, servers.PostgresDatabase),
		"jdbc.user": servers.PostgresUser, "jdbc.password": servers.PostgresPassword, "warehouse": "s3://" + s3.Bucket + "/warehouse",
		"io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "s3.path-style-access": "true", "s3.endpoint": s3.Endpoint,
		"client.region": s3.Region, "s3.access-key-id": s3.AccessKey, "s3.secret-access-key": s3.SecretKey,
	}
}

// warmUp has Spark load its classes while nothing waits for it.
func warmUp(spark *servers.Spark) {
	for _, statement := range []string{"CREATE TABLE db.warm AS SELECT 1 n", "SELECT count(DISTINCT n), sum(n) FROM db.warm"} {
		_, _ = spark.SQL(dir+"/spark", statement)
	}
}

// sql tries again when Spark has lost a race for a commit.
func sql[Row any](t *testing.T, spark *servers.Spark, format string, args ...any) (rows []Row) {
	t.Helper()
	var result servers.SparkResult
	await(t, func() (err error) {
		result, err = spark.SQLIn(sparkCatalog(), fmt.Sprintf(format, args...))
		if err != nil && !strings.Contains(err.Error(), "CommitFailedException") {
			require.NoError(t, err)
		}
		return err
	})
	rows = make([]Row, len(result.Rows))
	for i, row := range result.Rows {
		require.NoError(t, json.Unmarshal(row, &rows[i]))
	}
	return rows
}

// census compares some rows with the events that were sent.
type census struct{ Rows, Lost, Repeated, Users int64 }

// holdsEachOnce has Spark read some rows, which must be all the events that were sent.
func (j *job) holdsEachOnce(t *testing.T, spark *servers.Spark, rows string) {
	t.Helper()
	want := census{Rows: j.sent.Load()}
	for seq := range want.Rows {
		want.Users += events.New(seq, firstEvent).User
	}
	j.found = &sql[census](t, spark, `SELECT count(*) rows, %[1]d - count(DISTINCT IF(seq >= 0 AND seq < %[1]d, seq, NULL)) lost,
		count(*) - count(DISTINCT seq) repeated, coalesce(sum(user_id), 0) users FROM %[2]s`, want.Rows, rows)[0]
	note("%s: of %d events, Spark finds %d rows, %d lost and %d repeated", j.name, want.Rows, j.found.Rows, j.found.Lost, j.found.Repeated)
	require.Equal(t, want, *j.found)
}

// amidCommits holds each commit of the instances until do returns. So Spark can win, and they arrive at a table that it has changed.
func (j *job) amidCommits(t *testing.T, k kind, do func()) {
	defer j.catch(t, fault{kind: k, at: swapSent}).release()
	note("%s: %s by Spark", j.name, k)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		for {
			_, release, err := j.catalog.Catch(ctx, swapSent.match)
			if err != nil {
				return
			}
			context.AfterFunc(ctx, release)
		}
	}()
	do()
}

// rollBack takes commits from under running instances, each of which must stop. `marks rewind` then brings the rows back.
func (j *job) rollBack(t *testing.T, spark *servers.Spark) {
	last := sql[struct{ ID int64 }](t, spark, "SELECT snapshot_id id FROM %s.refs WHERE name = 'main'", j.table())
	j.flowOn(t)
	j.amidCommits(t, rollback, func() { sql[any](t, spark, "CALL system.rollback_to_snapshot('%s', %d)", j.table(), last[0].ID) })

	const complaint = "was rolled back or replaced"
	for i, p := range j.own {
		require.Equal(t, 1, exitCode(t, p))
		require.NoError(t, logged(j.ownLog(i), complaint))
	}
	j.killOwn()
	if j.way != byRun {
		await(t, func() error {
			var status any
			err := cluster.Call(t.Context(), http.MethodGet, j.path()+"/status", nil, &status)
			if err == nil && !strings.Contains(fmt.Sprint(status), complaint) {
				return fmt.Errorf("no %q in %v", complaint, status)
			}
			return err
		})
	}
	j.stop(t)
	j.marks(t, "rewind")
	j.start(t)
	j.drain(t)
	j.holdsEachOnce(t, spark, j.table())
}

// truncate empties the table under running instances, which go on. `marks forget` and a cursor reset then load it all again.
func (j *job) truncate(t *testing.T, spark *servers.Spark) {
	j.flowOn(t)
	j.amidCommits(t, truncate, func() { sql[any](t, spark, "TRUNCATE TABLE %s", j.table()) })
	j.flowOn(t)
	j.resetCursor(t) // which must bring back no row
	j.flowOn(t)
	j.drain(t)
	emptied := sql[struct{ ID int64 }](t, spark, "SELECT parent_id id FROM %s.snapshots WHERE operation = 'delete'", j.table())
	require.Len(t, emptied, 1)
	j.holdsEachOnce(t, spark, fmt.Sprintf("(SELECT * FROM %s VERSION AS OF %d UNION ALL SELECT * FROM %[1]s)", j.table(), emptied[0].ID))

	j.stop(t)
	sql[any](t, spark, "TRUNCATE TABLE %s", j.table())
	j.marks(t, "forget")
	j.resetCursor(t)
	j.start(t)
	j.drain(t)
	j.holdsEachOnce(t, spark, j.table())
}

func (j *job) resetCursor(t *testing.T) {
	await(t, func() error {
		return cluster.Call(t.Context(), http.MethodPost, servers.TopicPath(j.topic)+"/subscription/"+subscription+"/resetcursor/0", nil, nil)
	})
}

// marks fails unless the command moves a mark.
func (j *job) marks(t *testing.T, verb string) {
	c := exec.CommandContext(t.Context(), sink, "marks", verb, j.table(), "--json", "--config", j.standaloneFile(t))
	c.Stderr = t.Output()
	out, err := c.Output()
	require.NoError(t, err)
	var result struct{ Moves []any }
	require.NoError(t, json.Unmarshal(out, &result))
	require.NotEmpty(t, result.Moves)
}
