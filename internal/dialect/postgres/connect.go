// Package postgres holds what Tailrace knows about PostgreSQL: connections,
// errors, the catalog, types, snapshots and the target.
package postgres

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/internal/silence"
)

// Engine names PostgreSQL in [change.Type].
const Engine = "postgres"

const (
	connectTimeout = 10 * time.Second
	readBufferSize = 128 << 10
)

// pinnedSettings make text forms and statements mean the same whatever the
// server's, the database's or the role's defaults are.
var pinnedSettings = map[string]string{
	"datestyle":                           "ISO, MDY",
	"intervalstyle":                       "postgres",
	"extra_float_digits":                  "3",
	"timezone":                            "UTC",
	"bytea_output":                        "hex",
	"client_encoding":                     "UTF8",
	"lc_monetary":                         "C",
	"search_path":                         "pg_catalog",
	"standard_conforming_strings":         "on",
	"quote_all_identifiers":               "off",
	"array_nulls":                         "on",
	"xmloption":                           "content",
	"row_security":                        "off",
	"jit":                                 "off",
	"client_min_messages":                 "warning",
	"default_transaction_isolation":       "read committed",
	"statement_timeout":                   "0",
	"lock_timeout":                        "0",
	"idle_in_transaction_session_timeout": "0",
	"tcp_keepalives_idle":                 "30",
	"tcp_keepalives_interval":             "10",
	"tcp_keepalives_count":                "3",
}

// newerTimeouts are turned off too, from the version that has them on.
var newerTimeouts = map[string]int{"idle_session_timeout": 14, "transaction_timeout": 17}

// Connect opens a session with pinned settings. The given settings win over those.
func Connect(ctx context.Context, url func() (string, error), settings map[string]string) (*pgx.Conn, error) {
	config, err := Config(url, settings)
	if err != nil {
		return nil, err
	}
	return ConnectConfig(ctx, config)
}

// Config is what [Connect] would use, for a caller that adds handlers.
func Config(url func() (string, error), settings map[string]string) (*pgx.ConnConfig, error) {
	address, err := url()
	if err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		// The driver's own message may quote a part of the password.
		return nil, fault.Setting("the PostgreSQL URL is not valid: write postgres://user:password@host:port/database, " +
			"percent-encode special characters, and check its options and the files that they name")
	}
	parameters := map[string]string{"application_name": "tailrace"}
	for _, layer := range []map[string]string{config.RuntimeParams, pinnedSettings, settings} {
		for name, value := range layer {
			parameters[strings.ToLower(name)] = value
		}
	}
	config.RuntimeParams = parameters
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, fault.Patience(connectTimeout))
	config.DialFunc = silence.DialContext
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(Watched(w.(net.Conn)).Awaited(r), readBufferSize), w)
	}
	return config, nil
}

// ConnectConfig opens a session from what [Config] returned.
func ConnectConfig(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if errors.Is(err, context.DeadlineExceeded) && Code(err) == "" && ctx.Err() == nil {
		return nil, fmt.Errorf("the server at %s:%d %w", config.Host, config.Port, silence.ErrSilent)
	} else if Code(err) == wrongPassword && config.Password == "" {
		return nil, fault.Setting("the server asks user %q for a password, and none was given: set PGPASSWORD, or `password` in the config", config.User)
	} else if err != nil {
		return nil, Classify(err)
	}
	script := wearBadge(ctx)
	for name, since := range newerTimeouts {
		if _, given := config.RuntimeParams[name]; !given && MajorVersion(conn) >= since {
			script += "SET " + name + " = 0;"
		}
	}
	// A user who may not ask for the session's id does without.
	results, err := conn.PgConn().Exec(ctx, "BEGIN;"+script+"COMMIT;"+ownSessionSQL).ReadAll()
	committed := slices.IndexFunc(results, func(r *pgconn.Result) bool { return r.CommandTag.String() == "COMMIT" })
	if committed < 0 || conn.IsClosed() {
		Close(conn)
		return nil, Classify(err)
	}
	identify(ctx, conn, firstOf(results[committed+1:]))
	return conn, nil
}

// Close ends a session, even after its caller's context has ended.
func Close(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed whatever the server answers.
}

// MajorVersion is that of the server, such as 15.
func MajorVersion(conn *pgx.Conn) int {
	version := conn.PgConn().ParameterStatus("server_version")
	digits := len(version) - len(strings.TrimLeft(version, "0123456789"))
	major, _ := strconv.Atoi(version[:digits])
	return major
}

// Quote makes a name an identifier.
func Quote(name string) string { return dialect.Standard{}.Quote(name) }

// Qualified is the identifier of a table in a schema.
func Qualified(schema, name string) string { return Quote(schema) + "." + Quote(name) }

// Literal makes text a constant that means the same under any session's settings.
func Literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}
