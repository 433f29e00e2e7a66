package mysql

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/testdb"
	"tailrace/publish"
)

// rig is a capture whose log is read back as text.
type rig struct {
	*testing.T
	db      *testdb.Database
	url     atomic.Pointer[string]
	log     *publish.Log
	reader  *publish.Reader
	capture *capture.Capture
	stop    func()
}

func eachFlavor(t *testing.T, test func(*testing.T, testdb.Flavor)) {
	for _, flavor := range testdb.MySQLFlavors() {
		t.Run(string(flavor), func(t *testing.T) { test(t, flavor) })
	}
}

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

// optionsFor wants the tables whose names do not start with "skipped".
func optionsFor(url func() string) capture.Options {
	return capture.Options{
		URL:         func() (string, error) { return url(), nil },
		Wants:       func(_, table string) bool { return !strings.HasPrefix(table, "skipped") },
		Connections: 2, Logger: slog.New(slog.DiscardHandler),
	}
}

// newRig runs the set-up and then starts to capture.
func newRig(t *testing.T, db *testdb.Database, setup string) *rig {
	r := &rig{T: t, log: must(publish.Open(t.TempDir())), stop: func() {}}
	r.use(db)
	r.run(setup)
	r.reader = must(r.log.Read(0))
	r.capture = capture.New(New(optionsFor(func() string { return *r.url.Load() })), r.log)
	t.Cleanup(func() { r.stop(); r.reader.Close(); _ = r.log.Close() })
	r.start()
	r.records()
	return r
}

func (r *rig) use(db *testdb.Database) { r.db = db; r.url.Store(new(db.URL())) }

func (r *rig) run(script string) { r.Helper(); r.db.Run(r.T, script) }

func (r *rig) start() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := r.capture.Run(ctx); ctx.Err() == nil {
			r.Errorf("the stream ended: %v", err)
		}
	}()
	r.stop = func() { cancel(); <-done }
}

// whileStopped runs a script so that the server's catalog is ahead of the events.
func (r *rig) whileStopped(script string) {
	r.Helper()
	r.stop()
	r.run(script)
	r.start()
}

// each catches up and passes on the new records.
func (r *rig) each(visit func(*change.Record, *change.Table)) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 30*time.Second)
	defer cancel()
	if _, err := r.capture.CatchUp(ctx); err != nil {
		r.Fatalf("catch up: %v", err)
	}
	for record := new(change.Record); ; {
		earlier := r.reader.Catalog()
		if !must(r.reader.Next(record)) {
			return
		}
		table, before := r.reader.Catalog().Tables[record.Table], earlier.Tables[record.Table]
		if table == nil {
			table = before
		}
		if record.Kind != change.Schema || before == nil || !before.SameShape(table) {
			visit(record, table)
		}
	}
}

func (r *rig) records() (lines []string) {
	r.Helper()
	verbs := map[change.RecordKind]string{
		change.Insert: "insert", change.Update: "update", change.Delete: "delete", change.Cascade: "cascade",
		change.Truncate: "truncate", change.Drop: "drop", change.Stale: "stale", change.Schema: "define",
	}
	r.each(func(record *change.Record, table *change.Table) {
		if table == nil {
			return
		}
		line := verbs[record.Kind] + " " + table.Name
		switch record.Kind {
		case change.Schema:
			line += fmt.Sprintf("#%d ", table.ID) + dialect.Join(table.Columns, " ", func(_ int, c change.Column) string {
				return fmt.Sprintf("%d:%s", c.ID, c.Name) + rowText([]change.Column{c}, c.Fill)
			})
		case change.Prune:
			rows := record.Pruning()
			cells := append([]change.Cell{rows.From, rows.Below}, rows.Values...)
			line = "prune " + table.Name + rowText(slices.Repeat(table.Columns[table.Position(rows.Column):][:1], len(cells)),
				append(change.BeginRow(nil, len(cells)), slices.Concat(cells...)...))
		case change.Stale:
			r.Logf("%s: %s", line, record.Text())
		default:
			line += rowText(table.Columns, record.Old) + rowText(table.Columns, record.New)
		}
		lines = append(lines, line)
	})
	return lines
}

func rowText(columns []change.Column, row change.Row) string {
	if len(row) == 0 {
		return ""
	}
	return "(" + dialect.Join(row.Cells(nil), ",", func(i int, cell change.Cell) string {
		switch {
		case cell.IsNull():
			return "NULL"
		case cell.IsAbsent():
			return "?"
		default:
			return string(change.AppendText(nil, columns[i].Type.Kind, cell.Value()))
		}
	}) + ")"
}

// expect compares the new records, of which a Stale may be repeated.
func (r *rig) expect(want ...string) {
	r.Helper()
	var got []string
	for _, line := range r.records() {
		if !strings.HasPrefix(line, "stale") || !slices.Contains(got, line) {
			got = append(got, line)
		}
	}
	if !slices.Equal(got, want) {
		r.Errorf("the log has\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func (r *rig) table(name string) *change.Table {
	tables := r.log.Head().Catalog.Sorted()
	return tables[slices.IndexFunc(tables, func(t *change.Table) bool { return t.Name == name })]
}

func (r *rig) read(snapshot capture.Snapshot, name string) (rows []change.Row, parts int) {
	r.Helper()
	for _, part := range must(snapshot.Split(r.Context(), r.table(name))) {
		parts++
		if err := part.Read(r.Context(), func(chunk change.Rows) error {
			rows = slices.AppendSeq(rows, slices.Clone(chunk).All())
			return nil
		}); err != nil {
			r.Fatal(err)
		}
	}
	return rows, parts
}

// useReader has later connections made by a user with the least rights.
func (r *rig) useReader() (user string) {
	user = "r_" + r.db.Name
	r.run(strings.ReplaceAll("create user ? identified by 'p'; grant select on * to ?; grant replication client, replication slave on *.* to ?", "?", user))
	r.url.Store(new(r.db.As(user, "p").URL()))
	return user
}
