package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"tailrace/internal/fault"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

func newEventPipeline(t *testing.T, source *database, url string) *pipeline {
	t.Helper()
	p := newPipeline(t, source, byLog)
	p.Subscribe("events", url)
	return p
}

const largeText = `(SELECT string_agg(md5(g::text), '') FROM generate_series(1, 400) g)`

func TestEventsFollowEveryKindOfChange(t *testing.T) {
	forEach(t, eventEngines, func(t *testing.T, engine string) {
		source, target := newShop(t, testdb.Postgres), newSink(t, engine)
		source.run(t, `ALTER TABLE item ADD note text; UPDATE item SET note = `+largeText+` WHERE id < 3`)
		p := newEventPipeline(t, source, target.url)
		columns := []string{"id", "stock", "note"}
		step := func(statements string) {
			t.Helper()
			source.run(t, statements)
			p.expect(0, "run", "--once")
			check(t, target.equal(source, "item", columns...)())
		}
		p.expect(0, "check")
		step(`SELECT 1`)
		step(`UPDATE item SET stock = 0 WHERE id = 1; UPDATE item SET id = 7 WHERE id = 2; DELETE FROM item WHERE id = 3; INSERT INTO item VALUES (3, NULL, 'é')`)
		step(`INSERT INTO item VALUES (8); TRUNCATE item; INSERT INTO item VALUES (1, 1, 'a'), (9, 9, 'b')`)
		step(`ALTER TABLE item ADD colour text`)
		columns = append(columns, "colour")
		step(`UPDATE item SET colour = 'red'`)
		p.requireNoReload()

		step(`DELETE FROM item WHERE id = 9; ALTER TABLE item ALTER stock TYPE bigint USING stock + 5`)
		source.run(t, `CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1), (2)`)
		step(`ALTER TABLE item DROP note; ALTER TABLE item ADD note text; UPDATE item SET stock = 2`)
		check(t, target.equal(source, "later", "id")())

		// What was deleted while no state was kept has to go at the target too.
		p.expect(0, "teardown", "--yes")
		check(t, os.RemoveAll(p.StateDir))
		step(`DELETE FROM item; INSERT INTO item (id) VALUES (4)`)
	})
}

func TestEventsSurviveKillsAndReloadsUnderWrites(t *testing.T) {
	forEach(t, eventEngines, func(t *testing.T, engine string) {
		source, target := newShop(t, testdb.Postgres), newSink(t, engine)
		source.run(t, `INSERT INTO item SELECT g, g FROM generate_series(4, 3000) g`)
		p := newEventPipeline(t, source, target.url)
		p.Sources[0].More = map[string]string{"max_rows_per_second": "2000"}
		var writing sync.WaitGroup
		var done atomic.Bool
		stopWriting := func() { done.Store(true); writing.Wait() }
		defer stopWriting()
		writing.Go(func() {
			for i := 1; !done.Load(); i++ {
				// Each row is touched once, so that nothing lost is made good later.
				statements := `UPDATE item SET stock = -1 WHERE id = %d; DELETE FROM item WHERE id = 1000 + %[1]d;
					UPDATE item SET id = -id WHERE id = 2000 + %[1]d; INSERT INTO item VALUES (100000 + %[1]d); SELECT pg_sleep(0.02)`
				if err := source.script(fmt.Sprintf(statements, i)); err != nil {
					t.Error(err)
					return
				}
			}
		})
		for _, nth := range []int{2, 3, 5} {
			p.dieAt(fault.EventsAcknowledged, nth)
		}
		if engine == parquet {
			p.dieAt(fault.FilesRecorded, 2)
		}
		p.start()
		p.awaitTable("item", func(table rig.TableStatus) bool { return table.State == "live" })
		p.expect(0, "reload", "item")
		p.kill()
		p.start()
		stopWriting()
		source.run(t, sell)
		p.eventually(target.equal(source, "item", "id", "stock"))
		p.stop()
		if dir, found := strings.CutPrefix(strings.Split(target.url, "?")[0], "parquet:"); found {
			twice, err := inDuckDB(`SELECT _offset::text FROM ` + parquetFiles(dir, "item") + ` WHERE _op IN ('insert', 'update', 'delete') GROUP BY _offset, _op HAVING count(*) > 1`)
			if check(t, err); len(twice) > 0 {
				t.Fatalf("the changes at %s were written twice", twice)
			}
		}
	})
}

