package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"tailrace/internal/testdb"
)

// sourceBlock has the fields that place a record in its source's stream.
type sourceBlock struct {
	TxID, LSN, Pos, Row int64
	ServerID            int64 `json:"server_id"`
	Sequence            string
	File, GTID          string
}

func (b *broker) sourceBlocks(t *testing.T, table string) (blocks []sourceBlock) {
	t.Helper()
	records, err := b.read(table)
	check(t, err)
	for _, r := range records {
		var envelope struct{ Source sourceBlock }
		check(t, json.Unmarshal([]byte(*r.Payload), &envelope))
		blocks = append(blocks, envelope.Source)
	}
	return blocks
}

func (d *database) text(t *testing.T, query string) (text string) {
	t.Helper()
	check(t, d.scan(query, &text))
	return text
}

func (d *database) binlogEnd(t *testing.T) (file, offset string) {
	t.Helper()
	statement := "SHOW MASTER STATUS"
	if strings.HasPrefix(d.text(t, "SELECT version()"), "8.4") {
		statement = "SHOW BINARY LOG STATUS"
	}
	_, row := d.table(t, statement)
	fields := strings.Split(row, ",")
	return fields[0], fields[1]
}

func TestDebeziumRecordsHavePostgresLSNs(t *testing.T) {
	t.Parallel()
	source, b := newShop(t, testdb.Postgres), newBroker(t)
	source.run(t, `CREATE TABLE step (id int PRIMARY KEY, xid bigint DEFAULT txid_current() % 4294967296, began numeric DEFAULT pg_current_wal_insert_lsn() - '0/0');
		CREATE TABLE ballast (body text)`)
	p := newEventPipeline(t, source, b.sink("?schemas=false&partitions=1").url)
	p.Subscribers[0].Tables = "[item, step]"
	p.catchUp()
	source.run(t, `INSERT INTO step VALUES (1), (2)`)
	p.catchUp()
	// A backlog of this size is read by SQL, and not streamed.
	source.run(t, `INSERT INTO step VALUES (3), (4); ALTER TABLE ballast ALTER body SET STORAGE EXTERNAL; INSERT INTO ballast SELECT repeat('x', 1000000) FROM generate_series(1, 5)`)
	source.run(t, `INSERT INTO step VALUES (5)`)
	p.catchUp()
	blocks, last := b.sourceBlocks(t, "step"), b.sourceBlocks(t, "item")[0].LSN
	if len(blocks) != 5 || last == 0 {
		t.Fatalf("there are %d records, after a load at LSN %d", len(blocks), last)
	}
	for i, block := range blocks {
		var xid, began, next int64
		var sequence [2]json.Number
		check(t, source.scan(fmt.Sprintf(`SELECT xid, began, coalesce((SELECT began FROM step WHERE id = s.id + 1), pg_current_wal_insert_lsn() - '0/0')
			FROM step s WHERE id = %d`, i+1), &xid, &began, &next))
		check(t, json.Unmarshal([]byte(block.Sequence), &sequence))
		if block.TxID != xid || block.LSN < began || block.LSN >= next || block.LSN <= last || sequence[0] == "" || string(sequence[1]) != fmt.Sprint(block.LSN) {
			t.Fatalf("row %d has %+v after LSN %d, want transaction %d and an LSN from %d to %d", i+1, block, last, xid, began, next)
		}
		last = block.LSN
	}
}

