package sqlgen

import (
	"fmt"
	"strings"
)

// columnType has values at the edges of its range that every target can hold.
type columnType struct {
	name   string
	values []string
	// random, if set, invents more values.
	random    func(*generator) string
	widensTo  string
	noDefault bool
	// mixed values may not fit the type that a target chose from earlier ones, which is a change of schema.
	mixed bool
}

func (g *generator) value(t *columnType) string {
	switch {
	case g.oneIn(6):
		return "null"
	case t.random != nil && g.oneIn(2):
		return t.random(g)
	default:
		return pick(g, t.values)
	}
}

func list(values string) []string { return strings.Split(values, " | ") }

func integer(g *generator) string { return fmt.Sprint(g.Int32() - 1<<30) }
func float(g *generator) string {
	return fmt.Sprintf("%.17e", g.NormFloat64()*float64(g.Int64()>>g.IntN(63)))
}
func decimal(g *generator) string { return fmt.Sprintf("%.2f", g.NormFloat64()*1e4) }

func moment(g *generator) string {
	return fmt.Sprintf("'%d-%02d-%02d %02d:%02d:%02d.%06d'", 1971+g.IntN(66), 1+g.IntN(12), 1+g.IntN(28), g.IntN(24), g.IntN(60), g.IntN(60), g.IntN(1e6))
}

func word(g *generator) string {
	letters := []string{"a", "Z", " ", "''", `"`, `\\`, "\t", ",", "%", "é", "表", "😀", "N", "0"}
	var text strings.Builder
	for range g.IntN(10) {
		text.WriteString(pick(g, letters))
	}
	return "'" + text.String() + "'"
}

// toasted does not compress, so that PostgreSQL stores it out of line.
func toasted(g *generator) string {
	return fmt.Sprintf("(select string_agg(md5((g + %d)::text), '') from generate_series(1, 200) g)", g.IntN(1000))
}

var (
	words  = list(`'' | ' ' | 'a' | 'A ' | 'null' | 'NULL' | '\\N' | '0' | 'it''s'`)
	int32s = list("0 | -1 | 2147483647 | -2147483647")
	int64s = list("0 | 9007199254740993 | 9223372036854775807 | -9223372036854775807")
	blobs  = list("x'' | x'00' | x'ff00' | x'5c4e' | x'0a0d09'")
)

