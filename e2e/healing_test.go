package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"tailrace/internal/fault"
	"tailrace/internal/oracle"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

func inState(state string) func(rig.TableStatus) bool {
	return func(table rig.TableStatus) bool { return table.State == state }
}

var copiedRows = regexp.MustCompile(`table copied .*rows=(\d+)`)

func TestKilledReloadResumesAtTheRemainingRanges(t *testing.T) {
	const rows = 70_000
	forEach(t, []string{postgres, duckDB}, func(t *testing.T, engine string) {
		source := newSource(t, testdb.Postgres)
		// With a row on every fourth of a page, the table has five ranges.
		source.run(t, `CREATE TABLE doc (id int PRIMARY KEY, n int, pad text, body text) WITH (fillfactor = 10);
			ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
			INSERT INTO doc SELECT g, 0, repeat('x', 150), CASE WHEN g % 10000 = 1 THEN repeat(g::text, 9000) END FROM generate_series(1, `+strconv.Itoa(rows)+`) g`)
		p := newPipeline(t, source, byLog, newTarget(t, engine))
		p.Sources[0].More = map[string]string{"connections": "1"}
		p.dieAt(fault.PartCopied, 2)
		// Rows change, move and go on both sides of the point that the load had reached.
		source.run(t, `UPDATE doc SET n = 1 WHERE id % 5000 = 1; DELETE FROM doc WHERE id % 5000 = 2;
			UPDATE doc SET id = -id WHERE id % 20000 = 1; INSERT INTO doc VALUES (0, 0, '', '')`)
		p.dieAt(fault.PartCopied, 1)
		source.run(t, `UPDATE doc SET n = 2 WHERE id % 7000 = 1; DELETE FROM doc WHERE id % 7000 = 3`)
		output := p.expect(0, "run", "--once")
		check(t, p.compare(p.targets...))
		if copied, _ := strconv.Atoi(copiedRows.FindStringSubmatch(output)[1]); copied > rows/2 {
			t.Fatalf("the last attempt copied %d of %d rows", copied, rows)
		}
		p.requireNoReload()
	})
}

func TestManualReloadWaitsForItsOperator(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.Postgres), newTarget(t, postgres)
	source.run(t, "CREATE TABLE other (id int PRIMARY KEY)")
	p := newPipeline(t, source, byLog, target)
	p.Subscribers[0].More = map[string]string{"reload": "manual"}
	p.once()
	target.run(t, `CREATE VIEW total AS SELECT sum(stock) AS n FROM item; CREATE VIEW twice AS SELECT 2 * n AS n FROM total;
		GRANT SELECT ON twice TO PUBLIC; COMMENT ON VIEW twice IS 'mine'; ALTER TABLE item ADD note text DEFAULT 'kept'`)
	source.run(t, "ALTER TABLE item ALTER stock TYPE numeric USING stock / 10.0; INSERT INTO other VALUES (1)")
	p.requireMention(p.expect(1, "run", "--once"), "item", "stale", "tailrace reload")
	check(t, target.holds("SELECT count(*) FROM other", 1)())
	check(t, target.holds("SELECT n FROM total", 60)())

	p.start()
	p.awaitTable("item", inState("stale"))
	p.requireMention(p.expect(2, "reload", "itme"), "itme")
	p.expect(0, "reload", "item")
	check(t, target.holds(`SELECT n::int FROM twice WHERE has_table_privilege('public', 'twice', 'SELECT')
		AND obj_description('twice'::regclass) = 'mine'`, 12)())
	check(t, target.holds("SELECT count(*) FROM item WHERE note = 'kept'", 3)())
}

func TestNewTablesAndColumnsCanBeIgnored(t *testing.T) {
	forEach(t, []sourceKind{postgresLog, mariaDBLog, sqliteTrigger}, func(t *testing.T, kind sourceKind) {
		source, target := newShop(t, kind.flavor), newTarget(t, sqlite)
		p := newPipeline(t, source, kind.capture, target)
		p.Sources[0].More = map[string]string{"new_tables": "ignore", "new_columns": "ignore"}
		p.once()
		source.run(t, `CREATE TABLE later (id integer PRIMARY KEY); ALTER TABLE item ADD secret varchar(9) DEFAULT 'old';
			INSERT INTO item VALUES (4, 40, 'new'); UPDATE item SET stock = 0, secret = 'changed' WHERE id = 1`)
		for _, command := range [][]string{{"run", "--once"}, {"verify"}, {"reload", "item"}} {
			p.expect(0, command...)
			check(t, target.holds("SELECT sum(stock) FROM item", 90)())
			check(t, target.holds("SELECT count(*) FROM sqlite_schema WHERE name = 'later' OR name = 'item' AND sql LIKE '%secret%'", 0)())
		}
		p.Sources[0].More = nil
		p.once()
	})
}

