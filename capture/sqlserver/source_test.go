package sqlserver_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tailrace/capture"
	"tailrace/capture/sourcetest"
	"tailrace/capture/sqlserver"
	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/internal/tdstest/sourcemodel"
	"tailrace/publish"
)

type constructor = func(capture.Options) capture.Source

const shop = `create table item (id int primary key, name nvarchar(20), qty int); create table other (id int primary key);
insert into item values (1, 'a', 1), (2, 'b', 2), (3, 'c', 3); insert into other values (1);`

// lab is a source and the model that it reads.
type lab struct {
	*sourcetest.Harness
	t     *testing.T
	model *sourcemodel.Database
}

func newLab(t *testing.T, create constructor, setup string) lab {
	t.Parallel()
	model := sourcemodel.Start(t)
	l := lab{sourcetest.NewHarness(t, create, sourcetest.Database{URL: model.URL(), Script: model.Script}), t, model}
	l.Run(setup)
	return l
}

func settledLab(t *testing.T, create constructor, setup string) lab {
	l := newLab(t, create, setup)
	l.Start()
	l.Settle()
	return l
}

func bothWays(t *testing.T, test func(*testing.T, constructor)) {
	t.Parallel()
	t.Run("cdc", func(t *testing.T) { test(t, sqlserver.New) })
	t.Run("tracking", func(t *testing.T) { test(t, sqlserver.NewTracking) })
}

// expectReloads settles, and requires exactly these reloads, each given by the start of its "table: reason".
func (l lab) expectReloads(want ...string) {
	l.t.Helper()
	l.Settle()
	got := l.Reloads()
	if slices.Sort(got); !slices.EqualFunc(got, want, strings.HasPrefix) {
		l.t.Fatalf("the reloads were %q, want %q", got, want)
	}
}

// captureUntilError captures into a new log.
func (l lab) captureUntilError() error {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	defer cancel()
	log, err := publish.Open(l.t.TempDir())
	if err != nil {
		l.t.Fatal(err)
	}
	defer log.Close()
	return capture.New(l.Source(), log).Run(ctx)
}

// expectRefusal requires that capture stops with an error that names its fix.
func (l lab) expectRefusal(part string) {
	l.t.Helper()
	if err := l.captureUntilError(); !fault.IsSetting(err) || !strings.Contains(err.Error(), part) {
		l.t.Fatalf("capture ended with %v", err)
	}
}

// transactions runs a script, and returns the row changes that it put in the log, a line for each transaction.
func (l lab) transactions(script string) (lines []string) {
	l.t.Helper()
	l.CatchUp()
	from := l.Capture().Log.Head().Offset
	l.Run(script)
	l.CatchUp()
	reader, err := l.Capture().Log.Read(from)
	if err != nil {
		l.t.Fatal(err)
	}
	defer reader.Close()
	var changes []string
	for {
		var record change.Record
		if more, err := reader.Next(&record); err != nil {
			l.t.Fatal(err)
		} else if !more {
			return lines
		}
		if table := reader.Catalog().Tables[record.Table]; record.Kind <= change.Delete {
			changes = append(changes, fmt.Sprintf("%s %s>%s", table.Name, rowText(table, record.Old), rowText(table, record.New)))
		} else if record.Kind == change.Commit && len(changes) > 0 {
			if age := time.Since(record.Time()).Abs(); age > time.Hour {
				l.t.Errorf("a commit's time is %s off", age)
			}
			lines, changes = append(lines, strings.Join(changes, ", ")), nil
		}
	}
}

func (l lab) expectTransactions(script string, want ...string) {
	l.t.Helper()
	if got := l.transactions(script); !slices.Equal(got, want) {
		l.t.Fatalf("the log has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// rowText has ? for an absent cell, and nothing for NULL.
func rowText(table *change.Table, row change.Row) string {
	if len(row) == 0 {
		return ""
	}
	var texts []string
	for i, cell := range row.Cells(nil) {
		text := ""
		if cell.IsAbsent() {
			text = "?"
		} else if cell.HasValue() {
			text = string(change.AppendText(nil, table.Columns[i].Type.Kind, cell.Value()))
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "|")
}

func TestResumesWithoutReload(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := settledLab(t, create, shop)
		l.WhileStopped("update item set name = 'é😀' where id = 1; delete from item where id = 2; insert into item values (4, null, 4)")
		l.SettleInPlace()
		l.Expect("item", "1|é😀|1", "3|c|3", "4|NULL|4")
	})
}

func TestReadsOnlyTablesThatChanged(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := settledLab(t, create, shop)
		l.Run("update item set qty = 9")
		l.SettleInPlace()
		if l.model.Reads("item") != 1 || l.model.Reads("other") != 0 {
			t.Errorf("item was read %d times, and other %d", l.model.Reads("item"), l.model.Reads("other"))
		}
	})
}

