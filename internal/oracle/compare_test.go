package oracle

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

// build makes a database of the given scheme from a script, and returns its URL.
func build(t *testing.T, scheme, script string) string {
	t.Helper()
	if flavor, found := map[string]testdb.Flavor{"postgres": testdb.Postgres, "mysql": testdb.MariaDB}[scheme]; found {
		db := flavor.Database(t)
		db.Run(t, script)
		return db.URL()
	}
	path := filepath.Join(t.TempDir(), "file.db")
	db, err := sql.Open(scheme, path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(script); err != nil {
		t.Fatal(err)
	}
	return scheme + ":" + path
}

// holding builds a table t from "scheme|type|value|value...".
func holding(t *testing.T, description string) string {
	t.Helper()
	parts := strings.Split(description, "|")
	script := "CREATE TABLE t (v " + parts[1] + "); INSERT INTO t VALUES (" + strings.Join(parts[2:], "), (") + ");"
	if parts[0] == "duckdb" {
		script = "CREATE SCHEMA public; USE public; " + script
	}
	return build(t, parts[0], script)
}

func TestValues(t *testing.T) {
	for _, c := range []struct{ source, equal, different string }{
		{"postgres|int|1|1|2", "sqlite|int|2|1|1", "sqlite|int|1|2|2"},
		{"postgres|text|''", "mysql|text|''", "mysql|text|NULL"},
		{"postgres|char(2)|'a'", "sqlite|text|'a '", "sqlite|text|'a'"},
		{"postgres|bool|true", "duckdb|boolean|true", "duckdb|boolean|false"},
		{"postgres|bytea|'\\x00'|''", "sqlite|blob|x'00'|x''", "sqlite|text|'\\x00'|'\\x'"},
		{"postgres|float8|0.1::float8 + 0.2", "mysql|double|0.1e0 + 0.2e0", "mysql|double|0.3"},
		{"postgres|float8|'-0'|'NaN'", "duckdb|double|'-0'|'NaN'", "duckdb|double|'0'|'NaN'"},
		{"postgres|bigint|9007199254740993", "duckdb|bigint|9007199254740993", "duckdb|double|9007199254740993"},
		{"postgres|numeric(2,2)|-0.1", "duckdb|decimal(2,2)|-0.1", "duckdb|decimal(2,2)|0.1"},
		{"postgres|date|'0100-03-01 BC'", "duckdb|date|'0100-03-01 (BC)'", "duckdb|date|'0100-03-01'"},
		{"postgres|timestamptz|'2020-01-01 02:00+02'|'infinity'", "duckdb|timestamptz|'2020-01-01 00:00:00+00'|'infinity'", "duckdb|timestamptz|'2020-01-01 02:00:00+00'|'infinity'"},
		{"postgres|interval|'-1 mon 2 days -1 sec'|'1 year'", "duckdb|interval|'-1 month 2 days -1 second'|'1 year'", "duckdb|interval|'-28 days -1 second'|'1 year'"},
		{"mysql|float|1234567", "postgres|real|1234567", "postgres|real|1234570"},
		{"mysql|time(6)|'-838:00:00.10'", "postgres|interval|'-838:00:00.1'", "postgres|interval|'-838:00:00'"},
		{"mysql|bit(64)|0x8000000000000001", "postgres|numeric|9223372036854775809", "postgres|bigint|-9223372036854775807"},
		{"sqlite||1|1.5|x'01'", "postgres|text|'1'|'1.5'|'\\x01'", "postgres|text|'1'|'1.6'|'\\x01'"},
		{"sqlite||1|'2'", "sqlite||1|'2'", "sqlite||1.0|2"},
	} {
		t.Run(c.source, func(t *testing.T) {
			t.Parallel()
			source := holding(t, c.source)
			if err := Compare(t.Context(), source, holding(t, c.equal), Options{}); err != nil {
				t.Errorf("%s: %v", c.equal, err)
			}
			err := Compare(t.Context(), source, holding(t, c.different), Options{})
			if err == nil || !strings.Contains(err.Error(), "rows only at the source") {
				t.Errorf("%s: got %v, want a difference in rows", c.different, err)
			}
		})
	}
}

func TestShapesAndRejects(t *testing.T) {
	source := build(t, "sqlite", "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'odd')")
	rejected := func(row string) string {
		return `CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, NULL);
			CREATE TABLE _tailrace_rejects (table_name, row_key, column_name, value, reason);
			INSERT INTO _tailrace_rejects VALUES (` + row + ", 'why')"
	}
	for name, c := range map[string]struct {
		target, mayReject string
		equal             bool
	}{
		"columns in another order": {"CREATE TABLE t (v text, id int); INSERT INTO t VALUES ('odd', 1)", "", true},
		"no table":                 {"CREATE TABLE u (id int)", "", false},
		"a column less":            {"CREATE TABLE t (id int); INSERT INTO t VALUES (1)", "", false},
		"a column more":            {"CREATE TABLE t (id int, v text, w text); INSERT INTO t VALUES (1, 'odd', NULL)", "", false},
		"an allowed reject":        {rejected("'t', '1', 'v', 'odd'"), "t.v", true},
		"a reject not allowed":     {rejected("'t', '1', 'v', 'odd'"), "", false},
		"another row's reject":     {rejected("'t', '11', 'v', 'odd'"), "t.v", false},
		"another value's reject":   {rejected("'t', '1', 'v', 'od'"), "t.v", false},
	} {
		err := Compare(t.Context(), source, build(t, "sqlite", c.target), Options{MayReject: []string{c.mayReject}})
		if (err == nil) != c.equal {
			t.Errorf("%s: got %v, want equal = %v", name, err, c.equal)
		}
	}
}
