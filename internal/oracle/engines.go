package oracle

import (
	"database/sql"
	"fmt"
	"net/url"
	"strings"

	_ "github.com/duckdb/duckdb-go/v2" // the "duckdb" driver
	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

var postgres = &engine{
	quote:         `"`,
	defaultSchema: "public",
	connect: func(url string) (*sql.DB, error) {
		config, err := pgx.ParseConfig(url)
		if err != nil {
			return nil, err
		}
		config.DefaultQueryExecMode = pgx.QueryExecModeExec
		config.RuntimeParams = map[string]string{
			"DateStyle": "ISO,MDY", "IntervalStyle": "postgres", "TimeZone": "UTC", "bytea_output": "hex",
			"extra_float_digits": "3", "lc_monetary": "C", "client_encoding": "UTF8", "jit": "off",
		}
		return stdlib.OpenDB(*config), nil
	},
	catalog: `
		SELECT n.nspname, c.relname, a.attname, coalesce(nullif(t.typbasetype, 0), t.oid)::regtype::text,
		       EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND a.attnum = ANY (indkey))
		FROM pg_class c
		JOIN pg_namespace n ON n.oid = c.relnamespace
		JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
		JOIN pg_type t ON t.oid = a.atttypid
		WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)'
		ORDER BY c.oid, a.attnum`,
	// An inheritance parent has only its own rows, a partitioned table those of its partitions.
	from: func(_ *table, quoted string) string {
		self := "'" + strings.ReplaceAll(quoted, "'", "''") + "'::regclass"
		return quoted + " WHERE tableoid = " + self + " OR pg_partition_root(" + self + ") IS NOT NULL"
	},
	read: func(quoted, sqlType string) (class, string) {
		// concat prints as the type itself does, where a cast to text would trim char(n).
		printed := fmt.Sprintf("CASE WHEN num_nulls(%[1]s) = 0 THEN concat(%[1]s) END", quoted)
		switch sqlType {
		case "boolean":
			return integer, quoted + "::int"
		case "real":
			return single, quoted + "::float8"
		case "double precision":
			return double, quoted
		case "bytea":
			return binary, quoted
		case "date", "interval", "time without time zone", "timestamp without time zone":
			return temporal, printed
		case "timestamp with time zone":
			return instant, printed
		default:
			return text, printed
		}
	},
}

var mysql = &engine{
	quote:     "`",
	foldsCase: true,
	connect: func(raw string) (*sql.DB, error) {
		u, err := url.Parse(raw)
		if err != nil {
			return nil, err
		}
		config := mysqldriver.NewConfig()
		config.Net, config.Addr, config.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
		config.User = u.User.Username()
		config.Passwd, _ = u.User.Password()
		config.Params = map[string]string{"time_zone": "'+00:00'"}
		return sql.Open("mysql", config.FormatDSN())
	},
	catalog: `
		SELECT '', table_name, column_name, data_type, column_key = 'PRI'
		FROM information_schema.columns
		WHERE table_schema = database() AND table_name NOT IN
		      (SELECT table_name FROM information_schema.views WHERE table_schema = database())
		ORDER BY CAST(table_name AS binary), ordinal_position`,
	read: func(quoted, sqlType string) (class, string) {
		switch sqlType {
		case "bit", "year":
			return integer, "CAST(" + quoted + " AS unsigned)"
		case "float":
			return single, quoted + " * 1e0" // a FLOAT itself is printed to six digits
		case "double":
			return double, quoted
		case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob",
			"geometry", "point", "linestring", "polygon":
			return binary, quoted
		case "date", "time", "datetime":
			return temporal, quoted
		case "timestamp":
			return instant, quoted
		case "json":
			return document, quoted
		default:
			return text, quoted
		}
	},
}

var sqlite = &engine{
	quote:     `"`,
	foldsCase: true,
	connect: func(url string) (*sql.DB, error) {
		return sql.Open("sqlite", "file:"+strings.TrimPrefix(url, "sqlite:")+"?mode=rw&_pragma=busy_timeout(30000)")
	},
	catalog: `
		SELECT '', t.name, c.name, c.type, c.pk > 0
		FROM sqlite_schema t, pragma_table_xinfo(t.name) c
		WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*'
		ORDER BY t.name, c.cid`,
	// The plus hides the declared type, from which the driver would guess at times.
	read: func(quoted, _ string) (class, string) { return loose, "+" + quoted },
}

var duckDB = &engine{
	quote:         `"`,
	defaultSchema: "main",
	foldsCase:     true,
	connect: func(url string) (*sql.DB, error) {
		return sql.Open("duckdb", strings.TrimPrefix(url, "duckdb:")+
			"?access_mode=read_only&threads=1&autoinstall_known_extensions=false")
	},
	catalog: `
		SELECT schema_name, table_name, column_name, data_type, false
		FROM duckdb_columns()
		WHERE table_oid IN (SELECT table_oid FROM duckdb_tables())
		ORDER BY table_oid, column_index`,
	read: func(quoted, sqlType string) (class, string) {
		printed := func(expression string) string {
			return "regexp_replace(" + expression + `::VARCHAR, ' \(BC\)(.*)', '\1 BC')`
		}
		switch sqlType {
		case "BOOLEAN":
			return integer, quoted + "::INTEGER"
		case "FLOAT":
			return single, quoted + "::DOUBLE"
		case "DOUBLE":
			return double, quoted
		case "BLOB":
			return binary, quoted
		case "INTERVAL":
			return temporal, quoted
		case "DATE", "TIME", "TIMESTAMP":
			return temporal, printed(quoted)
		case "TIMESTAMP WITH TIME ZONE":
			return instant, fmt.Sprintf("CASE WHEN isfinite(%[1]s) THEN %[2]s ELSE %[1]s::VARCHAR END",
				quoted, printed("make_timestamp(epoch_us("+quoted+"))"))
		}
		if strings.HasPrefix(sqlType, "DECIMAL") {
			return text, "regexp_replace(" + quoted + `::VARCHAR, '^(-?)\.', '\10.')`
		}
		return text, quoted + "::VARCHAR"
	},
}