func TestAnotherOrEmptySourceNeverEmptiesTheTarget(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.Postgres), newTarget(t, sqlite)
	p := newPipeline(t, source, byLog, target)
	p.once()
	intact := target.holds("SELECT sum(stock) FROM item", 60)

	p.dropSlots(source)
	source.run(t, "DELETE FROM item")
	p.requireMention(p.expect(1, "run", "--once"), "no rows", "tailrace reload")
	p.requireMention(p.expect(1, "verify", "--repair"), "tailrace reload")
	source.run(t, "INSERT INTO item VALUES (7, 7)")
	p.expect(1, "run", "--once")
	check(t, intact())

	p.source = newSource(t, testdb.Postgres)
	p.source.run(t, "CREATE TABLE item (id integer PRIMARY KEY, stock int); INSERT INTO item VALUES (5, 5)")
	p.Sources[0].URL = p.source.url
	p.requireMention(p.expect(1, "run", "--once"), "another database", "--new-source")
	check(t, intact())
	p.expect(0, "reload", "--new-source")
	p.source.run(t, sell)
	p.once()
}

func TestTwoSourcesNeverShareATable(t *testing.T) {
	t.Parallel()
	target := newTarget(t, postgres)
	empty := newSource(t, sqliteFile)
	empty.run(t, "CREATE TABLE item (id integer PRIMARY KEY, stock int)")
	first, second := newPipeline(t, empty, byTrigger, target), newPipeline(t, newShop(t, testdb.Postgres), byLog, target)
	first.once()
	second.requireMention(second.expect(1, "run", "--once"), "item", "--adopt")
	second.Subscribers[0].More = map[string]string{"adopt": "true"}
	second.once()
	first.requireMention(first.expect(1, "run", "--once"), "item", "--adopt")
}

func TestRepairMendsRowsThatKeepChanging(t *testing.T) {
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		source, target := newSource(t, testdb.Postgres), newTarget(t, engine)
		source.run(t, `CREATE TABLE hot (id int PRIMARY KEY, n int, body text); ALTER TABLE hot ALTER body SET STORAGE EXTERNAL;
			INSERT INTO hot SELECT g, 0, repeat(g::text, 9000) FROM generate_series(1, 5) g;
			CREATE TABLE hit (n int); INSERT INTO hit VALUES (1), (1), (1), (2)`)
		p := newPipeline(t, source, byLog, target)
		p.once()
		target.run(t, fmt.Sprintf("UPDATE %s SET body = 'wrong' WHERE id < 3; DELETE FROM %s WHERE n = 1; INSERT INTO %[2]s VALUES (2), (NULL)",
			target.name(source, "hot"), target.name(source, "hit")))
		db, err := oracle.Open(source.url)
		check(t, err)
		defer db.Close()
		// No update sends the damaged cell, and one of the rows keeps changing its key.
		stop := background(t, 5*time.Millisecond, func() error {
			_, err := db.Exec("UPDATE hot SET n = n + 1, id = CASE abs(id) WHEN 1 THEN -id ELSE id END; INSERT INTO hit VALUES (3)")
			return err
		})
		p.start()
		p.awaitTable("hot", inState("live"))
		output := p.expect(0, "verify", "--repair")
		p.requireMention(output, "0 missing, 0 extra, 2 changed", "3 missing, 2 extra")
		if strings.Count(output, "repaired") != 2 {
			t.Fatal("the tables were not mended row by row")
		}
		stop()
		p.converge()
		p.requireNoReload()
	})
}

func TestScheduledVerifyReportsADifference(t *testing.T) {
	t.Parallel()
	target := newTarget(t, postgres)
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, target)
	p.once()
	target.run(t, "UPDATE item SET stock = 0")
	p.Subscribers[0].More = map[string]string{"verify_every": "1s"}
	p.start()
	p.eventually(func() error {
		if output := p.expect(0, "status", "--json"); !regexp.MustCompile(`"different":\s*\[\s*"item"`).MatchString(output) {
			return fmt.Errorf("status is %s", output)
		}
		return nil
	})
}

func TestColumnOfInterruptedDDLIsNotTakenForAUsers(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.MariaDB), newTarget(t, mysql)
	p := newPipeline(t, source, byLog, target)
	p.once()
	source.run(t, "ALTER TABLE item ADD brief int")
	p.dieAt(fault.Altered, 1)
	source.run(t, "ALTER TABLE item DROP brief")
	p.once()
}

func TestDatabaseMadeAnewNeverEmptiesTheTarget(t *testing.T) {
	t.Parallel()
	const tables = "CREATE TABLE item (id integer PRIMARY KEY, stock int); CREATE TABLE other (id integer PRIMARY KEY);"
	source, target := newSource(t, testdb.MariaDB), newTarget(t, sqlite)
	source.run(t, tables+"INSERT INTO item VALUES (1, 10)")
	p := newPipeline(t, source, byLog, target)
	p.once()
	source.run(t, fmt.Sprintf("DROP DATABASE %s; CREATE DATABASE %[1]s; USE %[1]s;", source.hosted.Name)+tables)
	p.requireMention(p.expect(1, "run", "--once"), "no rows", "tailrace reload --all")
	check(t, target.holds("SELECT sum(stock) FROM item", 10)())
	p.expect(0, "reload", "--all")
	p.once()
}

// dropSlots tries again while a backend holds a slot, which it can for a moment after its client has ended.
func (p *pipeline) dropSlots(source *database) {
	p.t.Helper()
	p.eventually(func() error {
		return source.script("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()")
	})
}
