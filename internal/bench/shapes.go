package main

import (
	"fmt"
	"strings"

	"tailrace/internal/testdb"
)

// speech is the SQL in which the sources differ.
type speech struct {
	// series is a format for a relation with the numbers g from one to another.
	series string
	// token is 32 hexadecimal digits that follow from g, and noise a megabyte that hardly compresses.
	token, noise             string
	uuidType, uuid, longText string
	// hurried opens a script whose commits need not wait for the disk.
	hurried string
}

var (
	postgresSpeech = speech{
		series: "generate_series(%d, %d) AS n (g)", token: "md5(g::text)",
		noise:    "(SELECT string_agg(md5((random() + g + i)::text), '') FROM generate_series(1, 31250) i)",
		uuidType: "uuid", uuid: "md5(g::text)::uuid", longText: "text", hurried: "SET synchronous_commit = off;",
	}
	mariaDBSpeech = speech{
		series: "(SELECT CAST(seq AS SIGNED) AS g FROM seq_%d_to_%d) AS n", token: "md5(g)",
		noise:    "(SELECT group_concat(md5(rand() + seq) SEPARATOR '') FROM seq_1_to_31250)",
		uuidType: "uuid", uuid: "insert(insert(md5(g), 13, 1, '4'), 17, 1, '8')", longText: "longtext",
	}
	sqliteSpeech = speech{
		series: "(WITH RECURSIVE s (g) AS (SELECT %d UNION ALL SELECT g + 1 FROM s WHERE g < %d) SELECT g FROM s) AS n",
		token:  "printf('%08x%024d', g * 2654435761 % 4294967296, g)", noise: "hex(randomblob(500000))",
		uuidType: "text", uuid: "printf('%08x-0000-4000-8000-%012d', g * 2654435761 % 4294967296, g)", longText: "text",
		hurried: "PRAGMA synchronous = off;",
	}
)

// draft is a script that is being written for one source.
type draft struct {
	speech
	strings.Builder
	scaled func(int) int
}

func (d *draft) add(format string, args ...any) { fmt.Fprintf(d, format+";\n", args...) }

func (d *draft) from(first, last int) string { return fmt.Sprintf(d.series, first, last) }

// shape is a kind of database and work that every source can play. Each statement of a change is a transaction.
type shape struct {
	name           string
	create, change func(*draft)
}

var shapes = []shape{
	{"tables", func(d *draft) {
		for table := range d.scaled(1000) {
			d.add("CREATE TABLE t%d (id int PRIMARY KEY, n int, label varchar(40))", table)
			d.add("INSERT INTO t%d SELECT g, 0, %s FROM %s", table, d.token, d.from(1, 100))
		}
	}, func(d *draft) {
		for round := range 10 {
			for table := range d.scaled(1000) {
				d.add("INSERT INTO t%d SELECT g, 0, %s FROM %s", table, d.token, d.from(101+5*round, 105+5*round))
				d.add("UPDATE t%d SET n = n + 1 WHERE id BETWEEN %d AND %d", table, 1+5*round, 5+5*round)
				d.add("DELETE FROM t%d WHERE id = %d", table, 100-round)
			}
		}
	}},
	{"columns", func(d *draft) {
		var columns, values string
		for i := range 100 {
			columns += fmt.Sprintf(", a%d int, b%[1]d varchar(12), c%[1]d double precision", i)
			values += fmt.Sprintf(", g + %d, substr(token, %d, 8), g * 0.25", i, 1+i%20)
		}
		d.add("CREATE TABLE wide (id int PRIMARY KEY%s)", columns)
		d.add("INSERT INTO wide SELECT g%s FROM (SELECT g, %s AS token FROM %s) AS t", values, d.token, d.from(1, d.scaled(50_000)))
	}, func(d *draft) {
		for first := 1; first <= d.scaled(50_000); first += 10 {
			d.add("UPDATE wide SET a%d = 0 WHERE id BETWEEN %d AND %d", first/10%100, first, first+9)
		}
	}},
	{"values", func(d *draft) {
		d.add("CREATE TABLE document (id int PRIMARY KEY, n int, body %s)", d.longText)
		d.add("INSERT INTO document SELECT g, 0, %s FROM %s", d.noise, d.from(1, d.scaled(100)))
	}, func(d *draft) {
		for id := 1; id <= d.scaled(100); id++ {
			d.add("INSERT INTO document SELECT -id, 0, body FROM document WHERE id = %d", id)
			d.add("UPDATE document SET n = 1 WHERE id = %d", id)
		}
	}},
	keyed("text-key", func(d *draft) (string, string) { return "k varchar(40), PRIMARY KEY (k)", d.token }),
	keyed("uuid-key", func(d *draft) (string, string) { return "k " + d.uuidType + ", PRIMARY KEY (k)", d.uuid }),
	keyed("composite-key", func(d *draft) (string, string) {
		return "tenant int, k varchar(40), part smallint, PRIMARY KEY (tenant, k, part)", "g % 50, " + d.token + ", g % 7"
	}),
	{"keyless", func(d *draft) {
		d.add("CREATE TABLE entry (serial int, n int, label varchar(40))")
		d.add("CREATE INDEX entry_serial ON entry (serial)")
		d.add("INSERT INTO entry SELECT g, 0, %s FROM %s", d.token, d.from(1, d.scaled(100_000)))
	}, func(d *draft) {
		for i := range d.scaled(1000) {
			d.add("DELETE FROM entry WHERE serial = %d", 1+i*97)
			d.add("INSERT INTO entry SELECT -g, 0, %s FROM %s", d.token, d.from(10*i+1, 10*i+10))
		}
	}},
	{"deletes", func(d *draft) { plainTable(d, 1_000_000) }, func(d *draft) {
		for first := 1; first < d.scaled(800_000); first += 100 {
			d.add("DELETE FROM plain WHERE id BETWEEN %d AND %d", first, first+99)
		}
	}},
	{"trickle", func(d *draft) { plainTable(d, 20_000_000) }, func(d *draft) {
		for i := range 2000 {
			d.add("UPDATE plain SET n = n + 1 WHERE id = %d", 1+i*1_000_003%d.scaled(20_000_000))
		}
	}},
}