func TestCleanUpOfUnreadChangesReloads(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := settledLab(t, create, shop)
		l.Stop()
		l.Run("delete from item where id = 1; update item set qty = 0")
		l.model.CleanUp()
		l.Start()
		l.expectReloads("item: the server's clean-up", "other: the server's clean-up")
		l.Expect("item", "2|b|0", "3|c|0")
	})
}

// The restored database goes past the old position, so only its history gives it away.
func TestRestoreReloads(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := settledLab(t, create, shop)
		restore := l.model.Backup()
		l.Run("delete from item where id = 1")
		l.SettleInPlace()
		l.Stop()
		restore()
		l.Run(strings.Repeat("update item set qty = qty + 1 where id = 3;", 30))
		l.model.CaptureAll()
		l.Start()
		l.expectReloads("item: ", "other: ")
		l.Expect("item", "1|a|1", "2|b|2", "3|c|33")
		l.Run("delete from item where id = 2")
		l.SettleInPlace()
	})
}

func TestRefusesAnotherDatabase(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := settledLab(t, create, shop)
		l.Stop()
		l.model.Set(func(s *sourcemodel.Settings) { s.Family = "other" })
		l.ExpectOtherDatabase()
	})
}

func TestDroppedConnectionLosesAndRepeatsNothing(t *testing.T) {
	for query, create := range map[string]constructor{"__$update_mask": sqlserver.New, "SYS_CHANGE_OPERATION": sqlserver.NewTracking} {
		t.Run(query, func(t *testing.T) {
			l := newLab(t, create, shop)
			l.Retry = true
			l.Start()
			l.Settle()
			l.model.Set(func(s *sourcemodel.Settings) { s.DropWithin = query })
			l.Run("insert into item values (4, 'd', 4), (5, 'e', 5), (6, 'f', 6)")
			l.SettleInPlace()
			if len(l.Rows("item")) != 6 || l.model.Reads("item") != 2 {
				t.Errorf("%d reads gave %q", l.model.Reads("item"), l.Rows("item"))
			}
		})
	}
}

func TestSchemaChanges(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := settledLab(t, create, shop)
		l.Run("update item set qty = 7; alter table item drop column name; update item set qty = 8 where id = 1; alter table other rename to renamed")
		l.SettleInPlace()
		l.Expect("item", "1|8", "2|7", "3|7")
		l.Expect("renamed", "1")
		l.Run("alter table item add note varchar(9) default 'old'; update item set note = 'new' where id = 2")
		l.expectReloads("item: the table was altered")
		l.Run("alter table item alter column qty bigint; update item set qty = 5000000000 where id = 3")
		l.expectReloads("item: the table was altered")
		l.Run("insert into item values (4, 4, 'last')")
		l.SettleInPlace()
		l.Expect("item", "1|8|old", "2|7|new", "3|5000000000|old", "4|4|last")
		l.WhileStopped("drop table renamed; create table renamed (id int primary key); insert into renamed values (2)")
		l.expectReloads("renamed: the table was replaced")
	})
}

func TestLockedTableHoldsUpNoOther(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := newLab(t, create, shop)
		l.model.Set(func(s *sourcemodel.Settings) { s.Held = "other" })
		l.Start()
		l.Settle()
		if reason := l.Table("other").Unstreamed; !strings.Contains(reason, "a transaction keeps") {
			t.Fatalf("other is unstreamed for %q", reason)
		}
		l.expectTransactions("delete from item where id = 1", "item 1|a|1>")
		l.model.Set(func(s *sourcemodel.Settings) { s.Held = "" })
		l.Await(func() bool { return l.Table("other").Unstreamed == "" })
	})
}

