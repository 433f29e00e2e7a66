package e2e

import (
	"fmt"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

// requireNotices compares what was announced of rows that the source did not list.
func (b *broker) requireNotices(t *testing.T, want string) {
	t.Helper()
	notices, err := b.read("tailrace_notices")
	check(t, err)
	var got []string
	for _, notice := range notices {
		e := notice.envelope()
		got = append(got, fmt.Sprintf("%s %s %s %s", (*notice.Key)[strings.LastIndex(*notice.Key, "."):], e.Op, e.Before, e.After))
	}
	requireText(t, strings.Join(got, "\n"), want)
}

func TestEventsAfterDroppedPartitions(t *testing.T) {
	t.Parallel()
	source, b := newSource(t, testdb.Postgres), newBroker(t)
	source.run(t, `CREATE TABLE ranged (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE listed (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE low PARTITION OF ranged FOR VALUES FROM (MINVALUE) TO (3); CREATE TABLE high PARTITION OF ranged FOR VALUES FROM (3) TO (9);
		CREATE TABLE few PARTITION OF listed FOR VALUES IN (1, 2); CREATE TABLE rest PARTITION OF listed FOR VALUES IN (3);
		INSERT INTO ranged VALUES (1), (2), (3); INSERT INTO listed VALUES (1), (2), (3)`)
	p := newEventPipeline(t, source, b.sink("?schemas=false&partitions=1").url)
	files, tables := newSink(t, parquet), newSink(t, clickHouse)
	p.Subscribe(parquet, files.url)
	p.Subscribe(clickHouse, tables.url)
	p.catchUp()
	source.run(t, `DROP TABLE low; ALTER TABLE listed DETACH PARTITION few; DROP TABLE few`)
	p.catchUp()
	for _, target := range []sink{files, tables} {
		check(t, target.equal(source, "ranged", "id")())
		check(t, target.equal(source, "listed", "id")())
	}
	b.requireNotices(t, `.ranged" delete_range map[id:null] map[id:3]
.listed" delete_where map[id:1] map[]
.listed" delete_where map[id:2] map[]`)
}

func TestCascadesReachThoseWhoCannotRepeatThem(t *testing.T) {
	t.Parallel()
	source, b := newSource(t, testdb.MariaDB), newBroker(t)
	source.run(t, `CREATE TABLE person (id int PRIMARY KEY, code int UNIQUE); INSERT INTO person VALUES (1, 1), (2, 2);
		CREATE TABLE card (id int PRIMARY KEY, code int, FOREIGN KEY (code) REFERENCES person (code) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO card VALUES (1, 1), (2, 2);
		CREATE TABLE box (id int PRIMARY KEY); CREATE TABLE part (id int PRIMARY KEY, box int, FOREIGN KEY (box) REFERENCES box (id) ON DELETE CASCADE);
		INSERT INTO box VALUES (1); INSERT INTO part VALUES (1, 1)`)
	p := newEventPipeline(t, source, b.sink("?schemas=false&partitions=1").url)
	p.Sources[0].Tables = `["*", {name: person, exclude: code}]`
	p.Subscribe("child", "pull:")
	p.Subscribe("both", "pull:")
	p.Subscribers[0].Tables, p.Subscribers[1].Tables, p.Subscribers[2].Tables = "[card]", "[part]", "[box, part]"
	p.catchUp()
	source.run(t, `UPDATE person SET code = 7 WHERE id = 1; DELETE FROM person WHERE id = 2; DELETE FROM box`)
	p.catchUp()
	b.requireNotices(t, `.card" indirect map[] map[]
.card" indirect map[] map[]`)
	p.requireMention(p.expect(0, "tail", "--subscriber", "child", "--once"), `"op":"stale","table":"part"`)
	both := p.expect(0, "tail", "--subscriber", "both", "--once")
	p.requireMention(both, `"op":"cascade","table":"box"`)
	p.requireSilence(both, "stale")
}