func plainTable(d *draft, rows int) {
	d.add("CREATE TABLE plain (id int PRIMARY KEY, n int, m bigint)")
	d.add("INSERT INTO plain SELECT g, 0, g FROM %s", d.from(1, d.scaled(rows)))
}

// keyed is a table whose key is in no relation to the order of its changes.
func keyed(name string, key func(*draft) (definition, values string)) shape {
	insert := func(d *draft, first, last int) {
		_, values := key(d)
		d.add("INSERT INTO item SELECT g, 0, %s FROM %s", values, d.from(first, last))
	}
	return shape{name, func(d *draft) {
		definition, _ := key(d)
		d.add("CREATE TABLE item (serial int, n int, %s)", definition)
		insert(d, 1, d.scaled(500_000))
		d.add("CREATE INDEX item_serial ON item (serial)")
	}, func(d *draft) {
		for i := range d.scaled(2000) {
			d.add("UPDATE item SET n = n + 1 WHERE serial BETWEEN %d AND %d", 200*i+1, 200*i+100)
			d.add("DELETE FROM item WHERE serial BETWEEN %d AND %d", 200*i+101, 200*i+120)
			insert(d, d.scaled(500_000)+50*i+1, d.scaled(500_000)+50*i+50)
		}
	}}
}

func (l *lab) compose(in speech, write func(*draft)) string {
	d := &draft{speech: in, scaled: l.scaled}
	write(d)
	return in.hurried + d.String()
}

// backlog plays the shape on PostgreSQL.
func (s shape) backlog() backlog {
	return backlog{
		prepare: func(l *lab, db *testdb.Database) {
			script(db, "%s ALTER TABLE IF EXISTS entry REPLICA IDENTITY FULL", l.compose(postgresSpeech, s.create))
		},
		write: func(l *lab, db *testdb.Database) { script(db, "ANALYZE; %s", l.compose(postgresSpeech, s.change)) },
	}
}

func shapeBenchmarks() (found []benchmark) {
	for _, s := range shapes {
		found = append(found, benchmark{s.name, seconds, "1x", s.backlog().drainByLog})
	}
	return append(found,
		benchmark{"remote-tpcb", seconds, "1x", afar(tpcb.drainByLog)},
		benchmark{"remote-tables", seconds, "1x", afar(shapes[0].backlog().drainByLog)},
		benchmark{"idle", percent, "under 1% and 60 MB", idle})
}
