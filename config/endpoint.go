package config

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tailrace/config/secret"
	"tailrace/internal/fault"
)

// The engines.
const (
	Postgres  = "postgres"
	MySQL     = "mysql"
	SQLServer = "sqlserver"
	SQLite    = "sqlite"
	DuckDB    = "duckdb"
	// Parquet is a directory of files, and S3 the same in a bucket.
	Parquet    = "parquet"
	S3         = "s3"
	Kafka      = "kafka"
	ClickHouse = "clickhouse"
	// Pull is no database: a consumer takes its changes out of the log.
	Pull = "pull"
)

var engineOfScheme = map[string]string{
	"postgres": Postgres, "postgresql": Postgres,
	"mysql": MySQL, "mariadb": MySQL,
	"sqlserver": SQLServer, "mssql": SQLServer,
	"sqlite": SQLite, "sqlite3": SQLite,
	"duckdb": DuckDB,
	"pull":   Pull, "kafka": Kafka, "parquet": Parquet, "s3": S3, "clickhouse": ClickHouse,
}

// Endpoint is the address of a database. Printing one shows no password.
type Endpoint struct {
	// URL has the engine's name as its scheme. For a file it is ENGINE:ABSOLUTE-PATH.
	URL          string
	Password     string
	PasswordFile string
}

// Engine returns one of the engines, or "".
func (e Endpoint) Engine() string {
	scheme, _, _ := strings.Cut(e.URL, ":")
	// SQLAlchemy adds the driver, as in postgresql+psycopg://.
	scheme, _, _ = strings.Cut(scheme, "+")
	return engineOfScheme[strings.ToLower(scheme)]
}

// Path returns the database's file, or "" if it is on a server.
func (e Endpoint) Path() string {
	if engine := e.Engine(); engine != SQLite && engine != DuckDB && engine != Parquet {
		return ""
	}
	_, path, _ := strings.Cut(e.URL, ":")
	if e.Engine() == Parquet {
		path, _, _ = strings.Cut(path, "?")
	}
	return strings.TrimPrefix(path, "//")
}

// Resolve returns the URL with its password. It reads the password file each time.
func (e Endpoint) Resolve() (string, error) {
	password := e.Password
	if e.PasswordFile != "" {
		content, err := os.ReadFile(e.PasswordFile)
		if err != nil {
			return "", fault.Setting("read the password_file of %s: %w", e, err)
		}
		password = secret.FromFile(content)
	}
	if password == "" {
		return e.URL, nil
	}
	address, err := parseServerURL(e.URL)
	if err != nil {
		return "", fault.Usage("%w", err)
	}
	address.User = url.UserPassword(address.User.Username(), password)
	return address.String(), nil
}

// String returns the URL without passwords.
func (e Endpoint) String() string {
	if e.Path() != "" || e.Engine() == Pull {
		return e.URL
	}
	address, err := parseServerURL(e.URL)
	if err != nil {
		return "(malformed URL)"
	}
	if address.User != nil {
		address.User = url.User(address.User.Username())
	}
	options := slices.DeleteFunc(strings.Split(address.RawQuery, "&"), func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		return strings.Contains(strings.ToLower(name), "password")
	})
	address.RawQuery = strings.Join(options, "&")
	text := address.String()
	if address.Host == "" && address.Path == "" && address.User == nil {
		return strings.Replace(text, ":", "://", 1)
	}
	return text
}

// URLPassword returns the password that is written in the URL, if any.
func (e Endpoint) URLPassword() string {
	address, err := parseServerURL(e.URL)
	if err != nil {
		return ""
	}
	password, _ := address.User.Password()
	return cmp.Or(password, address.Query().Get("password"))
}

// Identity names the database. It stays the same when the user, the password or
// options such as those of TLS change.
func (e Endpoint) Identity() string {
	if path := e.Path(); path != "" {
		return e.Engine() + ":" + path
	}
	address, err := parseServerURL(e.URL)
	if err != nil {
		return e.String()
	}
	query := address.Query()
	host := cmp.Or(query.Get("host"), query.Get("socket"), query.Get("unix_socket"), strings.ToLower(address.Hostname()))
	port := cmp.Or(query.Get("port"), address.Port())
	database := cmp.Or(query.Get("dbname"), strings.TrimPrefix(address.Path, "/"))
	if e.Engine() == Postgres {
		service := cmp.Or(query.Get("service"), os.Getenv("PGSERVICE"))
		host = cmp.Or(host, service, os.Getenv("PGHOST"))
		port = cmp.Or(port, os.Getenv("PGPORT"), "5432")
		database = cmp.Or(database, service, os.Getenv("PGDATABASE"), query.Get("user"), address.User.Username(), os.Getenv("PGUSER"))
	}
	if e.Engine() == SQLServer {
		port = cmp.Or(port, "1433")
		// The driver reads option names in any letter case, and then the path names an instance.
		for option := range query {
			if strings.EqualFold(option, "database") {
				database = strings.TrimPrefix(database+"/"+query.Get(option), "/")
			}
		}
	}
	if host == "" || host == "127.0.0.1" || host == "::1" {
		host = "localhost"
	}
	return e.Engine() + "://" + host + ":" + cmp.Or(port, "3306") + "/" + database
}

func (e Endpoint) sameDatabase(other Endpoint) bool {
	file, err := os.Stat(e.Path())
	otherFile, otherErr := os.Stat(other.Path())
	return e.Identity() == other.Identity() || err == nil && otherErr == nil && os.SameFile(file, otherFile)
}

// parseServerURL has errors that never quote the URL, which may hold a password.
func parseServerURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err == nil {
		// A raw /, ? or # in a password ends the host early, and leaves the @ in a later part.
		firstOption, _, _ := strings.Cut(address.RawQuery, "=")
		_, rest, _ := strings.Cut(text, ":")
		if strings.HasPrefix(rest, "//") && !strings.Contains(text, "#") && !strings.Contains(address.EscapedPath()+firstOption, "@") {
			return address, nil
		}
	}
	return nil, errors.New("the URL is malformed: write ENGINE://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode characters such as / ? # @ % in its parts")
}

// normalURL checks an address and gives it the form of [Endpoint.URL].
func normalURL(text, dir string) (string, error) {
	endpoint := Endpoint{URL: strings.TrimSpace(text)}
	switch engine, path := endpoint.Engine(), endpoint.Path(); {
	case engine == "" || !strings.Contains(text, ":"):
		return "", errors.New("the address must start with postgres://, mysql://, sqlserver://, sqlite:, duckdb:, kafka://, clickhouse://, parquet:, s3:// or pull:, as in sqlite:shop.db")
	case engine == Pull:
		return Pull + ":", nil
	case engine == Parquet && path != "":
		_, options, _ := strings.Cut(endpoint.URL, "?")
		return strings.TrimSuffix(engine+":"+absolute(path, dir)+"?"+options, "?"), nil
	case engine == Kafka || engine == S3 || engine == ClickHouse || engine == Postgres || engine == MySQL || engine == SQLServer:
		_, rest, _ := strings.Cut(endpoint.URL, ":")
		_, err := parseServerURL(endpoint.URL)
		return engine + ":" + rest, err
	case path == "" || path == ":memory:":
		return "", errors.New("the address must name a file, as in " + engine + ":shop.db")
	default:
		return engine + ":" + absolute(path, dir), nil
	}
}

// absolute resolves a path against dir, or a leading ~/ against the home directory.
func absolute(path, dir string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