func TestAdministratorRunsTheScript(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := newLab(t, create, shop)
		l.model.Set(func(s *sourcemodel.Settings) { s.Unprivileged = true })
		l.expectRefusal("check --sql")
		plan, err := l.Source().Check(t.Context())
		if err != nil || len(plan.Problems) == 0 || !strings.Contains(plan.Warnings[0], "not yet been run against a real server") {
			t.Fatalf("check found %v and %+v", err, plan.Findings)
		}
		l.model.Administer(strings.Join(plan.Setup, "\n"))
		if plan, err = l.Source().Check(t.Context()); err != nil || len(plan.Problems)+len(plan.Setup) > 0 {
			t.Fatalf("after the script, check found %v and %+v", err, plan)
		}
		l.Start()
		l.Settle()
		l.expectTransactions("insert into other values (2)", "other >2")
	})
}

func TestAlterSourceFalseChangesNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := newLab(t, create, shop)
		l.Options.AlterSource = false
		l.expectRefusal("may not alter")
		if at := slices.IndexFunc(l.model.Statements(), func(s string) bool { return !strings.HasPrefix(s, "SE") }); at >= 0 {
			t.Errorf("it sent %s", l.model.Statements()[at])
		}
	})
}

func TestTeardownLeavesNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := settledLab(t, create, shop)
		l.Stop()
		before, err := l.Source().Installed(t.Context())
		err = errors.Join(err, l.Source().Teardown(t.Context()))
		after, listErr := l.Source().Installed(t.Context())
		if list := strings.Join(before, "\n"); err != nil || listErr != nil || len(after) > 0 || !strings.Contains(list, "dbo.item") || !strings.Contains(list, "for the database") {
			t.Errorf("teardown went from %q to %q with %v, %v", before, after, err, listErr)
		}
	})
}

func TestTeardownUndoesAnInterruptedSetUp(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := newLab(t, create, shop)
		l.model.Set(func(s *sourcemodel.Settings) { s.Snapshots = true })
		missing := func() []string {
			plan, err := l.Source().Check(t.Context())
			if err != nil || len(plan.Setup) == 0 {
				t.Fatalf("check found %v and %+v", err, plan)
			}
			return plan.Setup
		}
		whole := missing()
		for last := range whole {
			l.model.Administer(strings.Join(whole[:last+1], "\n"))
			if err := l.Source().Teardown(t.Context()); err != nil {
				t.Fatal(err)
			}
			if got := missing(); !slices.Equal(got, whole) {
				t.Fatalf("after a stop at %q and a teardown, set-up lacks only %q", whole[last], got)
			}
		}
	})
}

// After each failure an administrator turns the setting on for another purpose.
func TestTeardownLeavesWhatAFailedSetUpDidNotTurnOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		create  constructor
		setting string
	}{
		"cdc":       {sqlserver.New, "EXEC sys.sp_cdc_enable_db"},
		"tracking":  {sqlserver.NewTracking, "ALTER DATABASE CURRENT SET CHANGE_TRACKING = ON (CHANGE_RETENTION = 7 DAYS, AUTO_CLEANUP = ON)"},
		"table":     {sqlserver.NewTracking, "ALTER TABLE [dbo].[other] ENABLE CHANGE_TRACKING"},
		"snapshots": {sqlserver.NewTracking, "ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, c.create, shop)
			l.model.Set(func(s *sourcemodel.Settings) { s.Refused = c.setting })
			if name == "table" {
				l.Start()
				l.Settle()
				l.Stop()
			} else if err := l.captureUntilError(); err == nil || !strings.Contains(err.Error(), "1222") {
				t.Fatalf("capture ended with %v", err)
			}
			l.model.Set(func(s *sourcemodel.Settings) { s.Refused = "" })
			l.model.Administer(c.setting)
			if err := l.Source().Teardown(t.Context()); err != nil {
				t.Fatal(err)
			}
			if plan, err := l.Source().Check(t.Context()); err != nil || strings.Contains(strings.Join(plan.Setup, "\n"), c.setting) {
				t.Fatalf("after teardown, check finds %v and lacks %q", err, plan.Setup)
			}
		})
	}
}

