package e2e

import (
	"testing"

	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

func (c clickHouseDatabase) expect(t *testing.T, statement, want string) {
	t.Helper()
	got, err := c.query(statement)
	check(t, err)
	requireText(t, got, want)
}

func TestClickHouseKeepsValuesExactly(t *testing.T) {
	t.Parallel()
	source, c := newSource(t, testdb.Postgres), newClickHouse(t)
	source.run(t, `CREATE TABLE "o'dd" (id uuid PRIMARY KEY, b bool, s smallint, f float8, n numeric(30,3), m numeric(5,2), wide numeric, d date, ts timestamptz, i interval, raw bytea, "a`+"`"+`b" json);
		INSERT INTO "o'dd" VALUES ('00112233-4455-6677-8899-aabbccddeeff', true, -2, 0.1::float8 + 0.2, -123456789012345678901234567.891, 1.25, 1e-20, '1900-01-01',
			'2299-12-31 23:59:59.999999+00', '1 mon -1 day', '\x00ff', '{"a": 1}');
		INSERT INTO "o'dd" (id, m, d, ts) VALUES ('ffffffff-ffff-ffff-ffff-ffffffffffff', 'NaN', '9999-12-31', '-infinity')`)
	p := newEventPipeline(t, source, c.sink().url)
	p.requireMention(p.expect(0, "run", "--once"), "3 values")
	c.expect(t, `SELECT * EXCEPT (_version, _deleted) REPLACE hex(raw) AS raw FROM "o'dd" FINAL ORDER BY toString(id)`,
		"00112233-4455-6677-8899-aabbccddeeff\ttrue\t-2\t0.30000000000000004\t-123456789012345678901234567.891\t1.25\t0.00000000000000000001\t1900-01-01\t"+
			"2299-12-31 23:59:59.999999\t1 mon -1 days\t00FF\t{\"a\": 1}\t{}\n"+
			"ffffffff-ffff-ffff-ffff-ffffffffffff\t\\N\t\\N\t\\N\t\\N\t\\N\t\\N\t\\N\t\\N\t\\N\t\\N\t\\N\t{'m':'NaN','d':'9999-12-31','ts':'-infinity'}\n")

	source.run(t, `ALTER TABLE "o'dd" ADD t text DEFAULT 'it''s', ADD g float8 DEFAULT 0.1, ADD z timestamptz DEFAULT '2020-01-01 00:00:00.5+00', ADD y bool DEFAULT true`)
	p.expect(0, "run", "--once")
	source.run(t, `ALTER TABLE "o'dd" DROP wide; ALTER TABLE "o'dd" RENAME s TO small; UPDATE "o'dd" SET t = NULL WHERE small IS NULL`)
	p.expect(0, "run", "--once")
	c.expect(t, `SELECT small, t, g, z, y FROM "o'dd" FINAL ORDER BY toString(id)`,
		"-2\tit\\'s\t0.1\t2020-01-01 00:00:00.500000\ttrue\n\\N\t\\N\t0.1\t2020-01-01 00:00:00.500000\ttrue\n")
	p.requireNoReload()
}

func TestClickHouseFillsAbsentCellsUnderReplay(t *testing.T) {
	t.Parallel()
	source, c := newShop(t, testdb.Postgres), newClickHouse(t)
	source.run(t, `ALTER TABLE item ADD note text; UPDATE item SET note = id || `+largeText)
	p := newEventPipeline(t, source, c.sink().url)
	p.expect(0, "run", "--once")
	source.run(t, `UPDATE item SET stock = 0; UPDATE item SET id = 9 WHERE id = 1; INSERT INTO item VALUES (1, 1, 'other'); UPDATE item SET stock = 5 WHERE id = 9`)
	p.dieAt(fault.EventsAcknowledged, 2)
	p.expect(0, "run", "--once")
	check(t, c.sink().equal(source, "item", "id", "stock", "note")())
	p.requireNoReload()
}

func TestClickHouseTablesOfOthersAndWithoutKeys(t *testing.T) {
	t.Parallel()
	source, c := newShop(t, testdb.Postgres), newClickHouse(t)
	source.run(t, `CREATE TABLE hit (page text); INSERT INTO hit VALUES ('a'), ('a'), ('b')`)
	c.expect(t, `CREATE TABLE item ENGINE = MergeTree ORDER BY id AS SELECT 7 AS id`, "")
	p := newEventPipeline(t, source, c.sink().url)
	p.requireMention(p.expect(1, "run", "--once"), "item", "--adopt")
	c.expect(t, `SELECT id FROM item`, "7\n")
	p.Subscribers[0].More = map[string]string{"adopt": "true"}
	for _, statement := range []string{`INSERT INTO hit VALUES ('a'), ('a')`, `DELETE FROM hit WHERE page = 'b'`} {
		source.run(t, statement)
		p.expect(0, "run", "--once")
		check(t, c.sink().equal(source, "hit", "page")())
		check(t, c.sink().equal(source, "item", "id", "stock")())
		c.expect(t, `DROP TABLE item`, "")
	}
}

func TestClickHouseTablesThatUsersTuneAreKept(t *testing.T) {
	t.Parallel()
	source, c := newShop(t, testdb.Postgres), newClickHouse(t)
	source.run(t, `CREATE TABLE visit (id int PRIMARY KEY, day date NOT NULL); INSERT INTO visit VALUES (1, '2100-01-01')`)
	p := newEventPipeline(t, source, c.sink().url)
	p.expect(0, "run", "--once")
	source.run(t, `DELETE FROM item WHERE id = 2; INSERT INTO visit VALUES (2, '2000-01-01')`)
	p.expect(0, "run", "--once")
	for _, statement := range []string{
		`ALTER TABLE visit MODIFY TTL assumeNotNull(day) + INTERVAL 1 DAY SETTINGS mutations_sync = 1`,
		`ALTER TABLE visit ADD COLUMN twice Int64 MATERIALIZED 2 * id`,
		`ALTER TABLE item MODIFY SETTING allow_experimental_replacing_merge_with_cleanup = 1`,
		`OPTIMIZE TABLE item FINAL CLEANUP`,
	} {
		c.expect(t, statement, "")
	}
	source.run(t, sell+`; INSERT INTO visit VALUES (3, '2100-01-01')`)
	p.expect(0, "run", "--once")
	p.requireNoReload()
	c.expect(t, `SELECT twice FROM visit FINAL ORDER BY id`, "2\n6\n")
	check(t, c.sink().equal(source, "item", "id", "stock")())
}
