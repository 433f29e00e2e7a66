package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"tailrace/capture"
	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

func resetBinlog(flavor testdb.Flavor) string {
	if flavor == testdb.MySQL84 {
		return "reset binary logs and gtids;"
	}
	return "reset master;"
}

// purge waits for MariaDB, which keeps a file until its transactions are checkpointed.
func (r *rig) purge() {
	r.run("flush binary logs")
	db := r.db.Open(r.T)
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		conn := must(r.capture.Source.(*Source).dial(r.Context()))
		must(db.ExecContext(r.Context(), "purge binary logs to '"+must(binlogEnd(r.Context(), conn)).File+"'"))
		files := must(conn.Query(r.Context(), "show binary logs"))
		if conn.Close(); len(files) == 1 {
			return
		}
	}
	r.Fatal("the binlog was not purged")
}

func TestLostBinlog(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		server := flavor.Private(t)
		r := newRig(t, server.Database(t), plain)

		t.Log("A reset leads to a file of the same name, which here grows longer than the old one.")
		time.Sleep(time.Second) // A file's time is in seconds.
		r.whileStopped(resetBinlog(flavor) + strings.Repeat("update t set v = v + 1;", 50))
		r.expect("stale t")

		t.Log("A restart loses nothing.")
		r.stop()
		r.run("delete from t")
		server.Crash()
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		r.start()
		r.expect("delete t(1,51)")

		t.Log("With GTIDs, neither does a purge of what has been read.")
		r.stop()
		r.purge()
		r.run("insert into t values (2, 2)")
		snapshot := must(r.capture.Source.Snapshot(t.Context()))
		r.start()
		if flavor == testdb.MySQL57 {
			r.expect("stale t")
		} else {
			r.expect("insert t(2,2)")
		}

		t.Log("A snapshot from before the stream found its place again cannot tell that it has that row.")
		_, err := snapshot.Split(t.Context(), r.table("t"))
		if snapshot.Close(); !errors.Is(err, capture.ErrTableChanged) && !snapshot.Contains(r.log.Head().Position) {
			t.Errorf("the row would be loaded and streamed too: %v", err)
		}

		t.Log("A purge of what has not been read is a gap.")
		r.stop()
		r.run("alter table t add w int; insert into t values (3, 3, 3)")
		r.purge()
		r.start()
		r.expect("stale t", "define t#1 1:id 2:v 3:w")
		r.run("insert into t values (4, 4, 4)")
		r.expect("insert t(4,4,4)")

		t.Log("A source that is empty after a restore is refused.")
		r.stop()
		r.run("truncate t;" + resetBinlog(flavor))
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		if err := r.capture.Run(ctx); !fault.IsSetting(err) || !strings.Contains(err.Error(), "--new-source") {
			t.Errorf("the stream ended with %v", err)
		}
	})
}

func TestPromotedReplicaNeedsNoReload(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		settings, follow := []string{"log-slave-updates=ON"}, "change master to master_host='127.0.0.1', master_user='root', master_port=%d, "
		switch flavor {
		case testdb.MariaDB:
			follow += "master_use_gtid=slave_pos; start slave"
		case testdb.MySQL57:
			settings, follow = append(settings, "gtid-mode=ON", "enforce-gtid-consistency=ON"), follow+"master_auto_position=1; start slave"
		default:
			follow = "change replication source to source_host='127.0.0.1', source_user='root', source_port=%d, source_auto_position=1; start replica"
		}
		primary, replica := flavor.Private(t, settings...), flavor.Private(t, settings...)
		replica.Admin().Run(t, "flush binary logs; flush binary logs;"+fmt.Sprintf(follow, primary.Port))
		r := newRig(t, must(primary.CreateDatabase(t.Context())), plain)
		r.run("insert into t values (2, 2)")
		r.expect("insert t(2,2)")
		r.stop()
		r.run("alter table t add w int; insert into t values (3, 3, 3)")

		promoted := *r.db
		promoted.Server = replica
		copied := replica.Admin().Open(t)
		for deadline := time.Now().Add(20 * time.Second); copied.QueryRowContext(t.Context(),
			"select id from "+promoted.Name+".t where id = 3").Scan(new(int)) != nil; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the replica did not catch up")
			}
		}
		primary.Crash()
		r.use(&promoted)
		r.run("insert into t values (4, 4, 4)")
		r.start()
		r.expect("define t#1 1:id 2:v 3:w", "insert t(3,3,3)", "insert t(4,4,4)")
		r.whileStopped("delete from t where id = 1")
		r.expect("delete t(1,1,NULL)")

		t.Log("The old primary lacks what was read since, but it is no stranger.")
		r.stop()
		if err := primary.Start(); err != nil {
			t.Fatal(err)
		}
		promoted.Server = primary
		r.use(&promoted)
		r.start()
		r.expect("stale t")
	})
}

func TestOnlyTheBinlogShowsThatAServerHasMoved(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		r := newRig(t, flavor.Shared(t).Database(t), plain)
		r.stop()
		r.useReader()
		r.url.Store(new(strings.Replace(*r.url.Load(), "127.0.0.1", "localhost", 1)))
		r.whileStopped("insert into t values (2, 2)")
		r.expect("insert t(2,2)")
		must(r.capture.Source.Snapshot(t.Context())).Close()

		r.stop()
		namesake := *r.db
		namesake.Server = flavor.Private(t)
		namesake.Server.Admin().Run(t, "create database "+namesake.Name)
		r.use(&namesake)
		r.run(plain)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		if err := r.capture.Run(ctx); !errors.Is(err, capture.ErrOtherDatabase) {
			t.Errorf("the stream ended with %v", err)
		}
	})
}

func TestServerWithTheSameIDAndAgeIsAStranger(t *testing.T) {
	const sameAge = "set timestamp = 1700000000; reset master"
	db := testdb.MariaDB.Private(t, "server-id=1").Database(t)
	namesake := *db
	namesake.Server = testdb.MariaDB.Private(t, "server-id=1")
	namesake.Server.Admin().Run(t, "create database "+namesake.Name)
	db.Run(t, sameAge)
	r := newRig(t, db, plain)
	r.stop()
	r.use(&namesake)
	r.run(sameAge)
	r.run("create table other (id int);" + plain + strings.Repeat("; update t set v = v + 1", 9))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if err := r.capture.Run(ctx); !errors.Is(err, capture.ErrOtherDatabase) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestCheckNamesEachFix(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		db := flavor.Private(t, "binlog-format=MIXED").Database(t)
		db.Run(t, plain+"create user reader identified by 'secret'; grant insert on t to reader")
		source := New(optionsFor(db.As("reader", "secret").URL))
		problems := must(source.Check(t.Context())).Problems
		if want := 4; len(problems) != want {
			t.Errorf("found %q, want %d problems", problems, want)
		}
		for _, problem := range problems {
			_, fix, _ := strings.Cut(problem.Error(), ": run ")
			fix, _, _ = strings.Cut(fix, ", ")
			db.Run(t, fix)
		}
		if plan := must(source.Check(t.Context())); len(plan.Problems) > 0 || len(plan.Tables) != 1 {
			t.Fatalf("after the fixes: %d tables, and %q", len(plan.Tables), plan.Problems)
		}
		r := newRig(t, db, "")
		r.stop()
		r.url.Store(new(db.As("reader", "secret").URL()))
		r.whileStopped("insert into t values (2, 2)")
		r.expect("insert t(2,2)")
		must(r.capture.Source.Snapshot(t.Context())).Close()
	})
}
