package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tailrace/internal/testdb"
)

func TestTableDroppedAtTheTargetComesBackWithNoWrite(t *testing.T) {
	t.Parallel()
	target := newTarget(t, postgres)
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, target)
	p.start()
	p.converge()
	target.run(t, "DROP TABLE item")
	p.converge()
}

func TestTargetRestoredUnderTheDaemonCatchesUp(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.Postgres), newTarget(t, postgres)
	p := newPipeline(t, source, byLog, target)
	p.once()
	target.run(t, `CREATE SCHEMA backup; CREATE TABLE backup.item AS TABLE item;
		CREATE TABLE backup.subscribers AS TABLE _tailrace._tailrace_subscribers`)
	source.run(t, "INSERT INTO item VALUES (8, 8)")
	p.start()
	p.eventually(target.holds("SELECT count(*) FROM item", 4))
	target.run(t, `BEGIN; DELETE FROM item; INSERT INTO item TABLE backup.item; DELETE FROM _tailrace._tailrace_subscribers;
		INSERT INTO _tailrace._tailrace_subscribers TABLE backup.subscribers; DROP SCHEMA backup CASCADE; COMMIT`)
	source.run(t, "INSERT INTO item VALUES (9, 9)")
	p.converge()
	p.requireNoReload()
}

// backUp uses the engine's own tool, or copies the file.
func (d *database) backUp(t *testing.T) (restore func()) {
	t.Helper()
	if d.hosted == nil {
		path := strings.TrimPrefix(d.url, d.engine+":")
		content, err := os.ReadFile(path)
		check(t, err)
		return func() { check(t, os.WriteFile(path, content, 0o600)) }
	}
	dump := d.dump(t, map[string][]string{postgres: {"--clean"}}[d.engine]...)
	return func() { d.run(t, dump) }
}

func (d *database) dump(t *testing.T, options ...string) string {
	t.Helper()
	server := d.hosted.Server
	command := map[string][]string{
		postgres: {"pg_dump", "--no-owner", d.url},
		mysql:    {"mariadb-dump", "--no-defaults", "--skip-comments", "--host=127.0.0.1", fmt.Sprint("--port=", server.Port), "--user=root", d.hosted.Name},
	}[d.engine]
	program, err := server.Flavor.Program(command[0])
	check(t, err)
	dump, err := exec.Command(program, append(command[1:], options...)...).Output()
	check(t, err)
	return string(dump)
}

func TestTargetRestoredFromAnOlderBackup(t *testing.T) {
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		b, target := newBank(t, newSource(t, testdb.Postgres), 1000), newTarget(t, engine)
		p := newPipeline(t, b.database, byLog, target)
		p.once()
		restore := target.backUp(t)
		for _, logIsLost := range []bool{false, true} {
			stopTrade := b.trade(t)
			p.start()
			p.awaitFlow()
			p.stop()
			restore()
			if logIsLost {
				check(t, os.RemoveAll(filepath.Dir(p.segments()[0])))
			}
			stopTrade()
			if p.once(); !logIsLost {
				p.requireNoReload()
			}
		}
	})
}

func TestClickHouseRestoredFromAnOlderBackup(t *testing.T) {
	t.Parallel()
	source, c := newShop(t, testdb.Postgres), newClickHouse(t)
	p := newEventPipeline(t, source, c.sink().url)
	p.expect(0, "run", "--once")
	c.expect(t, "CREATE TABLE backup AS item", "")
	c.expect(t, "INSERT INTO backup SELECT * FROM item", "")
	source.run(t, "DELETE FROM item WHERE id = 2")
	p.expect(0, "run", "--once")
	p.requireNoReload()
	c.expect(t, "TRUNCATE TABLE item", "")
	c.expect(t, "INSERT INTO item SELECT * FROM backup", "")
	source.run(t, sell)
	p.requireMention(p.expect(0, "run", "--once"), "restore")
	check(t, c.sink().equal(source, "item", "id", "stock")())
}

