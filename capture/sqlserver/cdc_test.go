package sqlserver_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"tailrace/capture"
	"tailrace/capture/sourcetest"
	"tailrace/capture/sqlserver"
	"tailrace/change"
	"tailrace/internal/tdstest/sourcemodel"
)

func openModel(t *testing.T) sourcetest.Database {
	model := sourcemodel.Start(t)
	model.Set(func(s *sourcemodel.Settings) { s.Snapshots = true })
	return sourcetest.Database{URL: model.URL(), Script: model.Script}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	sourcetest.Subject{New: sqlserver.New, Open: openModel}.Run(t)
}

func TestCommitOrderAcrossTables(t *testing.T) {
	l := settledLab(t, sqlserver.New, shop)
	l.expectTransactions(`insert into other values (2);
		begin; delete from item where id = 1; insert into other values (3); update item set qty = 0 where id = 2; commit;
		insert into item values (1, 'z', null)`,
		"other >2", "item 1|a|1>, other >3, item >2|b|0", "item >1|z|")
}

func TestDeferredUpdate(t *testing.T) {
	l := settledLab(t, sqlserver.New, shop)
	l.expectTransactions("update item set id = id - 1", "item 1|a|1>, item 2|b|2>, item 3|c|3>, item >0|a|1, item >1|b|2, item >2|c|3")
	l.SettleInPlace()
}

func TestKeyThatOnlyChangesCase(t *testing.T) {
	bothWays(t, func(t *testing.T, create constructor) {
		l := settledLab(t, create, "create table tag (name varchar(9) primary key, n int); insert into tag values ('it''s', 1)")
		l.expectTransactions("update tag set name = 'IT''S'", "tag it's|1>IT'S|1")
	})
}

// The large columns come after eight others, so that their bits are in the mask's first byte.
const large = `create table doc (id int primary key, a int, b int, c int, d int, e int, f int, g int, body nvarchar(max), old ntext);
create table note (n int, body nvarchar(max)); insert into note values (1, 'x'), (1, null);
insert into doc (id, body, old) values (1, 'x', 'y');`

func largeLab(t *testing.T, whole bool) lab {
	l := newLab(t, sqlserver.New, large)
	l.Options.WholeRows = func(string, string) bool { return whole }
	l.model.Set(func(s *sourcemodel.Settings) { s.LargeWrites = true })
	l.Start()
	l.Settle()
	return l
}

func TestLargeValues(t *testing.T) {
	l := largeLab(t, false)
	l.expectTransactions("update doc set a = 1; update doc set body = null; update doc set a = 2; delete from doc; update note set n = 2",
		"doc >1|1|||||||x|y", "doc >1|1||||||||y", "doc >1|2|||||||?|y", "doc 1|2||||||||?>", "note 1|x>2|x, note 1|>2|")
	l.SettleInPlace()
}

func TestWholeRowsWithLargeValues(t *testing.T) {
	l := largeLab(t, true)
	l.expectTransactions("update doc set a = 1; update doc set body = 'z', old = null",
		"doc 1||||||||x|y>1|1|||||||x|y", "doc 1|1|||||||x|?>1|1|||||||z|")
	l.SettleInPlace()
}

func TestCDCNeverLimitsTheApplicationsWrites(t *testing.T) {
	l := settledLab(t, sqlserver.New, large)
	if reason := l.Table("doc").Unstreamed; !strings.Contains(reason, "max text repl size") || len(l.model.Instances("doc")) > 0 {
		t.Errorf("doc is unstreamed for %q, and has the instances %q", reason, l.model.Instances("doc"))
	}
	l.Expect("note", "1|NULL", "1|x")
}

func TestComputedColumn(t *testing.T) {
	l := settledLab(t, sqlserver.New, "create table line (id int primary key, qty int, twice int as (qty * 2))")
	l.expectTransactions("insert into line (id, qty) values (1, 4)", "line >1|4|8")
}

func TestIdleDatabaseOutlastsCleanUp(t *testing.T) {
	l := settledLab(t, sqlserver.New, shop)
	position := l.Capture().Log.Head().Position
	l.model.Idle()
	l.Await(func() bool { return !slices.Equal(l.Capture().Log.Head().Position, position) })
	l.Stop()
	at, _ := capture.LocatorOf(l.Source())(l.Capture().Log.Head().Position, nil)
	l.model.CleanUpBefore(at.CommitLSN[:])
	l.Start()
	l.SettleInPlace()
}

func enable(table, name string) string {
	return "EXEC sys.sp_cdc_enable_table @source_schema = N'dbo', @source_name = N'" + table + "', @capture_instance = N'" + name + "', @role_name = NULL\nGO"
}

func disable(table, name string) string {
	return "EXEC sys.sp_cdc_disable_table @source_schema = N'dbo', @source_name = N'" + table + "', @capture_instance = N'" + name + "'\nGO"
}

