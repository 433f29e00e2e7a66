package postgres

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"tailrace/capture"
	"tailrace/capture/sourcetest"
	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// harnessOn captures as user, and runs scripts as db's.
func harnessOn(t *testing.T, db, user *testdb.Database) *sourcetest.Harness {
	return sourcetest.NewHarness(t, New, sourcetest.Database{URL: user.URL(), Script: db.Script})
}

// newUser is named after the database, which stands for it in script as %[1]s.
func newUser(t *testing.T, db *testdb.Database, script string) *testdb.Database {
	db.Run(t, fmt.Sprintf("create role %[1]s login password 'secret'; "+script, db.Name))
	return db.As(db.Name, "secret")
}

func query(t *testing.T, db *testdb.Database, sql string) (answer string) {
	t.Helper()
	pool := must(db.Connect())
	defer pool.Close()
	succeed(t, pool.QueryRow(sql).Scan(&answer))
	return answer
}

func expectIdentities(t *testing.T, db *testdb.Database, want string) {
	t.Helper()
	got := query(t, db, "select string_agg(relname || '=' || relreplident::text, ' ' order by relname) from pg_class where relkind = 'r' and relnamespace = 'public'::regnamespace")
	if got != want {
		t.Fatalf("the replica identities are %q, want %q", got, want)
	}
}

func TestOwnerNeedsNoSuperuser(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		db := flavor.Database(t)
		owner := newUser(t, db, "grant create on schema public to %[1]s;")
		h := harnessOn(t, owner, owner)
		h.Run("create table a (n int); create table b (id int primary key); alter table b replica identity nothing; create table c (n int); alter table c replica identity full;")
		problems := errors.Join(must(h.Source().Check(t.Context())).Problems...)
		if !fault.IsSetting(problems) || !strings.Contains(problems.Error(), "REPLICATION") || !strings.Contains(problems.Error(), "GRANT CREATE") {
			t.Fatalf("problems: %v", problems)
		}
		db.Run(t, fmt.Sprintf("alter role %[1]s replication; grant create on database %[1]s to %[1]s;", db.Name))
		second := harnessOn(t, owner, owner)
		for _, pipeline := range []*sourcetest.Harness{h, second} {
			pipeline.Start()
			pipeline.Settle()
			pipeline.Run("insert into a values (1); update a set n = n + 1;")
			pipeline.SettleInPlace()
			pipeline.Stop()
		}
		if installed := must(second.Source().Installed(t.Context())); len(installed) != 4 {
			t.Errorf("installed: %q", installed)
		}
		succeed(t, h.Source().Teardown(t.Context()))
		expectIdentities(t, db, "a=f b=f c=f")
		succeed(t, second.Source().Teardown(t.Context()))
		expectIdentities(t, db, "a=d b=n c=f")
	})
}

func TestReaderAfterTheAdministratorsScript(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		db := flavor.Database(t)
		h := harnessOn(t, db, newUser(t, db, parted+"create table loose (n int); alter role %[1]s replication; grant select on t, loose to %[1]s;"))
		h.Run(strings.Join(must(h.Source().Check(t.Context())).Setup, "\n"))
		if plan := must(h.Source().Check(t.Context())); len(plan.Setup)+len(plan.Problems) > 0 {
			t.Fatalf("still to do: %q, %v", plan.Setup, plan.Problems)
		}
		h.Start()
		h.Settle()
		h.Run("update t set a = 'z'; insert into loose values (1); update loose set n = 2;")
		h.SettleInPlace()
		h.Expect("t", "11|z", "1|z")

		h.Run("create table later (n int); grant select on later to public;")
		h.Settle()
		_, remedy, _ := strings.Cut(h.Table("later").Unstreamed, "run: ")
		h.Run(remedy)
		h.Settle()
		h.Reloads()
		h.Run("insert into later values (1); update later set n = 2;")
		h.SettleInPlace()
	})
}

func TestUnstreamedTablesReloadOnlyWhenChanged(t *testing.T) {
	t.Parallel()
	db := testdb.Postgres.Database(t)
	h := harnessOn(t, db, db)
	h.Options.AlterSource = false
	h.Run(plain + "create table loose (n int); create unlogged table quick (id int primary key);")
	h.Start()
	h.Settle()
	h.WhileStopped("update t set a = 'z';")
	h.SettleInPlace()
	h.Run("insert into loose values (1); update loose set n = 2; insert into quick values (1);")
	h.Settle()
	h.Expect("loose", "2")
	h.Expect("quick", "1")
	h.Reloads()

	h.Run("insert into quick values (2);")
	must(h.Capture().Source.Snapshot(t.Context())).Close()
	h.Run("delete from quick where id = 2;")
	if h.CatchUp(); len(h.Reloads()) != 1 {
		t.Error("a row that only a snapshot saw would stay at the target")
	}

	h.Run("alter table t drop constraint t_pkey;")
	h.CatchUp()
	h.Run("update t set a = 'writable';")
	h.Settle()
	expectIdentities(t, db, "loose=d quick=d t=d")
}

func TestRowSecurityIsAnError(t *testing.T) {
	t.Parallel()
	db := testdb.Postgres.Database(t)
	h := harnessOn(t, db, newUser(t, db, parted+"grant select on t, t0, t1 to %[1]s; alter table t enable row level security;"))
	snapshot, catalog, err := h.Source().Export(t.Context())
	succeed(t, err)
	defer snapshot.Close()
	if _, err := snapshot.Split(t.Context(), catalog.Tables[1]); !fault.IsTable(err) || !strings.Contains(err.Error(), "BYPASSRLS") {
		t.Errorf("Split: %v", err)
	}
}

func TestChangeAfterTheSnapshotIsNoticed(t *testing.T) {
	t.Parallel()
	for _, ddl := range []string{
		"truncate t", "vacuum full t", "drop table t0", "alter table t detach partition t0", "alter table t drop a, add a text",
		"alter table t0 rename to other; create table t0 (id int, a text)",
	} {
		h := subject(testdb.Postgres).Harness(t, parted)
		snapshot, catalog, err := h.Source().Export(t.Context())
		succeed(t, err)
		h.Run(ddl)
		err = must(snapshot.Split(t.Context(), catalog.Tables[1]))[0].Read(t.Context(), nil)
		if snapshot.Close(); !errors.Is(err, capture.ErrTableChanged) {
			t.Errorf("after %s: %v", ddl, err)
		}
	}
}

func TestOpenWriterDelaysOnlyItsOwnTable(t *testing.T) {
	t.Parallel()
	db := testdb.Postgres.Private(t).Database(t)
	h := harnessOn(t, db, db)
	var waiting atomic.Value
	blocked := make(chan struct{}, 1)
	h.Options.Waiting = func(reason string) {
		if reason != "" && waiting.Swap(reason) == nil {
			blocked <- struct{}{}
		}
	}
	h.Run(parted)
	h.Start()
	h.Settle()
	h.Stop()
	h.Run("create table t2 partition of t for values from (20) to (30);")
	writer := must(db.Open(t).Begin())
	must(writer.Exec("insert into t2 values (21, 'open')"))
	h.Start()
	h.Run("insert into t0 values (2, 'passes');")
	h.Await(func() bool { return len(h.Rows("t")) == 3 })
	go func() {
		<-blocked
		_ = writer.Commit() // The row's absence would show a failure.
	}()
	must(h.Capture().Source.Snapshot(t.Context())).Close()
	if reason := waiting.Load().(string); !strings.Contains(reason, db.Name) {
		t.Errorf("status said %q", reason)
	}
	h.Await(func() bool { return len(h.Rows("t")) == 4 })
	h.SettleInPlace()
}
