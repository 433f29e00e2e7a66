package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

// threeModes has the same table in each mode.
const threeModes = `[{name: hist, mode: history}, {name: soft, mode: soft_delete}, {name: log, mode: changelog}]`

// onAll runs statements in which # stands for each of those tables in turn.
func (p *pipeline) onAll(statements string) {
	p.t.Helper()
	var script string
	for _, table := range []string{"hist", "soft", "log"} {
		script += strings.ReplaceAll(statements, "#", table) + ";\n"
	}
	p.source.run(p.t, script)
}

// requirePast checks a column of the three tables. In history and soft deletes, 1 marks the rows that have ended.
func (p *pipeline) requirePast(column, history, soft, log string) {
	p.t.Helper()
	p.requireRows("SELECT id, "+column+", CASE WHEN _valid_to IS NULL THEN 0 ELSE 1 END FROM @hist ORDER BY id, _valid_from", history)
	p.requireRows("SELECT id, "+column+", CASE WHEN _deleted_at IS NULL THEN 0 ELSE 1 END FROM @soft ORDER BY id", soft)
	p.requireRows("SELECT id, _op, CASE WHEN _op <> 'delete' THEN "+column+" END FROM @log ORDER BY coalesce(id, 0), _offset", log)
	p.requireRows(`SELECT count(*) FROM @hist a WHERE a._valid_to <= a._valid_from OR EXISTS (SELECT 1 FROM @hist b
		WHERE b.id = a.id AND b._valid_from > a._valid_from AND (a._valid_to IS NULL OR b._valid_from < a._valid_to))`, "0")
}

func TestModesKeepThePast(t *testing.T) {
	spread(t, sourceKinds, func(t *testing.T, p *pipeline) {
		p.onAll("CREATE TABLE # (id integer PRIMARY KEY, n int); INSERT INTO # VALUES (1, 10), (2, 20), (3, 30)")
		p.shape(threeModes)
		p.catchUp()
		p.onAll("UPDATE # SET n = 11 WHERE id = 1; DELETE FROM # WHERE id IN (2, 3); INSERT INTO # VALUES (4, 40)")
		p.catchUp()
		p.onAll("INSERT INTO # VALUES (2, 21); UPDATE # SET id = 5 WHERE id = 4")
		p.expect(0, "verify")
		p.requirePast("n", "1,10,1 1,11,0 2,20,1 2,21,0 3,30,1 4,40,1 5,40,0", "1,11,0 2,21,0 3,30,1 4,40,1 5,40,0",
			"1,insert,10 1,update,11 2,insert,20 2,delete,- 2,insert,21 3,insert,30 3,delete,- 4,insert,40 4,delete,- 5,insert,40")
		p.requireNoReload()
	})
}

func TestHistoryHasOneVersionPerTransaction(t *testing.T) {
	spread(t, []sourceKind{postgresLog, mariaDBLog}, func(t *testing.T, p *pipeline) {
		p.onAll("CREATE TABLE # (id integer PRIMARY KEY, n int); INSERT INTO # VALUES (1, 0)")
		p.shape(threeModes)
		p.catchUp()
		p.onAll(`UPDATE # SET n = 1; BEGIN; UPDATE # SET n = 2; UPDATE # SET n = 3; INSERT INTO # VALUES (2, 0); DELETE FROM # WHERE id = 2; COMMIT;
			UPDATE # SET n = 4; TRUNCATE #; INSERT INTO # VALUES (3, 0)`)
		p.catchUp()
		p.requirePast("n", "1,0,1 1,1,1 1,3,1 1,4,1 3,0,0", "1,4,1 3,0,0",
			"-,truncate,- 1,insert,0 1,update,1 1,update,2 1,update,3 1,update,4 2,insert,0 2,delete,- 3,insert,0")
		p.requireRows("SELECT a.n, b.n FROM @hist a JOIN @hist b ON b.id = a.id AND b._valid_from = a._valid_to ORDER BY 1", "0,1 1,3 3,4")
		p.requireNoReload()
	})
}

func TestHistoryOfATransactionInChunksHasWholeRowsAndItsCommitTime(t *testing.T) {
	spread(t, []sourceKind{postgresLog}, func(t *testing.T, p *pipeline) {
		p.source.run(t, `CREATE TABLE doc (id int PRIMARY KEY, n int, body text); ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
			INSERT INTO doc VALUES (0, 0, repeat('x', 9000))`)
		p.shape("", "mode", "history")
		p.catchUp()
		p.source.run(t, `BEGIN; UPDATE doc SET n = 1; INSERT INTO doc SELECT g, 0, repeat('y', 1000000) FROM generate_series(1, 9) g;
			UPDATE doc SET n = 2 WHERE id = 0; DELETE FROM doc WHERE id = 1; COMMIT`)
		committed := p.source.number(t, "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint")
		p.dieAt(fault.RowsWritten, 1)
		p.catchUp()
		p.requireRows("SELECT id, n, length(body) FROM @doc WHERE id < 3 ORDER BY 1, 2", "0,0,9000 0,2,9000 2,0,1000000")
		p.requireRows("SELECT count(*), count(DISTINCT _valid_from) FROM @doc", "10,2")
		if target := p.targets[0]; target.engine == postgres {
			if recorded := target.number(t, "SELECT (extract(epoch FROM max(_valid_from)) * 1e6)::bigint FROM doc"); recorded > committed {
				t.Fatalf("the version begins %d µs after its commit", recorded-committed)
			}
		}
		p.requireNoReload()
	})
}

