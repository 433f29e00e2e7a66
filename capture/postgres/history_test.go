package postgres

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tailrace/capture/sourcetest"
	"tailrace/internal/testdb"
)

const tally = "create table t (n int, pad text); insert into t values (0);"

func expectGap(t *testing.T, h *sourcetest.Harness, reason string) {
	t.Helper()
	h.Settle()
	if reloads := h.Reloads(); len(reloads) != 1 || !strings.Contains(reloads[0], reason) {
		t.Fatalf("reloads: %q, want one for %q", reloads, reason)
	}
	h.Run("insert into t values (-1);")
	h.SettleInPlace()
}

func eventually(t *testing.T, db *testdb.Database, condition string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); query(t, db, "select coalesce(("+condition+"), false)") != "true"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", condition)
		}
	}
}

func TestLostChangesAreNeverStreamedOver(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		db := flavor.Private(t, "max_slot_wal_keep_size=1MB").Database(t)
		h := harnessOn(t, db, db)
		h.Run(tally)
		h.Start()
		h.Settle()
		for _, c := range [][2]string{
			{"select pg_drop_replication_slot(:'p');", "gone"},
			{"select pg_replication_slot_advance(:'p', pg_current_wal_lsn());", "ahead"},
			{"drop publication :p;", "publication"},
			{"drop publication :p; insert into t values (2); create publication :p for table t;", "publication"},
			{strings.Repeat("insert into t values (3); select pg_switch_wal();", 3) + "checkpoint;", "invalidated"},
		} {
			h.Stop()
			eventually(t, db, "select not active from pg_replication_slots")
			h.WhileStopped("select pubname as p from pg_publication \\gset\ninsert into t values (1);" + c[0])
			expectGap(t, h, c[1])
		}
	})
}

func copyDirectory(t *testing.T, from, to string) {
	t.Helper()
	succeed(t, os.RemoveAll(to))
	succeed(t, exec.Command("cp", "-a", from, to).Run())
}

// A copy of the data directory has the slot, the timeline and the identity, and soon the same LSNs.
func TestRestoredSourceIsAGap(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres.Private(t)
	db := server.Database(t)
	h := harnessOn(t, db, db)
	h.Retry = true
	h.Run(tally)
	h.Start()
	h.Settle()
	data, backup := query(t, db, "show data_directory"), filepath.Join(t.TempDir(), "backup")
	server.Stop()
	copyDirectory(t, data, backup)
	succeed(t, server.Start())
	h.Run("insert into t values (1);")
	h.SettleInPlace()
	server.Crash()
	succeed(t, server.Start())
	h.Run("insert into t values (2);")
	h.SettleInPlace()

	for _, afterwards := range []string{"select pg_switch_wal(); insert into t values (4);", "select 1;"} {
		h.Stop()
		server.Stop()
		copyDirectory(t, backup, data)
		succeed(t, server.Start())
		h.WhileStopped(afterwards)
		expectGap(t, h, "")
	}
}

func TestPromotedStandbyNeedsNoReload(t *testing.T) {
	t.Parallel()
	for _, flavor := range testdb.PostgresFlavors() {
		if flavor != testdb.Postgres18 {
			continue
		}
		primary := flavor.Private(t, "synchronized_standby_slots=standby")
		standby := flavor.Private(t, "hot_standby_feedback=on", "sync_replication_slots=on", "primary_slot_name=standby",
			fmt.Sprintf("primary_conninfo=host=127.0.0.1 port=%d user=postgres dbname=postgres", primary.Port))
		db := must(primary.CreateDatabase(t.Context()))
		promoted := &testdb.Database{Server: standby, Name: db.Name, User: db.User}
		from, to := query(t, db, "show data_directory"), query(t, standby.Admin(), "show data_directory")
		primary.Stop()
		standby.Stop()
		copyDirectory(t, from, to)
		succeed(t, os.WriteFile(filepath.Join(to, "standby.signal"), nil, 0o644))
		succeed(t, primary.Start())
		db.Run(t, "select pg_create_physical_replication_slot('standby', true);")
		succeed(t, standby.Start())
		eventually(t, db, "select xmin is not null from pg_replication_slots")

		var url atomic.Value
		url.Store(db.URL())
		h := harnessOn(t, db, db)
		h.Retry, h.Options.URL = true, func() (string, error) { return url.Load().(string), nil }
		h.Run(tally)
		h.Start()
		h.Settle()
		// The standby's copy counts once the primary's slot has moved past where the copy began.
		for attempt := 0; query(t, promoted, "select count(*) from pg_replication_slots where failover and synced and not temporary") != "1"; attempt++ {
			if attempt > 100 {
				t.Fatal(standby.Log())
			}
			h.Run("insert into t values (1); select pg_log_standby_snapshot();")
			h.CatchUp()
			time.Sleep(reportPause)
		}
		h.Run("insert into t values (2);")
		h.CatchUp()
		primary.Crash()
		promoted.Run(t, "select pg_promote(); insert into t values (3);")
		url.Store(promoted.URL())
		h.SettleInPlace()
	}
}

func TestBacklogInWindows(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		server := flavor.Private(t, "log_statement=all")
		db := server.Database(t)
		h := harnessOn(t, db, db)
		h.Run(tally + "create table ballast (pad text); alter table ballast alter pad set storage external;")
		h.Options.Wants = func(_, table string) bool { return table == "t" }
		h.Start()
		h.Settle()
		h.WhileStopped(strings.Repeat("insert into t select g from generate_series(1, 3000) g; insert into ballast values (repeat('x', 900000));", 40) +
			"alter table t add c int default 1; update t set n = -n where n < 5;")
		h.SettleInPlace()
		if windows := strings.Count(server.Log(), "statement: COPY (SELECT data"); windows != 2 {
			t.Errorf("%d windows, want 2", windows)
		}
		if query(t, db, "select max(confirmed_flush_lsn - restart_lsn) < 1e6 from pg_replication_slots") != "true" {
			t.Error("the stream has to decode the last window again")
		}
	})
}

func TestIdleDatabaseRetainsNoWAL(t *testing.T) {
	t.Parallel()
	db := testdb.Postgres.Database(t)
	h := harnessOn(t, db, db)
	h.Run(tally)
	h.Start()
	h.Settle()
	testdb.Postgres.Database(t).Run(t, tally)
	written := query(t, db, "select pg_current_wal_lsn()")
	eventually(t, db, "select bool_and(confirmed_flush_lsn >= '"+written+"') from pg_replication_slots where database = current_database()")
}

// The backlog is large enough for the stream to hand over to windows, and take over again.
func TestStreamThatFellBehindLosesNothing(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres.Private(t, "log_statement=all")
	db := server.Database(t)
	h := harnessOn(t, db, db)
	var gate sync.RWMutex
	h.Options.Wants = func(_, table string) bool {
		gate.RLock()
		defer gate.RUnlock()
		return table == "t"
	}
	h.Run(tally + "create table ballast (pad text); alter table ballast alter pad set storage external;")
	h.Start()
	h.Settle()
	gate.Lock()
	err := db.Script("alter table t add c int;" + strings.Repeat("insert into t select g from generate_series(1, 2000) g;", 100) +
		strings.Repeat("insert into ballast values (repeat('x', 900000));", 20))
	gate.Unlock()
	succeed(t, err)
	h.SettleInPlace()
	t.Log("windows:", strings.Count(server.Log(), "statement: COPY (SELECT data"))
	h.Run("insert into t values (-1);")
	h.SettleInPlace()
}