func TestRollsBesideAnAdministratorsInstance(t *testing.T) {
	l := newLab(t, sqlserver.New, shop)
	l.model.Administer("EXEC sys.sp_cdc_enable_db\nGO\n" + enable("item", "theirs"))
	l.Start()
	l.Settle()
	expectInstances := func(table string, suffixes ...string) {
		t.Helper()
		if got := l.model.Instances(table); !slices.EqualFunc(got, suffixes, strings.HasSuffix) {
			t.Fatalf("%s has the instances %q, want %q", table, got, suffixes)
		}
	}
	expectInstances("item", "theirs")
	for _, column := range []string{"x", "y"} {
		l.Run("alter table item add " + column + " int; alter table other add " + column + " int")
		l.expectReloads("item: ", "other: ")
		expectInstances("item", "theirs", "_a")
		expectInstances("other", map[string]string{"x": "_b", "y": "_a"}[column])
	}
	l.expectTransactions("update item set y = 1 where id = 1", "item >1|a|1||1")
	l.Stop()
	if err := l.Source().Teardown(t.Context()); err != nil {
		t.Fatal(err)
	}
	expectInstances("item", "theirs")
}

func TestInstanceMadeAnewReloads(t *testing.T) {
	l := settledLab(t, sqlserver.New, shop)
	l.Stop()
	name := l.model.Instances("item")[0]
	l.model.Administer(disable("item", name))
	l.Run("delete from item where id = 1")
	l.model.Administer(enable("item", name))
	l.Start()
	l.expectReloads("item: the table was replaced or truncated, or its changes were not recorded")
}

func TestTypeChangedAndChangedBackReloads(t *testing.T) {
	l := settledLab(t, sqlserver.New, shop)
	l.WhileStopped("alter table item alter column qty smallint; alter table item alter column qty int")
	l.expectReloads("item: the table was altered")
}

func TestRowsSwitchedIntoATableReloadIt(t *testing.T) {
	l := settledLab(t, sqlserver.New, shop+"create table live (id int primary key)")
	l.WhileStopped("alter table other switch to live")
	l.expectReloads("live: rows were switched", "other: rows were switched")
	l.Expect("live", "1")
}

func TestCDCIsNotTrustedWithAColumnSet(t *testing.T) {
	l := newLab(t, sqlserver.New, shop)
	l.model.Set(func(s *sourcemodel.Settings) { s.ColumnSet = "item" })
	l.Start()
	l.Settle()
	if reason := l.Table("item").Unstreamed; !strings.Contains(reason, "column set") || len(l.model.Instances("item")) > 0 {
		t.Errorf("item is unstreamed for %q, and has the instances %q", reason, l.model.Instances("item"))
	}
}

// The stream marks the table stale at a position that the snapshot contains.
func TestSnapshotIsVoidForATableThatTurnsStaleAfterIt(t *testing.T) {
	l := settledLab(t, sqlserver.New, shop)
	snapshot, err := l.Capture().Source.Snapshot(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	l.model.Administer(disable("item", l.model.Instances("item")[0]))
	l.CatchUp()
	if err := readAll(t.Context(), snapshot, l.Table("item")); !errors.Is(err, capture.ErrTableChanged) {
		t.Errorf("reading item gave %v", err)
	}
	if err := readAll(t.Context(), snapshot, l.Table("other")); err != nil {
		t.Error(err)
	}
}

func TestSnapshotWaitsForAWriter(t *testing.T) {
	l := newLab(t, sqlserver.New, shop)
	var reasons []string
	l.Options.Waiting = func(reason string) {
		if strings.HasPrefix(reason, "a snapshot") {
			reasons = append(reasons, reason)
			l.model.Set(func(s *sourcemodel.Settings) { s.Held = "" })
		}
	}
	l.Start()
	l.CatchUp()
	l.model.Set(func(s *sourcemodel.Settings) { s.Held = "other" })
	l.Settle()
	if !slices.Contains(reasons, "a snapshot waits for the transactions that write dbo.other") {
		t.Errorf("status said %q", reasons)
	}
}

func TestStoppedAgent(t *testing.T) {
	l := newLab(t, sqlserver.New, shop)
	stop := func(stopped bool) { l.model.Set(func(s *sourcemodel.Settings) { s.AgentStopped = stopped }) }
	stop(true)
	l.expectRefusal("Agent is stopped")
	if names := l.model.Instances("item"); len(names) > 0 {
		t.Fatalf("it enabled %q, which would hold the transaction log", names)
	}
	stop(false)
	l.Start()
	l.Settle()
	l.Stop()
	stop(true)
	l.Run("delete from other")
	l.expectRefusal("Agent is stopped")
	stop(false)
	l.Start()
	l.SettleInPlace()
	l.Expect("other")
}

func TestExpressHasNoCDC(t *testing.T) {
	l := newLab(t, sqlserver.New, shop)
	l.model.Set(func(s *sourcemodel.Settings) { s.Express = true })
	l.expectRefusal("use `capture: trigger`")
}

func TestPlacesInTheStream(t *testing.T) {
	l := settledLab(t, sqlserver.New, shop)
	position := l.Capture().Log.Head().Position
	at, known := capture.LocatorOf(l.Source())(position, []byte("0123456789\x02"))
	if !known || at.CommitLSN == [10]byte{} || string(at.ChangeLSN[:]) != "0123456789" || at.Row != 2 {
		t.Errorf("the coordinates are %+v", at)
	}
	own := string(change.AppendText(nil, change.Bytes, at.CommitLSN[:])[2:])
	for place, want := range map[string]int{"00000000:00000000:0001": 1, own: 1, "0x7fffffff000000000000": -1} {
		if compare, err := l.Source().(capture.Comparable).CompareTo(place); err != nil || compare(position) != want {
			t.Errorf("the position does not compare as %d to %s: %v", want, place, err)
		}
	}
}