func TestDebeziumRecordsHaveBinlogPlaces(t *testing.T) {
	forEach(t, testdb.MySQLFlavors(), func(t *testing.T, flavor testdb.Flavor) {
		source, b := newShop(t, flavor), newBroker(t)
		p := newEventPipeline(t, source, b.sink("?schemas=false&partitions=1").url)
		p.catchUp()
		source.run(t, `INSERT INTO item VALUES (4, 0), (5, 0)`)
		p.catchUp()
		blocks := b.sourceBlocks(t, "item")
		loaded, first, second := blocks[0], blocks[3], blocks[4]
		if second.Row--; first != second || loaded.File == "" || loaded.GTID != "" || first.ServerID != source.number(t, "SELECT @@server_id") {
			t.Fatalf("the records have %+v", blocks)
		}
		from := map[bool]int64{true: loaded.Pos}[loaded.File == first.File]
		_, log := source.table(t, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d", first.File, max(from, 4)))
		before, _, found := strings.Cut(log, fmt.Sprintf("%s,%d,Write_rows", first.File, first.Pos))
		if begun := before[max(strings.LastIndex(before, ",Gtid,"), 0):]; !found || (first.GTID == "") != (flavor == testdb.MySQL57) || !strings.Contains(begun, first.GTID) {
			t.Fatalf("%+v is not an insert of that transaction: %.500s", first, begun)
		}
	})
}

// takeOver is one way of saying where Debezium stopped.
type takeOver struct {
	name   string
	flavor testdb.Flavor
	place  func(*testing.T, *database) string
	// unreached is a place that lies ahead.
	unreached string
}

func (o takeOver) String() string { return fmt.Sprint(o.flavor, "-", o.name) }

func TestKafkaTakesOverFromDebezium(t *testing.T) {
	query := func(query string) func(*testing.T, *database) string {
		return func(t *testing.T, d *database) string { return d.text(t, query) }
	}
	ways := []takeOver{
		{"time", testdb.Postgres, func(*testing.T, *database) string { return time.Now().Format(time.RFC3339Nano) }, "2999-01-01T00:00:00Z"},
		{"lsn", testdb.Postgres, query("SELECT (pg_current_wal_insert_lsn() - '0/0')::text"), "FFFF/0"},
		{"file", testdb.MariaDB, func(t *testing.T, d *database) string { file, offset := d.binlogEnd(t); return file + ":" + offset }, "other.999999:4"},
	}
	for _, flavor := range testdb.MySQLFlavors() {
		if flavor == testdb.MySQL57 {
			continue // That server has no GTIDs.
		}
		variable := cmp.Or(map[testdb.Flavor]string{testdb.MariaDB: "gtid_binlog_pos"}[flavor], "gtid_executed")
		ways = append(ways, takeOver{"gtid", flavor, query("SELECT @@global." + variable), "7-7-7"})
	}
	forEach(t, ways, func(t *testing.T, way takeOver) {
		source, target := newSource(t, way.flavor), newSink(t, kafka)
		early := way.place(t, source)
		source.run(t, shopTable)
		p := newEventPipeline(t, source, "pull:")
		p.catchUp()
		source.run(t, `UPDATE item SET stock = 1 WHERE id = 1`)
		from := way.place(t, source)
		source.run(t, `UPDATE item SET stock = 2 WHERE id = 2`)
		start := func(from string, code int) string {
			p.Subscribers[0].URL, p.Subscribers[0].More = target.url, map[string]string{"snapshot": "never", "from": from}
			return p.expect(code, "run", "--once")
		}
		p.requireMention(start("yesterday", 2), "from", "such as")
		p.requireMention(start(early, 1), "does not reach back")
		p.requireMention(start(way.unreached, 1), way.unreached)
		start(from, 0)
		check(t, target.holds([]string{"2|2"}, "item", "id", "stock"))
	})
}

func TestDebeziumSchemasAndPostgresTypes(t *testing.T) {
	t.Parallel()
	source, b := newSource(t, testdb.Postgres), newBroker(t)
	source.run(t, `CREATE TYPE mood AS ENUM ('so so'); CREATE TABLE odd (id serial PRIMARY KEY, label varchar(9) NOT NULL DEFAULT 'it''s', n bigint NOT NULL DEFAULT -1,
			maybe int DEFAULT 5, email text NOT NULL DEFAULT 'secret', tags text[], moods mood[], prices numeric(5,2)[], days date[], grid int[], cash money);
		INSERT INTO odd (tags, moods, prices, days, grid, cash) VALUES (ARRAY['a,"b\', NULL, 'NULL', ''], '{so so}', '{1.5}', '{}', '{{1},{2}}', -1234.5)`)
	p := newEventPipeline(t, source, b.sink("/shop?partitions=1").url)
	p.shape(`[{name: odd, hash: email}]`)
	p.catchUp()
	records, err := b.read("odd")
	check(t, err)
	requireText(t, *records[0].Key, `{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"default":0,"field":"id"}],"optional":false,"name":"shop.public.odd.Key"},"payload":{"id":1}}`)
	p.requireMention(records[0].String(), `"default":"it's","field":"label"`, `"default":-1,"field":"n"`, `"optional":true,"field":"maybe"`, `"optional":true,"field":"email"`,
		`{"type":"array","items":{"type":"string","optional":true},"optional":true,"field":"tags"}`,
		`"tags":["a,\"b\\",null,"NULL",""],"moods":["so so"],"prices":["AJY="],"days":[],"grid":null,"cash":"/h3G"`, "__tailrace.original.grid {{1},{2}}")

	// Records under other keys would neither replace the earlier ones nor follow them in a partition.
	for _, alteration := range []string{"RENAME label TO title", "ALTER id DROP DEFAULT", "RENAME id TO code"} {
		source.run(t, "ALTER TABLE odd "+alteration)
		if reloaded := strings.Contains(p.catchUp(), "keys would be spelt differently"); reloaded != strings.Contains(alteration, " id ") {
			t.Fatalf("after %s, reloaded is %t", alteration, reloaded)
		}
	}
}
