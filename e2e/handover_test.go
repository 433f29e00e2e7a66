package e2e

import (
	"fmt"
	"testing"

	"tailrace/internal/fault"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// DuckDB has no key that would refuse a range that is copied twice.
func TestResumedLoadIsKilledWithMoreConnections(t *testing.T) {
	t.Parallel()
	source := newSource(t, testdb.Postgres)
	source.run(t, `CREATE TABLE doc (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE doc0 PARTITION OF doc FOR VALUES FROM (0) TO (1000);
		CREATE TABLE doc1 PARTITION OF doc FOR VALUES FROM (1000) TO (1001);
		CREATE TABLE doc2 PARTITION OF doc FOR VALUES FROM (1001) TO (2000);
		CREATE TABLE doc3 PARTITION OF doc FOR VALUES FROM (2000) TO (3000);
		INSERT INTO doc SELECT generate_series(0, 2999)`)
	p := newPipeline(t, source, byLog, newTarget(t, duckDB))
	p.Sources[0].More = map[string]string{"connections": "1"}
	p.dieAt(fault.PartCopied, 1)
	// At this pace the last two ranges are written long before they are recorded.
	p.Sources[0].More = map[string]string{"connections": "2", "max_rows_per_second": "1"}
	p.start()
	p.awaitTable("doc", func(table rig.TableStatus) bool { return table.RowsLoaded == 2000 })
	p.kill()
	p.Sources[0].More = nil
	p.once()
}

// Triggers report no change for a row that ends as it began, though it may be on another page by then.
func TestKilledLoadFindsRowsThatOnlyMoved(t *testing.T) {
	t.Parallel()
	source := newSource(t, testdb.Postgres)
	// With a row on each page, the table has two ranges, and room in the first.
	source.run(t, `CREATE TABLE doc (id int PRIMARY KEY, pad text) WITH (fillfactor = 10);
		INSERT INTO doc SELECT g, repeat('x', 500) FROM generate_series(1, 4200) g; DELETE FROM doc WHERE id <= 100`)
	source.run(t, "VACUUM doc")
	p := newPipeline(t, source, byTrigger, newTarget(t, sqlite))
	p.Sources[0].More = map[string]string{"connections": "1"}
	p.dieAt(fault.PartCopied, 1)
	source.run(t, "WITH gone AS (DELETE FROM doc WHERE id = 4200 RETURNING *) INSERT INTO doc TABLE gone")
	check(t, source.holds("SELECT count(*) FROM doc WHERE id = 4200 AND ctid < '(4096,0)'", 1)())
	p.once()
}

const ownTables = "SELECT count(*) FROM information_schema.tables WHERE table_schema = database() AND table_name LIKE '\\_tailrace%'"

// A working copy that stayed could keep what is hidden later. Each round changes a type, which gives each row a version.
func TestKilledPublishingLeavesNoWorkingCopy(t *testing.T) {
	forEach(t, []string{"mirror", "history", "changelog"}, func(t *testing.T, mode string) {
		source, target := newShop(t, sqliteFile), newTarget(t, mysql)
		p := newPipeline(t, source, byTrigger, target)
		p.shape("", "mode", mode)
		p.catchUp()
		own := target.number(t, ownTables)
		// The first two commits are those of the start and the catch-up.
		for nth, rounds, survived := 3, int64(1), false; !survived; nth, rounds = nth+1, rounds+1 {
			p.shape([]rig.YAML{"[item]", "[{name: item, columns: [{name: stock, type: text}]}]"}[rounds%2], "mode", mode)
			p.dieAt(fault.TableLoaded, 1)
			survived = p.survives(fault.StatementCommitted, nth, "run", "--once")
			p.catchUp()
			err := target.holds(ownTables, own)()
			if err == nil && mode == "history" {
				err = target.holds("SELECT count(*) FROM item WHERE id = 1", 1+rounds)()
			}
			if err != nil {
				t.Fatalf("after a kill at commit %d: %v", nth, err)
			}
		}
	})
}

// The table through which cascades reach another is reloaded with it. A shadow that stayed would hold the log back.
func TestKilledReloadLeavesNoShadowOfAParent(t *testing.T) {
	t.Parallel()
	source, target := newSource(t, testdb.MariaDB), newTarget(t, sqlite)
	source.run(t, `CREATE TABLE a (id int PRIMARY KEY);
		CREATE TABLE b (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES a (id) ON DELETE CASCADE);
		CREATE TABLE c (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES b (id) ON DELETE CASCADE)`)
	p := newPipeline(t, source, byLog, target)
	p.Sources[0].More = map[string]string{"connections": "1"}
	p.catchUp()
	if p.survives(fault.TableLoaded, 1, "reload", "c") {
		t.Fatal("nothing was reloaded")
	}
	source.run(t, "DROP TABLE c")
	p.catchUp()
	check(t, target.holds("SELECT count(*) FROM sqlite_schema WHERE name GLOB '_tailrace_load*'", 0)())
}

func TestKilledFirstLoadOfAHistoryRejectsOnce(t *testing.T) {
	t.Parallel()
	source, target := newSource(t, sqliteFile), newTarget(t, sqlite)
	source.run(t, "CREATE TABLE visit (id integer PRIMARY KEY, day text); INSERT INTO visit VALUES (1, 'never')")
	p := newPipeline(t, source, byTrigger, target)
	p.shape("[{name: visit, columns: [{name: day, type: date}]}]", "mode", "history")
	p.dieAt(fault.PartCopied, 1)
	p.catchUp()
	check(t, target.holds("SELECT count(*) FROM _tailrace_rejects", 1)())
}

// Rows that outlast a rollback would land twice.
func TestTargetTableWithoutTransactionsIsRefused(t *testing.T) {
	forEach(t, []string{"mirror", "changelog"}, func(t *testing.T, mode string) {
		source, target := newShop(t, sqliteFile), newTarget(t, mysql)
		target.run(t, "CREATE TABLE item (id int) ENGINE = MyISAM")
		p := newPipeline(t, source, byTrigger, target)
		p.shape("", "mode", mode)
		p.requireMention(p.expect(1, "run", "--once"), "ALTER TABLE `item` ENGINE = InnoDB")
		target.run(t, "ALTER TABLE item ENGINE = InnoDB")
		p.catchUp()
		check(t, target.holds("SELECT sum(stock) FROM item", 60)())
	})
}

// Outside WAL mode a reader and a writer wait for each other, even if both are Tailrace's.
func TestSQLiteTargetWithARollbackJournal(t *testing.T) {
	forEach(t, []string{"mirror", "history"}, func(t *testing.T, mode string) {
		source, target := newShop(t, sqliteFile), newTarget(t, sqlite)
		source.run(t, "CREATE TABLE doc (id integer PRIMARY KEY, body text)")
		target.run(t, "CREATE TABLE mine (n int)")
		p := newPipeline(t, source, byTrigger, target)
		p.shape("", "mode", mode)
		p.catchUp()
		if mode == "history" {
			// The first table's differences outgrow the cache, so the writer locks the file before the second is compared.
			p.expect(0, "teardown", "--yes")
			source.run(t, "INSERT INTO doc VALUES (1, hex(zeroblob(9000000)))")
			p.catchUp()
			check(t, target.holds("SELECT count(*) FROM doc", 1)())
			return
		}
		target.run(t, "UPDATE item SET stock = 0")
		p.expect(0, "verify", "--repair")
		check(t, target.holds("SELECT sum(stock) FROM item", 60)())
	})
}

// A change during a reload reaches both the live table and its shadow.
func TestChangeDuringAReloadIsRejectedOnce(t *testing.T) {
	forEach(t, []string{sqlite, duckDB, postgres, mysql}, func(t *testing.T, engine string) {
		source, target := newSource(t, sqliteFile), newTarget(t, engine)
		source.run(t, "CREATE TABLE visit (id integer PRIMARY KEY, day text); INSERT INTO visit VALUES (1, 'never')")
		p := newPipeline(t, source, byTrigger, target)
		p.shape("[{name: visit, columns: [{name: day, type: date}]}]", "mode", "mirror")
		p.catchUp()
		if p.survives(fault.TableLoaded, 1, "reload", "visit") {
			t.Fatal("nothing was reloaded")
		}
		source.run(t, "INSERT INTO visit VALUES (2, 'soon')")
		p.catchUp()
		rejects := map[bool]string{true: "_tailrace."}[engine == postgres || engine == duckDB] + "_tailrace_rejects"
		check(t, target.holds("SELECT count(*) FROM "+rejects, 2)())
		check(t, target.holds("SELECT count(DISTINCT row_key) FROM "+rejects, 2)())
	})
}

// Ranges that may be in the shadow already are deleted first. MySQL then locks the gap into which the others insert.
func TestResumedRangesDoNotLockEachOtherOut(t *testing.T) {
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		source := newSource(t, testdb.Postgres)
		source.run(t, "CREATE TABLE doc (id int PRIMARY KEY) PARTITION BY RANGE (id)")
		for part := range 7 {
			source.run(t, fmt.Sprintf("CREATE TABLE doc%d PARTITION OF doc FOR VALUES FROM (%d) TO (%d)", part, part*5000, (part+1)*5000))
		}
		// The first range ends before the others have stored a row.
		source.run(t, "INSERT INTO doc SELECT generate_series(4999, 34999)")
		p := newPipeline(t, source, byLog, newTarget(t, engine))
		p.Sources[0].More = map[string]string{"connections": "4"}
		p.dieAt(fault.PartCopied, 1)
		p.once()
		p.requireNoRetry()
	})
}
