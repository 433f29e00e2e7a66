package jobs_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestNarrowColumnsRoundNothing(t *testing.T) {
	// The value kept is stored as it is, and the other is refused.
	type column struct{ wide, narrow, kept, refused string }
	const second, half = "2024-01-02 03:04:05", "2024-01-02 03:04:05.5"
	mysql := []column{
		{"datetime(6)", "datetime", second, half}, {"datetime(6)", "datetime(1)", half, half + "5"}, {"time(6)", "time", "03:04:05", "03:04:05.5"},
		{"double", "float", "0.1", "16777217"}, {"double", "double(7,2)", "1.25", "1.255"}, {"decimal(9,4)", "decimal(5,1)", "1.2", "1.25"},
	}
	columns := map[string][]column{
		"mysql": mysql, "mariadb": mysql,
		"postgres": {
			{"timestamp", "timestamp(0)", second, half}, {"timestamp", "whole_second", second, half}, {"time", "time(1)", "03:04:05.5", "03:04:05.55"},
			{"interval", "interval(0)", "00:00:01", "00:00:01.5"}, {"interval", "interval day", "1 day", "1 day 01:00:00"},
			{"float8", "real", "0.1", "16777217"}, {"int8", "float8", "1", "9007199254740993"},
			{"numeric", "numeric(5,1)", "1.2", "1.25"}, {"numeric", "numeric(5,-2)", "1200", "1250"},
		},
		"duckdb": {{"timestamp", "timestamp_s", second, half}, {"double", "float", "0.1", "0.123456789"}, {"decimal(9,4)", "decimal(5,1)", "1.2", "1.25"}},
		"sqlite": {{"text", "decimal(30,4)", "9007199254740993", "12345678901234567.8901"}, {"integer", "real", "1", "9007199254740993"}},
	}
	onEachEngine(t, func(p *project) {
		if p.engine == "postgres" {
			p.sql("CREATE DOMAIN whole_second AS timestamp(0)")
		}
		for i, c := range columns[p.engine] {
			named := strings.NewReplacer("wide", fmt.Sprint("wide", i), "narrow", fmt.Sprint("narrow", i)).Replace
			p.sql(fmt.Sprintf(named("CREATE TABLE wide (v %s); CREATE TABLE narrow (v %s); INSERT INTO wide VALUES ('%s'), ('%s')"), c.wide, c.narrow, c.kept, c.refused))
			p.fails(named("\n- {name: c, copy: {tables: wide, from: {database: db}, to: {database: db, table: narrow}}}"), "row 2: column v")
			p.file("in.csv", "v\n"+c.refused+"\n")
			p.fails(named("\n- {name: c, read: {file: in.csv}, write: {database: db, table: narrow}}"), "column v")
			p.run(named("\n- {name: c, read: {database: db, table: wide}, write: {database: db, table: narrow}, rejects: {cache: r}}"))
			p.expect(named("SELECT v FROM narrow"), c.kept)
		}
	})
}

