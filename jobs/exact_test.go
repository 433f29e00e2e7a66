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