func TestReloadsAndSchemaChangesEraseNoHistory(t *testing.T) {
	spread(t, []sourceKind{postgresLog}, func(t *testing.T, p *pipeline) {
		p.onAll("CREATE TABLE # (id int PRIMARY KEY, n int, gone int, email text); INSERT INTO # VALUES (1, 10, 1, 'a'), (2, 20, 2, 'b'), (3, 30, 3, 'c')")
		p.shape(threeModes)
		p.catchUp()
		p.onAll("ALTER TABLE # DROP gone; ALTER TABLE # RENAME n TO m; ALTER TABLE # ADD more int DEFAULT 7; UPDATE # SET m = 11 WHERE id = 1")
		p.expect(0, "reload", "--all")
		p.requirePast("gone", "1,1,1 1,-,0 2,2,0 3,3,0", "1,-,0 2,2,0 3,3,0", "1,insert,1 1,update,- 2,insert,2 3,insert,3")
		p.requireNoReload()

		// A rewrite hides these changes from the stream.
		p.onAll("ALTER TABLE # ALTER m TYPE bigint USING CASE id WHEN 1 THEN 12 ELSE m END; DELETE FROM # WHERE id = 2; INSERT INTO # VALUES (4, 40, 'd')")
		p.requireMention(p.catchUp(), "stale")
		const history, soft = "1,10,1 1,11,1 1,12,0 2,20,1 3,30,0 4,40,0", "1,12,0 2,20,1 3,30,0 4,40,0"
		p.requirePast("m", history, soft, "1,insert,10 1,update,11 1,update,12 2,insert,20 2,delete,- 3,insert,30 4,insert,40")

		p.onAll("ALTER TABLE # ALTER more TYPE text USING 'seven'")
		p.shape(`[{name: hist, mode: history, hash: email}, {name: soft, mode: soft_delete, exclude: email}, {name: log, mode: changelog, exclude: email}]`)
		p.expect(0, "verify")
		p.requireColumns("@log", "_committed_at,_offset,_op,gone,id,m,more,more_before")
		p.requireRows("SELECT m, more_before, more, length(email) FROM @hist WHERE id = 3 ORDER BY _valid_from", "30,7,-,- 30,-,seven,64")

		p.shape(`[hist]`)
		p.requireMention(p.expect(1, "run", "--once"), "history", "erase")
		p.requireRows("SELECT count(*) FROM @hist", "9")
	})
}

func TestChangelogPicksEventsAndKnowsWhatTheFilterLetIn(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newSource(t, testdb.Postgres), byLog, newTargets(t, targetEngines()...)...)
	p.Sources[0].AlterSource = new(false)
	p.source.run(t, shopTable)
	p.once()
	p.shape(`[{name: item, where: stock > 15}]`, "mode", "changelog")
	p.catchUp()
	p.source.run(t, "UPDATE item SET stock = 11 WHERE id = 1; UPDATE item SET stock = 21 WHERE id = 2; UPDATE item SET stock = 0 WHERE id = 3; UPDATE item SET stock = 16 WHERE id = 1")
	p.catchUp()
	p.shape(`[{name: item, where: stock > 15, events: [insert, delete]}]`, "mode", "changelog")
	p.catchUp()
	p.source.run(t, "UPDATE item SET stock = 99 WHERE id = 1; DELETE FROM item WHERE id > 1")
	p.expect(0, "verify")
	p.requireRows("SELECT id, _op FROM @item ORDER BY _offset, id", "2,insert 3,insert 2,update 3,delete 1,insert 2,delete")
}

func TestHistoryRecordsCascadesAndRepairs(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newSource(t, testdb.MariaDB), byLog, newTarget(t, postgres))
	p.source.run(t, shopTable+`CREATE TABLE part (id int PRIMARY KEY, item int, FOREIGN KEY (item) REFERENCES item (id) ON DELETE CASCADE);
		INSERT INTO part VALUES (1, 1), (2, 2)`)
	p.shape("", "mode", "history")
	p.catchUp()
	p.source.run(t, "DELETE FROM item WHERE id = 1")
	p.catchUp()
	p.requireRows("SELECT id, count(_valid_to) FROM part GROUP BY 1 ORDER BY 1", "1,1 2,0")
	p.targets[0].run(t, "UPDATE item SET stock = 0 WHERE id = 2")
	p.expect(1, "verify")
	p.expect(0, "verify", "--repair")
	p.requireRows("SELECT id, stock, _valid_to IS NULL FROM item ORDER BY id, _valid_from", "1,10,false 2,0,false 2,20,true 3,30,true")
}

