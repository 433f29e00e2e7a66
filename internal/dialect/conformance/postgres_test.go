package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

func TestPostgresRemovesCopiesFromALargeTableByIndex(t *testing.T) {
	eachOfFamily(t, "postgres", func(f *fixture) {
		table := f.define("entries", "n int32", "amount decimal", "note text")
		var filler change.Rows
		for n := range 3000 {
			filler = append(filler, f.parse(table.Columns, fmt.Sprintf("%d|0|%s", n, strings.Repeat("x", 400)))...)
		}
		f.load(table, slices.Concat(filler, f.parse(table.Columns, "NULL|1.0|a", "NULL|1.0|a", "NULL|1.00|a", "NULL|1.0|NULL")))
		remove := func(line string) {
			f.transaction(func() {
				removed, err := f.session.RemoveCopies(f.ctx, table, appendRow(nil, append(change.Row(f.parse(table.Columns, line)).Cells(nil), number(1))...))
				if f.must(err); removed != 1 {
					f.Fatalf("removed %d copies of %s", removed, line)
				}
			})
		}
		remove("NULL|1.0|a")
		f.transaction(func() {
			const scans = "SELECT pg_stat_get_xact_tuples_returned('entries'::regclass)"
			before := f.query(scans)
			_, err := f.session.RemoveCopies(f.ctx, table, appendRow(nil, change.Null, change.Null, change.Null, number(1)))
			if f.must(err); f.query(scans) != before {
				f.Error("a removal read the table whole")
			}
		})
		remove("NULL|1.0|NULL")
		f.expect(table, slices.Concat(filler, f.parse(table.Columns, "NULL|1.0|a", "NULL|1.00|a")))

		// json has no hash function.
		f.exec("DELETE FROM entries")
		to := f.define("entries", "n int32", "amount decimal", "note json")
		f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: to, Emptied: true, Retype: to.Columns[2:]}))
		f.must(f.session.Append(f.ctx, to, f.parse(to.Columns, "1|1|{}").Reader()))
	})
}

func TestPostgresTellsWhichQueuedStatementFailed(t *testing.T) {
	eachOfFamily(t, "postgres", func(f *fixture) {
		table := f.define("counts", "n int32 key")
		f.load(table, nil)
		// Each second statement fails: when it runs, and when it is prepared.
		for _, second := range []string{"counts", "absent"} {
			f.must(f.session.Begin(f.ctx))
			errSecond := errors.New("the second")
			for i, name := range []string{"counts", second, "counts AS third"} {
				insert := func(relation string) string { return "INSERT INTO " + name + " SELECT * FROM " + relation }
				f.must(f.session.(dialect.Queuer).QueueStaged(f.ctx, table.Columns, f.parse(table.Columns, "1"), insert, func(matched int64, err error) error {
					if i == 1 && fault.IsTable(err) {
						return errSecond
					} else if i != 0 || matched != 1 {
						f.Errorf("statement %d matched %d rows: %v", i, matched, err)
					}
					return err
				}))
			}
			if err := f.session.Commit(f.ctx); !errors.Is(err, errSecond) {
				f.Fatalf("the commit gave %v", err)
			}
			f.session.Release()
			f.session = f.acquire()
		}
		f.staged(table.Columns, f.parse(table.Columns, "2"), 1, func(relation string) string { return "INSERT INTO counts AS third SELECT * FROM " + relation })
		f.expect(table, f.parse(table.Columns, "2"))
	})
}

func TestPostgresNeverCommitsAStatementWhoseOutcomeWasRefused(t *testing.T) {
	eachOfFamily(t, "postgres", func(f *fixture) {
		table, errCount := f.define("counts", "n int32 key"), errors.New("the count is wrong")
		f.load(table, nil)
		insert := func(relation string) string { return "INSERT INTO counts SELECT * FROM " + relation }
		f.must(f.session.Begin(f.ctx))
		f.must(f.session.(dialect.Queuer).QueueStaged(f.ctx, table.Columns, f.parse(table.Columns, "1"), insert, func(int64, error) error { return errCount }))
		if _, err := f.session.Describe(f.ctx, table.Name); !errors.Is(err, errCount) {
			f.Fatalf("the next call gave %v", err)
		} else if err := f.session.Commit(f.ctx); !errors.Is(err, errCount) {
			f.Fatalf("the commit gave %v", err)
		}
		f.reopen()
		f.transaction(func() { f.staged(table.Columns, f.parse(table.Columns, "2"), 1, insert) })
		f.expect(table, f.parse(table.Columns, "2"))
	})
}

func TestPostgresGivesOneOutcomeForAStatementSentInPieces(t *testing.T) {
	eachOfFamily(t, "postgres", func(f *fixture) {
		const count = 300
		table := f.define("pages", "n int32 key", "body text")
		f.load(table, nil)
		var rows change.Rows
		for n := range count {
			rows = append(rows, f.parse(table.Columns, fmt.Sprintf("%d|%s", n, strings.Repeat("x", 10_000)))...)
		}
		insert := func() (outcomes []int64, err error) {
			f.must(f.session.Begin(f.ctx))
			f.must(f.session.(dialect.Queuer).QueueStaged(f.ctx, table.Columns, rows, func(relation string) string {
				return "INSERT INTO pages SELECT * FROM " + relation
			}, func(matched int64, err error) error {
				outcomes = append(outcomes, matched)
				return err
			}))
			err = f.session.Commit(f.ctx)
			f.session.Release()
			f.session = f.acquire()
			return outcomes, err
		}

		f.exec("INSERT INTO pages VALUES (150, 'in the way of a middle piece')")
		if outcomes, err := insert(); !fault.IsTable(err) || len(outcomes) != 1 || outcomes[0] == 0 {
			f.Fatalf("got the outcomes %v and %v", outcomes, err)
		}
		if left := f.exec("DELETE FROM pages"); left != 1 {
			f.Fatalf("%d rows stayed after the failure", left)
		}
		if outcomes, err := insert(); err != nil || !slices.Equal(outcomes, []int64{count}) {
			f.Fatalf("got the outcomes %v and %v", outcomes, err)
		}
		f.expect(table, rows)
	})
}