var columnTypes = map[string][]*columnType{
	Postgres: {
		{name: "smallint", values: list("0 | 32767 | -32767"), widensTo: "int"},
		{name: "int", values: int32s, random: integer, widensTo: "bigint"},
		{name: "bigint", values: int64s, random: integer, widensTo: "numeric"},
		{name: "boolean", values: list("true | false")},
		{name: "real", values: list("0 | 1.1 | 16777216 | 1e-37 | -3e38"), widensTo: "float8"},
		{name: "float8", values: list("0.1 | 1e308 | 5e-324"), random: float},
		{name: "numeric(10,2)", values: list("0 | -0.01 | 99999999.99"), random: decimal, widensTo: "numeric(20,4)"},
		{name: "numeric(20,4)", values: list("0 | 0.0001 | -9999999999999999.9999"), random: decimal, widensTo: "numeric"},
		{name: "numeric", values: list("0 | 1.10 | 1e50 | 1e-40 | 'NaN'"), random: decimal},
		{name: "char(10)", values: words, widensTo: "text"},
		{name: "varchar(20)", values: words, random: word, widensTo: "text"},
		{name: "text", values: words, random: toasted},
		{name: "bytea", values: list(`'' | '\x00' | '\xff00' | '\x5c4e'`)},
		{name: "date", values: list("'2026-02-28' | '0001-01-01' | '1582-10-10' | '9999-12-31'")},
		{name: "time", values: list("'00:00' | '24:00' | '01:02:03.000004'")},
		{name: "timestamp", values: list("'1969-12-31 23:59:59.999999' | '0001-01-01' | '2000-01-01'"), random: moment},
		{name: "timestamptz", values: list("'2026-03-29 02:30+05:45' | '1883-11-18 12:00+00'"), random: moment},
		{name: "interval", values: list("'0' | '1 mon -2 days' | '-1 sec' | '100 years 25 hours'")},
		{name: "uuid", values: list("'00000000-0000-0000-0000-000000000000' | 'ffeeddcc-bbaa-9988-7766-554433221100'")},
		{name: "json", values: list(`'{}' | '{ }' | '{"a": 1,"a": 2}' | 'null'`), widensTo: "jsonb"},
		{name: "jsonb", values: list(`'{}' | '[1.10, "é"]' | '{"k": 9007199254740993}' | 'null'`)},
		{name: "int[]", values: list("'{}' | '{{1,2},{3,NULL}}' | '[0:1]={5,6}'"), widensTo: "text"},
		{name: "point", values: list("'(0,0)' | '(0.1,-1e100)'")},
	},
	MySQL: {
		{name: "tinyint", values: list("0 | 127 | -128"), widensTo: "int"},
		{name: "mediumint unsigned", values: list("0 | 8388608 | 16777215"), widensTo: "bigint unsigned"},
		{name: "int", values: int32s, random: integer, widensTo: "bigint"},
		{name: "bigint", values: int64s, random: integer, widensTo: "decimal(65,30)"},
		{name: "bigint unsigned", values: list("0 | 9223372036854775808 | 18446744073709551615")},
		{name: "float", values: list("0 | 0.1 | 1234567 | 1e-30"), widensTo: "double"},
		{name: "double", values: list("0.1 | 1e308 | -1e-300"), random: float},
		{name: "decimal(10,2)", values: list("0 | -0.01 | 99999999.99"), random: decimal, widensTo: "decimal(65,30)"},
		{name: "decimal(65,30)", values: list("0 | -12345678901234567890.000000000000000000000000000001"), random: decimal},
		{name: "char(10)", values: words, random: word, widensTo: "varchar(300)"},
		{name: "varchar(10) charset latin1", values: list("'' | 'é' | '€' | 'a '"), widensTo: "varchar(300)"},
		{name: "varchar(300)", values: words, random: word, widensTo: "text"},
		{name: "text", values: append(list("repeat('é', 9000)"), words...), random: word, noDefault: true},
		{name: "binary(3)", values: blobs, widensTo: "blob"},
		{name: "blob", values: blobs, noDefault: true},
		{name: "date", values: list("'1000-01-01' | '2024-02-29' | '9999-12-31'"), widensTo: "datetime(6)"},
		{name: "time(3)", values: list("'00:00:00' | '-838:59:59' | '-00:00:00.001' | '100:00:00.5'")},
		{name: "datetime", values: list("'1000-01-01' | '2026-03-29 02:30:01'"), widensTo: "datetime(6)"},
		{name: "datetime(6)", values: list("'9999-12-31 23:59:59.999999' | '1969-12-31 23:59:59.5'"), random: moment},
		{name: "timestamp(6) null", values: list("'1971-01-01' | '2038-01-18 00:00:00.000001'"), random: moment},
		{name: "year", values: list("1901 | 2155")},
		{name: "bit(12)", values: list("0 | 1 | 2561")},
		{name: "enum('lo', 'hi')", values: list("'lo' | 'hi'"), widensTo: "enum('new', 'lo', 'hi')"},
		{name: "enum('new', 'lo', 'hi')", values: list("'new' | 'lo' | 'hi'"), widensTo: "varchar(300)"},
		{name: "set('p', 'q', 'r')", values: list("'' | 'q' | 'r,p'")},
		{name: "json", values: list(`'{}' | '[3.5, "é"]' | '{"i": 9007199254740993}' | 'null'`), noDefault: true},
	},
	SQLite: {
		{name: "integer", values: int64s, random: integer},
		{name: "real", values: list("0.1 | 1.0 | 1e308 | -1e-300"), random: float},
		{name: "text", values: words, random: word},
		{name: "blob", values: blobs},
		{name: "boolean", values: list("0 | 1")},
		{name: "datetime", values: list("'2026-01-01' | '2026-01-01T10:00:00Z' | 1767225600"), random: moment, mixed: true},
		{name: "decimal(10,2)", values: list("0 | 1.5 | 1.005"), random: decimal, mixed: true},
		{name: "", values: list("1 | 1.5 | 'a' | '1' | x'01'"), mixed: true},
	},
}
