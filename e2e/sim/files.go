package sim

import (
	"fmt"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/internal/parquet"
	"pulsar-iceberg/internal/store"
)

// memory is the store.
type memory struct {
	store.Overlay
	removals atomic.Int64
}

func (m *memory) Remove(location string) error {
	m.removals.Add(1)
	return m.Overlay.Remove(location)
}

func (l *lake) has(f *file) bool {
	_, err := l.store.Open(f.name)
	return err == nil
}

// newFile is a rewrite's output. Only the model reads it, so it is stored empty.
func (w *world) newFile(rows []row) []*file {
	if len(rows) == 0 {
		return nil
	}
	f := &file{name: fmt.Sprint("memory:///rewritten-", w.next()), rows: rows}
	_ = w.lake.store.Upload(f.name, store.Section(nil)) // a store in memory does not fail
	return []*file{f}
}

// listedFiles reads the files that a snapshot's manifests add: its rows, and then its deletes.
func (w *world) listedFiles(t *lakeTable, s *table.Snapshot) []*file {
	var data, deletes []*file
	for _, m := range must(s.Manifests(w.lake.store)) {
		for e, err := range m.Entries(w.lake.store, true) {
			listed := must(e, err).DataFile()
			if listed.ContentType() == iceberg.EntryContentEqDeletes {
				deletes = append(deletes, w.readFile(t, listed.FilePath(), true))
			} else {
				data = append(data, w.readFile(t, listed.FilePath(), false))
			}
		}
	}
	return append(data, deletes...)
}

// readFile reads each file once. One that is gone has no rows, and fails the check of files.
func (w *world) readFile(t *lakeTable, path string, deletes bool) *file {
	if w.lake.files[path] != nil {
		return w.lake.files[path]
	}
	f := &file{name: path, deletes: deletes}
	w.lake.files[path] = f
	if !w.lake.has(f) {
		return f
	}
	switch {
	case deletes:
		for _, values := range w.readColumns(t, path, "k") {
			f.rows = append(f.rows, row{key: int(parquet.Int(values[0]))})
		}
	case t == w.lake.rejects:
		for _, values := range w.readColumns(t, path, "topic", "message_id", "publish_time", "target_table") {
			at := place{string(values[0]), marks.Stamp{Position: position(string(values[1])), PublishTime: parquet.Int(values[2]) / 1000}}
			f.rows = append(f.rows, w.rejectOf(at, string(values[3]))...)
		}
	default:
		for _, values := range w.readColumns(t, path, "id") {
			f.rows = append(f.rows, w.rowOf(t, int(parquet.Int(values[0])))...)
		}
	}
	return f
}

// readColumns returns some values of each row of a Parquet file. A null is empty.
func (w *world) readColumns(t *lakeTable, path string, names ...string) (all [][][]byte) {
	schema := t.now.CurrentSchema()
	var ids []int
	for _, name := range names {
		column, _ := schema.FindFieldByName(name)
		ids = append(ids, column.ID)
	}
	layout := must(parquet.Select(schema, ids...))
	in := must(parquet.Open(must(w.lake.store.Open(path)), nil))
	reader := must(in.Reader(layout, nil))
	defer reader.Close()
	rows := layout.NewRows()
	for rows.Len() < int(in.Rows()) {
		must(reader.Read(rows, int(in.Rows())))
	}
	var at parquet.Cursor
	at.Start(rows)
	for range rows.Len() {
		values := make([][]byte, len(ids))
		for n, id := range ids {
			values[n], _ = at.Value(layout.Leaf(id))
		}
		all = append(all, values)
		at.Move(1, nil)
	}
	return all
}

func position(text string) (p marks.Position) {
	err := p.UnmarshalText([]byte(text))
	return must(p, err)
}
