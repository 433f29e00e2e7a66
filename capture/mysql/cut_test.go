package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

// keepWriting repeats a script for each writer. No statement may fail.
func (r *rig) keepWriting(scripts ...string) (stop func()) {
	writing, cancel := context.WithCancel(r.Context())
	db := r.db.Open(r.T)
	var writers sync.WaitGroup
	for _, script := range scripts {
		conn := must(db.Conn(r.Context()))
		writers.Go(func() {
			defer conn.Close()
			for writing.Err() == nil {
				if _, err := conn.ExecContext(context.WithoutCancel(writing), script); err != nil {
					r.Errorf("the application's write failed: %v", err)
					return
				}
			}
		})
	}
	stop = func() { cancel(); writers.Wait() }
	r.Cleanup(stop)
	return stop
}

// located is a snapshot of a MySQL server that has no lull.
func (r *rig) located() *snapshot {
	source := r.capture.Source.(*Source)
	c := &cutter{source: source, sessions: must(source.dialReaders(r.Context()))}
	for deadline := time.Now().Add(time.Minute); !must(c.locate(r.Context(), 5*time.Second)) || len(c.doubted) > 0; {
		if time.Now().After(deadline) {
			r.Fatal("no snapshot was located")
		}
	}
	cut := appendOrder(nil, source.following.Load().epoch, c.place.fileNumber(), c.place.Offset)
	return &snapshot{Reader: client.NewReader(c.sessions...), source: source, cut: cut}
}

// requireExact replays the log, which began with empty tables, up to the cut.
func (r *rig) requireExact(snapshot capture.Snapshot) {
	r.Helper()
	defer snapshot.Close()
	reader := must(r.log.Read(0))
	defer reader.Close()
	type stored struct {
		table change.TableID
		row   string
	}
	surplus, pending := map[stored]int{}, map[stored]int{}
	for record := new(change.Record); must(reader.Next(record)); {
		if record.Kind == change.Insert || record.Kind == change.Update || record.Kind == change.Delete {
			pending[stored{record.Table, string(record.Old)}]--
			pending[stored{record.Table, string(record.New)}]++
		} else if record.Kind == change.Commit && snapshot.Contains(record.Position()) {
			for row, count := range pending {
				surplus[row] += count
			}
			clear(pending)
		}
	}
	for _, table := range reader.Catalog().Tables {
		delete(surplus, stored{table: table.ID})
		rows, _ := r.read(snapshot, table.Name)
		for _, row := range rows {
			surplus[stored{table.ID, string(row)}]--
		}
	}
	for row, count := range surplus {
		if count != 0 {
			r.Fatalf("before the cut the log has %d more of row %q than the snapshot", count, row.row)
		}
	}
}

func TestCutIsExactAndFailsNoWriter(t *testing.T) {
	const count = "insert into %s values (%d, 1) on duplicate key update n = n + 1;"
	loads := map[string][]string{
		// Table locks in either order make one of the first two deadlock.
		"several tables": {
			fmt.Sprintf("begin; select count(*) from a;"+count+count+"commit", "b", 1, "a", 1),
			fmt.Sprintf("begin; select count(*) from b;"+count+"insert into loose values (1);"+count+"commit", "a", 2, "b", 2),
			"insert into a values (3, 0); delete from a where id = 3",
			"insert into loose values (2)",
		},
		"no key": {"insert into loose values (1)", "insert into loose values (2); do sleep(0.001)"},
	}
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		for name, scripts := range loads {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, flavor.Shared(t).Database(t), "create table a (id int primary key, n int); create table b like a; create table loose (v int)")
				stop := r.keepWriting(scripts...)
				snapshots := []capture.Snapshot{must(r.capture.Source.Snapshot(t.Context()))}
				for i := 0; i < 8 && flavor != testdb.MariaDB; i++ {
					snapshots = append(snapshots, r.located())
				}
				stop()
				r.records()
				for _, snapshot := range snapshots {
					r.requireExact(snapshot)
				}
			})
		}
	})
}

// The snapshot is placed by hand here, since a server seldom lets one fall well before the binlog's end.
func TestSnapshotIsLocatedByItsRows(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		r := newRig(t, flavor.Shared(t).Database(t), plain+"create table loose (v int)")
		source := r.capture.Source.(*Source)
		const flip, note = "update t set v = 3 - v;", "insert into loose values (1);"
		for _, c := range []struct {
			before, after string
			group         int
			doubted       bool
		}{
			{flip + "insert into t values (2, 2);", flip + flip + "delete from t where id = 2;", 2, false},
			{note + flip, "update t set id = 7;" + note, 2, false},
			{flip + note, note + flip, 1, true},
		} {
			w, conn := &witness{}, must(source.dial(t.Context()))
			source.witness.Store(w)
			r.run(c.before)
			if err := conn.BeginSnapshot(t.Context()); err != nil {
				t.Fatal(err)
			}
			r.run(c.after + "delete from t where id = 2")
			r.records()
			w.record(func() { w.closed = true })
			fits := slices.Repeat([]bool{true}, len(w.ends))
			for _, table := range w.tables {
				if err := table.narrow(t.Context(), conn, fits, false); err != nil {
					t.Fatal(err)
				}
			}
			conn.Close()
			if found := (&cutter{}); !found.choose(w, fits) || found.place != w.ends[c.group] || len(found.doubted) > 0 != c.doubted {
				t.Errorf("between %q and %q, the places %v fit and %v are in doubt", c.before, c.after, fits, found.doubted)
			}
		}
	})
}

func TestSnapshotGivesWayToDDL(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		db := flavor.Shared(t).Database(t)
		// The server frees a table once it has sent the rows, so these are more than the sockets hold.
		r := newRig(t, db, "create table t (id int primary key auto_increment, body longtext); insert into t (body) values (repeat('x', 1000000));"+
			strings.Repeat("insert into t (body) select body from t;", 5))
		r.useReader()
		alter := func(pool *sql.DB) error {
			_, err := pool.ExecContext(t.Context(), "set lock_wait_timeout = 10; alter table t comment 'x'")
			return err
		}
		for _, whileReading := range []bool{false, true} {
			snapshot := must(r.capture.Source.Snapshot(t.Context()))
			part := must(snapshot.Split(t.Context(), r.table("t")))[0]
			var err error
			if whileReading {
				once := sync.OnceFunc(func() { err = alter(db.Open(t)) })
				if err := part.Read(t.Context(), func(change.Rows) error { once(); return nil }); !errors.Is(err, client.ErrYielded) {
					t.Errorf("reading gave %v", err)
				}
			} else {
				err = alter(db.Open(t))
			}
			if err != nil {
				t.Errorf("DDL failed: %v", err)
			}
			if err := part.Read(t.Context(), func(change.Rows) error { return nil }); whileReading && !errors.Is(err, client.ErrYielded) {
				t.Errorf("reading on gave %v", err)
			}
			snapshot.Close()
		}
	})
}

func TestExportThatLosesItsSessionIsNotTriedAgain(t *testing.T) {
	r := newRig(t, testdb.MariaDB.Database(t), plain)
	r.stop()
	user := r.useReader()
	snapshot, catalog, err := r.capture.Source.Export(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	r.run("kill user " + user)
	if _, err := snapshot.Split(t.Context(), catalog.Sorted()[0]); !fault.IsSetting(err) {
		t.Errorf("reading gave %v", err)
	}
}
