package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

func TestAppliersStatementsCountMatchedRows(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("orders", "id int32 key", "note text")
		f.load(table, f.parse(table.Columns, "1|a", "2|b", "3|c", "4|d"))
		flagged := f.define("", "id int32 key", "note text", "sent int16").Columns
		moves := f.define("", "id int32 key", "moved int32 key").Columns
		for range 2 {
			f.transaction(func() {
				f.staged(flagged, f.parse(flagged, "1|a|1", "2|NULL|0", "3|NULL|1", "9|x|1"), 3, func(relation string) string {
					return f.UpdateJoined("orders", relation, "t.id = s.id", []dialect.Assignment{{Column: "note", Value: "CASE WHEN s.sent = 1 THEN s.note ELSE t.note END"}})
				})
				f.exec(f.DropTemporary("_tailrace_moved"))
				f.staged(moves, f.parse(moves, "4|4"), 1, func(relation string) string {
					return f.CreateTemporary("_tailrace_moved", "s.moved AS id, t.note", "orders AS t JOIN "+relation+" ON t.id = s.id")
				})
				moved := f.Temporary("_tailrace_moved")
				if f.exec(f.DeleteJoined("orders", moved+" AS s", "t.id = s.id")) != 1 || f.exec("INSERT INTO orders SELECT * FROM "+moved) != 1 {
					f.Fatal("the moved row was not counted")
				}
				f.exec(f.DropTemporary("_tailrace_moved"))
			})
		}
		f.expect(table, f.parse(table.Columns, "1|a", "2|b", "3|NULL", "4|d"))
		if got := f.query("SELECT id, note FROM orders WHERE id < 4 ORDER BY id DESC"); got != "[[3 ] [2 b] [1 a]]" {
			f.Fatalf("Query gave %s", got)
		}
		if removed := f.exec("DELETE FROM orders"); removed != 4 {
			f.Fatalf("DELETE counted %d rows", removed)
		}
	})
}

func TestReleaseRollsBack(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("orders", "id int64 key")
		f.load(table, f.parse(table.Columns, "0"))
		var many change.Rows
		for id := range 5000 {
			many = appendRow(many, number(id+1))
		}
		remove := func(relation string) string { return f.DeleteJoined("orders", relation, "t.id = s.id") }
		for range 2 {
			f.must(f.session.Begin(f.ctx))
			f.must(f.session.Append(f.ctx, table, many.Reader()))
			f.staged(table.Columns, many, 5000, remove)
			f.staged(table.Columns, f.parse(table.Columns, "0"), 1, remove)
			f.exec(f.CreateTemporary("_tailrace_left", "*", "orders"))
			f.session.Release()
			f.session = f.acquire()
			f.expect(table, f.parse(table.Columns, "0"))
		}
	})
}

func TestFailedTransactionCannotCommit(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("people", "name text key")
		f.load(table, nil)
		f.exec("CREATE TABLE guarded (name varchar(10) PRIMARY KEY)")
		guarded := f.define("guarded", "name text key")
		broken := errors.New("the source went away")
		for _, failure := range []struct {
			table *dialect.Table
			rows  change.RowReader
			is    func(error) bool
		}{
			{guarded, f.parse(table.Columns, "secret", "secret").Reader(), fault.IsTable},
			{guarded, slices.Repeat(f.parse(table.Columns, "secret"), 50000).Reader(), fault.IsTable},
			{f.define("missing", "name text"), f.parse(table.Columns, "secret").Reader(), fault.IsTable},
			{table, func(func(change.Rows) error) error { return broken }, func(err error) bool { return errors.Is(err, broken) }},
		} {
			f.must(f.session.Begin(f.ctx))
			f.must(f.session.Append(f.ctx, table, f.parse(table.Columns, "first").Reader()))
			if err := f.session.Append(f.ctx, failure.table, failure.rows); !failure.is(err) || strings.Contains(err.Error(), "secret") {
				f.Fatalf("Append to %s gave %v", failure.table.Name, err)
			}
			if f.session.Commit(f.ctx) == nil {
				f.Fatalf("Commit passed after Append to %s failed", failure.table.Name)
			}
			f.reopen()
			f.expect(table, nil)
		}
	})
}

func TestCancelledWorkEndsAndLeavesTheTargetUsable(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("endless", "n int64")
		f.load(table, nil)
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		rows := slices.Repeat(appendRow(nil, number(1)), 5000)
		f.must(f.session.Begin(ctx))
		err := f.session.Append(ctx, table, func(emit func(change.Rows) error) (err error) {
			for ; err == nil; cancel() {
				err = emit(rows)
			}
			return err
		})
		if !errors.Is(err, context.Canceled) {
			f.Fatalf("Append gave %v", err)
		}
		f.reopen()
		f.expect(table, nil)
	})
}

func TestSnapshotStaysAtItsMoment(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("orders", "id int32 key")
		before, later := f.parse(table.Columns, "1", "2"), f.parse(table.Columns, "3")
		f.load(table, before)
		snapshot := f.snapshot()
		defer snapshot.Close()
		f.transaction(func() {
			f.exec("DELETE FROM orders")
			f.must(f.session.Append(f.ctx, table, later.Reader()))
		})
		f.compare(table, f.read(snapshot, table), before)
		f.expect(table, later)
	})
}

func TestSessionsLoadOneTableAtOnce(t *testing.T) {
	eachTarget(t, func(f *fixture) {
		table := f.define("shadow", "id int64 key", "body text")
		f.must(f.session.Create(f.ctx, table))
		var all change.Rows
		var group errgroup.Group
		for part := range 4 {
			var rows change.Rows
			for id := range 5000 {
				rows = appendRow(rows, number(part*5000+id), change.AppendCell(nil, fmt.Sprintf("%040d", id)))
			}
			all = append(all, rows...)
			group.Go(func() error {
				session, err := f.Acquire(f.ctx)
				if err != nil {
					return err
				}
				defer session.Release()
				return session.Append(f.ctx, table, rows.Reader())
			})
		}
		f.must(group.Wait())
		f.must(f.session.Index(f.ctx, table))
		f.expect(table, all)
	})
}