func TestClaimEndsWithTheTrackingThatItWasFor(t *testing.T) {
	const enable = "ALTER TABLE [dbo].[other] ENABLE CHANGE_TRACKING"
	l := settledLab(t, sqlserver.NewTracking, shop)
	l.Stop()
	l.model.Administer("ALTER TABLE [dbo].[other] DISABLE CHANGE_TRACKING")
	l.model.Set(func(s *sourcemodel.Settings) { s.Refused = enable })
	l.Start()
	l.CatchUp()
	l.Stop()
	l.model.Set(func(s *sourcemodel.Settings) { s.Refused = "" })
	l.model.Administer(enable)
	if own, err := l.Source().Installed(t.Context()); err != nil || slices.Contains(own, "Change Tracking on dbo.other") {
		t.Fatalf("teardown would remove %q (%v)", own, err)
	}
}

func readAll(ctx context.Context, snapshot capture.Snapshot, table *change.Table) error {
	parts, err := snapshot.Split(ctx, table)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = parts[i].Read(ctx, func(change.Rows) error { return nil })
	}
	return err
}

// DDL on one table makes the server end the snapshot, after which another would be read as it is now.
func TestEndedSnapshotIsNotRead(t *testing.T) {
	l := newLab(t, sqlserver.New, shop)
	l.model.Set(func(s *sourcemodel.Settings) { s.Snapshots = true })
	snapshot, catalog, err := l.Source().Export(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	l.Run("truncate table item")
	for _, table := range catalog.Sorted() {
		if err := readAll(t.Context(), snapshot, table); !errors.Is(err, capture.ErrTableChanged) {
			t.Errorf("reading %s gave %v", table, err)
		}
	}
}

func TestExportRefusesWhatItCannotReadExactly(t *testing.T) {
	l := newLab(t, sqlserver.New, shop)
	if _, _, err := l.Source().Export(t.Context()); !fault.IsSetting(err) || !strings.Contains(err.Error(), "ALLOW_SNAPSHOT_ISOLATION ON") {
		t.Fatalf("without snapshots, the export gave %v", err)
	}
	l.model.Set(func(s *sourcemodel.Settings) { s.Snapshots, s.Unprivileged, s.Masked = true, true, "item" })
	snapshot, catalog, err := l.Source().Export(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	if err := readAll(t.Context(), snapshot, catalog.Tables[1]); !fault.IsTable(err) || !strings.Contains(err.Error(), "UNMASK") {
		t.Errorf("reading masked columns gave %v", err)
	}
	l.model.Set(func(s *sourcemodel.Settings) { s.DropWithin = "SELECT t.[id] FROM" })
	if err := readAll(t.Context(), snapshot, catalog.Tables[2]); err == nil || fault.IsTable(err) {
		t.Errorf("a read that was cut short gave %v", err)
	}
}

func TestUnreadableTableHoldsUpNoOther(t *testing.T) {
	for reason, set := range map[string]func(*sourcemodel.Settings){
		"memory-optimized": func(s *sourcemodel.Settings) { s.Snapshots, s.InMemory = true, "item" },
		"REBUILD":          func(s *sourcemodel.Settings) { s.Snapshots, s.Disabled = true, "item" },
	} {
		t.Run(reason, func(t *testing.T) {
			l := newLab(t, sqlserver.NewTracking, shop)
			l.model.Set(set)
			exported, catalog, err := l.Source().Export(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			defer exported.Close()
			check := func(snapshot capture.Snapshot, catalog change.Catalog) {
				if err := readAll(t.Context(), snapshot, catalog.Tables[1]); !fault.IsTable(err) || !strings.Contains(err.Error(), reason) {
					t.Errorf("reading item gave %v", err)
				}
				if err := readAll(t.Context(), snapshot, catalog.Tables[2]); err != nil {
					t.Error(err)
				}
			}
			check(exported, catalog)
			l.Start()
			l.CatchUp()
			snapshot, err := l.Capture().Snapshot(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			defer snapshot.Close()
			check(snapshot, l.Capture().Log.Head().Catalog)
		})
	}
}