// Each mishap is followed by a write, which must not hide it.
func TestEventTargetLosesWhatItTook(t *testing.T) {
	forAllAtOnce(t, eventEngines, func(t *testing.T, engine string) {
		source, target := newShop(t, testdb.Postgres), sink{}
		var mishaps []func()
		switch engine {
		case kafka:
			b := newBroker(t)
			target = b.sink("?schemas=false")
			mishaps = append(mishaps, func() { b.deleteTopic(t, "source.public.item") })
		case parquet:
			dir, backup := t.TempDir(), t.TempDir()
			target = parquetSink(dir)
			mishaps = append(mishaps, func() {
				check(t, os.CopyFS(backup, os.DirFS(dir)))
				check(t, os.RemoveAll(dir))
			}, func() { check(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(backup)))) })
		default:
			c := newClickHouse(t)
			target = c.sink()
			mishaps = append(mishaps, func() {
				c.expect(t, "CREATE TABLE backup AS item", "")
				c.expect(t, "INSERT INTO backup SELECT * FROM item WHERE id > 1", "")
				c.expect(t, "EXCHANGE TABLES backup AND item", "")
			}, func() { // This is what a stale daemon may send after a load.
				c.expect(t, "INSERT INTO item (id, _version) VALUES (99, 1)", "")
			})
		}
		p := newEventPipeline(t, source, target.url)
		equal := target.equal(source, "item", "id", "stock")
		p.Env = hasty
		p.start()
		for i, mishap := range mishaps {
			p.eventually(equal)
			p.expect(0, "reload", "item") // That returns once the progress is stored.
			mishap()
			source.run(t, fmt.Sprintf("INSERT INTO item VALUES (%d, 0)", 10+i))
		}
		p.eventually(equal)
		p.stop()
	})
}

func TestTargetRestoredTableByTableUnderTheDaemon(t *testing.T) {
	forAllAtOnce(t, []string{postgres, mysql}, func(t *testing.T, engine string) {
		source, target := newShop(t, testdb.Postgres), newTarget(t, engine)
		source.run(t, "CREATE TABLE visit (n int); INSERT INTO visit VALUES (1)")
		p := newPipeline(t, source, byLog, target)
		p.once()
		whole := target.dump(t, map[string][]string{postgres: {"--clean"}}[engine]...)
		part := target.dump(t, map[string][]string{postgres: {"--clean", "--table=visit"}, mysql: {"visit"}}[engine]...)
		nextSecond := time.Now().Truncate(time.Second).Add(1100 * time.Millisecond) // MySQL dates a table by the second.
		p.Env = hasty
		p.start()
		source.run(t, "INSERT INTO visit VALUES (2)")
		p.converge()
		p.expect(0, "verify") // The applier has looked at the target by then.
		time.Sleep(time.Until(nextSecond))
		target.run(t, part)
		p.converge()
		p.requireMention(p.output(), "at the target")

		p.expect(0, "verify")
		target.run(t, whole)
		source.run(t, "INSERT INTO visit VALUES (3)")
		p.awaitError(engine, "restore from a dump")
		p.requireMention(p.expect(1, "status"), "tailrace resume "+engine)
		p.expect(0, "resume", engine)
		p.converge()
	})
}

func TestTableMadeAnewAtEachMySQLIsLoadedAgain(t *testing.T) {
	forAllAtOnce(t, testdb.MySQLFlavors(), func(t *testing.T, flavor testdb.Flavor) {
		target := hosted(flavor.Shared(t).Database(t))
		p := newPipeline(t, newShop(t, sqliteFile), byTrigger, target)
		p.once()
		nextSecond := time.Now().Truncate(time.Second).Add(1100 * time.Millisecond)
		p.Env = hasty
		p.start()
		p.expect(0, "verify")
		time.Sleep(time.Until(nextSecond))
		p.requireNoReload()
		target.run(t, "CREATE TABLE restored LIKE item; RENAME TABLE item TO former, restored TO item; DROP TABLE former")
		p.converge()
	})
}