func TestColumnsThatAreWrittenAsTextRoundNothing(t *testing.T) {
	// The value kept reads back as it was written, and the other is refused.
	type column struct{ sql, kept, refused string }
	mysql := []column{{"bit(3)", "5", "9"}, {"bit(8)", "1", "1.5"}, {"bit(64)", "0", "-1"}, {"year", "2024", "24"}}
	columns := map[string][]column{
		"mysql": mysql, "mariadb": mysql,
		"postgres": {
			{"money", "$1.25", "1.255"}, {"timetz(1)", "03:04:05.5+01", "03:04:05.55+01"}, {"timetz", "03:04:05+01", "2024-01-02 03:04:05+01"},
			{"bit(3)", "101", "1011"}, {"bit(3)", "101", "10"}, {"varbit(3)", "10", "xF"}, {`"char"`, "a", "ab"}, {"name", "a", strings.Repeat("a", 64)},
			{"numeric(5,1)[]", "{{1.2,NULL},{NaN,0.0}}", "{{1.2,1},{1.25,1}}"}, {"varchar(3)[]", `{"a\"}",abc}`, "{a,abcd}"}, {"real[]", "[0:1]={0.1,Infinity}", "{16777217}"},
			{"date[]", `{infinity,"0044-03-15 BC"}`, `{"2024-01-02 03:04"}`}, {"timestamp(0)[]", `{"2024-01-02 03:04:05"}`, `{"2024-01-02 03:04:05.5"}`},
			{"interval(0)[]", `{"1 mon -2 days +03:04:05"}`, "{00:00:01.5}"}, {"money[]", `{"$1,000.25"}`, "{1.255}"},
			{"daterange", "[2024-01-02,)", `["2024-01-02 03:04",)`}, {"datemultirange", "{[2024-01-02,2024-01-03)}", `{(,2023-01-01),["2024-01-02 03:04",)}`},
			{"tenths[]", "{1.2}", "{1.25}"}, {"pair[]", `{"(\"a,b\",1.2)","(,)"}`, `{"(a,1.25)"}`},
		},
		"duckdb": {
			{"integer[]", "[1, NULL]", "[1, 1.5]"}, {"decimal(5,1)[2][]", "[[1.2, 0.0]]", "[[1.2, 1.25]]"}, {"float[]", "[0.1, inf]", "[16777217]"},
			{"timetz", "03:04:05.5+01", "03:04:05.1234567+01"}, {"uhugeint", "1", "1.5"}, {"date[]", "[2024-01-02]", "[2024-01-02 03:04:05]"},
			{`struct("a b" integer, c decimal(5,1), d varchar)`, "{'a b': 1, 'c': 1.5, 'd': 'x, y'}", "{'c': 1, 'd': x, 'a b': 1.5}"},
			{"map(varchar, integer[])", "{a=[1]}", "{a=[1], b=[1.5]}"},
		},
	}
	onEachEngine(t, func(p *project) {
		if p.engine == "postgres" {
			p.sql("CREATE DOMAIN tenths AS numeric(5,1); CREATE TYPE pair AS (label text, amount tenths)")
		}
		for i, c := range columns[p.engine] {
			table := fmt.Sprint("narrow", i)
			p.sql("CREATE TABLE " + table + " (id int PRIMARY KEY, v " + c.sql + ")")
			quoted := func(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
			p.file("in.csv", "id,v\n1,"+quoted(c.kept)+"\n2,"+quoted(c.refused)+"\n")
			for _, mode := range []string{"insert", "upsert"} {
				p.run("\n- {name: c, read: {file: in.csv}, write: {database: db, table: " + table + ", mode: " + mode + "}, rejects: {cache: r}}")
			}
			p.expect("SELECT id, v FROM "+table, "1 "+c.kept)
		}
	})
}

func TestStrictTablesKeepText(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.sql("CREATE TABLE t (k text PRIMARY KEY, v any) STRICT")
	p.file("in.csv", "k,v\na,007\nb,1.50\n")
	for _, mode := range []string{"insert", "upsert"} {
		p.run("\n- {name: a, batch: 1, read: {file: in.csv}, write: {database: db, table: t, key: k, mode: " + mode + "}}")
		p.expect("SELECT v FROM t ORDER BY k", "007; 1.50")
	}
}

func TestInputsKeepTheirPlacesWhenTheyMeet(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.file("a.csv", "n\n12345678901234567890123\n")
	p.file("b.csv", "n\n1.25\n")
	p.run(`
- name: a
  read:
    query: SELECT n FROM a UNION ALL SELECT n FROM b ORDER BY n
    inputs: {a: {file: a.csv, columns: [{name: n, type: decimal}]}, b: {file: b.csv, columns: [{name: n, type: decimal}]}}
  write: {file: out.csv}`)
	if got := p.content("out.csv"); got != "n\n1.25\n12345678901234567890123.00\n" {
		t.Errorf("got %q", got)
	}
}