func TestSyncKeepsHistoryThroughLostState(t *testing.T) {
	spread(t, []sourceKind{sqliteTrigger}, func(t *testing.T, p *pipeline) {
		p.source.run(t, shopTable+"CREATE TABLE hit (page text); INSERT INTO hit VALUES ('a'), ('a'), ('b')")
		sync := func() {
			for _, target := range p.targets {
				p.expect(0, "sync", "--once", "--mode", "history", "--state-dir", p.StateDir+target.engine, p.source.url, target.url)
			}
		}
		sync()
		for _, target := range p.targets {
			check(t, os.RemoveAll(p.StateDir+target.engine+"/sources/source/log"))
		}
		p.source.run(t, sell+"DELETE FROM hit WHERE rowid = 1; INSERT INTO hit VALUES ('b'), ('b')")
		sync()
		p.requireRows("SELECT id, stock FROM item ORDER BY id, _valid_from", "1,10 1,9 2,20 3,30 4,0")
		p.requireRows("SELECT page, _op, count(*) FROM hit GROUP BY 1, 2 ORDER BY 1, 2", "a,delete,1 a,insert,2 b,insert,3")
	})
}

func TestKeylessTableSaysThatItIsAChangelog(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newSource(t, sqliteFile), byTrigger, newTarget(t, sqlite))
	p.source.run(t, "CREATE TABLE hit (page text)")
	p.shape("", "mode", "soft_delete")
	for _, args := range [][]string{{"check"}, {"run", "--once"}, {"status"}} {
		p.requireMention(p.expect(0, args...), "hit", "as a changelog and not as soft_delete")
	}
}

var createdTable = regexp.MustCompile(`(?i)create table (\w+) \(`)

// TestModesHoldEveryValue runs cases in which values, keys or definitions are odd.
func TestModesHoldEveryValue(t *testing.T) {
	type trial struct {
		kind       sourceKind
		name, mode string
	}
	forEach(t, []trial{
		{postgresLog, "numbers", "history"}, {postgresLog, "times", "changelog"}, {postgresLog, "key-reuse", "soft_delete"},
		{postgresLog, "ddl-rename-drop-retype", "history"}, {mariaDBLog, "keyless", "changelog"}, {sqliteTrigger, "loose-types", "history"},
	}, func(t *testing.T, trial trial) {
		source := newSource(t, trial.kind.flavor)
		cases := readCases(t, source.engine)
		c := cases[slices.IndexFunc(cases, func(c sqlCase) bool { return c.name == trial.name })]
		source.run(t, c.setup)
		p := newPipeline(t, source, trial.kind.capture, newTargets(t, targetEngines()...)...)
		p.shape("", "mode", trial.mode)
		p.catchUp()
		for _, round := range c.rounds {
			source.run(t, round)
			p.expect(0, "verify")
		}
		count := func() (rows int64) {
			for _, match := range createdTable.FindAllStringSubmatch(c.setup, -1) {
				p.inTargets("SELECT count(*) FROM @"+match[1], func(target *database, query string) { rows += target.number(t, query) })
			}
			return rows
		}
		before := count()
		p.expect(0, "reload", "--all")
		if after := count(); after != before || before == 0 {
			t.Fatalf("a reload of equal tables turned %d rows into %d", before, after)
		}
	})
}

func TestKilledReloadRecordsItsDifferencesOnce(t *testing.T) {
	forEach(t, []string{postgres, mysql}, func(t *testing.T, engine string) {
		p := newPipeline(t, newSource(t, testdb.Postgres), byLog, newTarget(t, engine))
		p.onAll("CREATE TABLE # (id int PRIMARY KEY, n int); INSERT INTO # VALUES (1, 10), (2, 20)")
		p.shape(threeModes)
		p.dieAt(fault.Publishing, 1)
		p.catchUp()
		p.onAll("ALTER TABLE # ALTER n TYPE bigint USING CASE id WHEN 1 THEN 11 ELSE n END")
		p.dieAt(fault.Publishing, 1)
		p.catchUp()
		p.requirePast("n", "1,10,1 1,11,0 2,20,0", "1,11,0 2,20,0", "1,insert,10 1,update,11 2,insert,20")
	})
}

func TestNewlyHashedKeyStartsNewVersions(t *testing.T) {
	spread(t, []sourceKind{sqliteTrigger}, func(t *testing.T, p *pipeline) {
		p.source.run(t, shopTable)
		p.shape("", "mode", "history")
		p.catchUp()
		p.shape("[{name: item, hash: id}]", "mode", "history")
		p.catchUp()
		p.source.run(t, "DELETE FROM item WHERE id > 1")
		p.expect(0, "verify")
		p.requireRows("SELECT coalesce(length(id), 0), count(*), count(_valid_to) FROM item GROUP BY 1 ORDER BY 1", "0,3,3 64,3,2")
	})
}