// MariaDB dates a table by the last change to its file's inode, which an upgrade of the package makes.
func TestMariaDBsFilesTouchedDuringARestartAreNoRestore(t *testing.T) {
	t.Parallel()
	server := testdb.MariaDB.Private(t)
	source, target := newShop(t, sqliteFile), hosted(server.Database(t))
	source.run(t, "CREATE TABLE visit (n int)")
	p := newPipeline(t, source, byTrigger, target)
	p.once()
	nextSecond := time.Now().Truncate(time.Second).Add(1100 * time.Millisecond)
	p.Env = hasty
	p.start()
	p.expect(0, "verify")
	server.Stop()
	time.Sleep(time.Until(nextSecond))
	files, _ := filepath.Glob(filepath.Join(server.DataDir(), target.hosted.Name, "*.frm"))
	if len(files) == 0 {
		t.Fatal("the tables have no files")
	}
	for _, file := range files {
		check(t, os.Chmod(file, 0o660))
	}
	check(t, server.Start())
	target.run(t, "DROP TABLE visit") // Once that is back, the applier has looked at all tables.
	p.converge()
	p.requireSilence(p.output(), "table=item reason")
}

// The copy has the first one's name at the source, and at the target.
func TestDaemonOnACopyOfTheStateDirectory(t *testing.T) {
	forAllAtOnce(t, sourceKinds, func(t *testing.T, kind sourceKind) {
		b, target := newBank(t, newSource(t, kind.flavor), 1000), newTarget(t, postgres)
		first, second := newPipeline(t, b.database, kind.capture, target), newPipeline(t, b.database, kind.capture, target)
		first.once()
		check(t, os.CopyFS(second.StateDir, os.DirFS(first.StateDir)))
		stopTrade := b.trade(t)
		_, stopAudits := b.auditAll(t, first.targets)
		first.start()
		first.awaitFlow()
		second.start()
		first.awaitError(postgres, "taken over")
		// The first stays up, and has to leave the source to the second.
		second.awaitFlow()
		stopTrade()
		second.converge()
		first.requireMention(first.expect(1, "status"), "capture rests")
		stopAudits()
	})
}

func TestLaterApplierFencesOutTheEarlier(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.Postgres), newTarget(t, postgres)
	first, second := newPipeline(t, source, byLog, target), newPipeline(t, source, byLog, target)
	first.start()
	first.converge()
	second.once()
	source.run(t, sell)
	// If it ended, a service manager would start it again, and it would take the target back.
	first.awaitError(postgres, "taken over")
	first.requireMention(first.expect(1, "status"), "is stopped", "tailrace resume postgres")
	second.once()
	first.expect(0, "resume", postgres)
	source.run(t, `DELETE FROM item WHERE id = 4`)
	first.converge()
	first.stop()
}

func TestManyTablesAreReloadedWithinTheTargetsLocks(t *testing.T) {
	t.Parallel()
	var tables strings.Builder
	for i := range 400 {
		fmt.Fprintf(&tables, "CREATE TABLE t%d (id integer PRIMARY KEY, name text); INSERT INTO t%[1]d VALUES (1, 'a');", i)
	}
	source := newSource(t, sqliteFile)
	source.run(t, "BEGIN;"+tables.String()+"COMMIT")
	target := hosted(testdb.Postgres.Private(t, "max_locks_per_transaction=32", "max_connections=20", "max_wal_senders=0").Database(t))
	p := newPipeline(t, source, byTrigger, target)
	for range 2 {
		p.expect(0, "load", source.url, target.url, "--state-dir", p.StateDir)
	}
	check(t, target.holds("SELECT count(*) FROM t399", 1)())
}