func TestEventsAreShaped(t *testing.T) {
	forEach(t, eventEngines, func(t *testing.T, engine string) {
		source, target := newShop(t, testdb.Postgres), newSink(t, engine)
		source.run(t, `ALTER TABLE item ADD secret text DEFAULT 'hush'`)
		p := newPipeline(t, source, byLog)
		run := func(where string, want ...string) {
			t.Helper()
			path := filepath.Join(p.Dir, "shaped.yaml")
			check(t, os.WriteFile(path, fmt.Appendf(nil, `{sources: [{name: shop, url: %q}],
  subscribers: [{name: events, url: %q, tables: [{name: item, rename: goods, where: %s, exclude: [secret]}]}]}`, source.url, target.url, where), 0o600))
			p.expect(0, "run", "--once", "-c", path)
			check(t, target.holds(want, "goods", "id", "stock"))
		}
		run("stock > 15", "2|20", "3|30")
		source.run(t, `UPDATE item SET stock = 99 WHERE id = 1; UPDATE item SET stock = 0 WHERE id = 2; INSERT INTO item VALUES (4, 4)`)
		run("stock > 15", "1|99", "3|30")
		p.requireNoReload()
		run("stock < 50", "2|0", "3|30", "4|4")
		if rows, err := target.rows("goods", "id", "secret"); err == nil && strings.Contains(fmt.Sprint(rows), "hush") {
			t.Fatal("the excluded column is at the target")
		}
	})
}

func TestEventsOfTwoSourcesNeverMingle(t *testing.T) {
	t.Parallel()
	one, other, c := newShop(t, testdb.Postgres), newShop(t, testdb.Postgres), newClickHouse(t)
	p := newEventPipeline(t, one, c.sink().url)
	p.expect(0, "run", "--once")
	q := newEventPipeline(t, other, c.sink().url)
	q.requireMention(q.expect(1, "run", "--once"), "not this source's")

	p.Sources = append(p.Sources, rig.Source{Name: "other", URL: other.url})
	p.Subscribers = []rig.Subscriber{{Name: "a", Source: "source", URL: "parquet:files"}, {Name: "b", Source: "other", URL: "parquet:files"}}
	p.requireMention(p.expect(2, "run", "--once"), "would both go to")
}

func TestEventsAfterCascades(t *testing.T) {
	t.Parallel()
	source, b := newShop(t, testdb.MariaDB), newBroker(t)
	source.run(t, `CREATE TABLE part (id int PRIMARY KEY, item int, FOREIGN KEY (item) REFERENCES item (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE screw (id int PRIMARY KEY, part int, FOREIGN KEY (part) REFERENCES part (id) ON DELETE SET NULL);
		INSERT INTO part VALUES (1, 1), (2, 2); INSERT INTO screw VALUES (1, 1), (2, 2)`)
	p := newEventPipeline(t, source, b.sink("?schemas=false&partitions=1").url)
	files, tables := newSink(t, parquet), newSink(t, clickHouse)
	p.Subscribe(parquet, files.url)
	p.Subscribe(clickHouse, tables.url)
	p.expect(0, "run", "--once")
	source.run(t, `DELETE FROM item WHERE id = 1; UPDATE item SET id = 5 WHERE id = 2`)
	p.expect(0, "run", "--once")
	for _, target := range []sink{files, tables} {
		check(t, target.equal(source, "part", "id", "item")())
		check(t, target.equal(source, "screw", "id", "part")())
	}
	b.requireNotices(t, `.part" delete_where map[item:1] map[]
.screw" indirect map[] map[]
.part" update_where map[item:2] map[item:5]`)
}

func TestEventsIgnoreNewColumns(t *testing.T) {
	forEach(t, eventEngines, func(t *testing.T, engine string) {
		source, target := newShop(t, testdb.Postgres), newSink(t, engine)
		p := newEventPipeline(t, source, target.url)
		p.Sources[0].More = map[string]string{"new_columns": "ignore"}
		p.catchUp()
		source.run(t, `ALTER TABLE item ADD secret text DEFAULT 'hush'; UPDATE item SET stock = 0 WHERE id = 1`)
		p.catchUp()
		p.requireNoReload()
		for _, args := range [][]string{{"status"}, {"reload", "item"}} {
			p.expect(0, args...)
			check(t, target.equal(source, "item", "id", "stock")())
			rows, _ := target.rows("item", "id", "secret") // A target with types refuses the name.
			p.requireSilence(fmt.Sprint(rows), "hush")
		}
		p.Sources[0].More = nil
		p.catchUp()
		check(t, target.equal(source, "item", "id", "stock", "secret")())
	})
}

func TestPullHasWholeRowsAndKeepsItsCursorWhileTheSourceIsDown(t *testing.T) {
	t.Parallel()
	server := testdb.Postgres.Private(t)
	source := hosted(server.Database(t))
	source.run(t, shopTable+`ALTER TABLE item ADD note text; UPDATE item SET note = 'kept' || `+largeText)
	p := newEventPipeline(t, source, "pull:")
	pull := func(code int) string { return p.expect(code, "tail", "--subscriber", "events", "--once") }
	pull(0)
	source.run(t, `UPDATE item SET stock = 77 WHERE id = 1`)
	p.catchUp()
	server.Crash()
	p.requireSilence(pull(1), `"op"`)
	p.start()
	p.awaitError("source", "")
	p.requireSilence(pull(1), `"op"`)
	p.stop()
	check(t, server.Start())
	p.requireMention(pull(0), `"before":{"id":1,"stock":10,"note":"kept`, `"after":{"id":1,"stock":77,"note":"kept`)
	p.requireSilence(pull(0), `"op"`)
}

func requireText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}
