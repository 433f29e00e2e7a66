package config

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"tailrace/internal/fault"
)

func TestAddresses(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for written, shown := range map[string]string{
		"postgresql+psycopg://me:s%2Fecret@db/shop":               "postgres://me@db/shop",
		"POSTGRES://me:sec@ret@db/shop":                           "postgres://me@db/shop",
		"postgres://me:secret@one:5432,two:5433/shop":             "postgres://me@one:5432,two:5433/shop",
		"postgres:///shop?host=/run&password=secret&user=me@corp": "postgres:///shop?host=/run&user=me@corp",
		"postgres://?dbname=shop&sslpassword=secret":              "postgres://?dbname=shop",
		"mariadb://me:secret@[::1]:3307/shop":                     "mysql://me@[::1]:3307/shop",
		"sqlite:a b?.db":                                          "sqlite:/dir/a b?.db",
		"sqlite:///data/shop.db":                                  "sqlite:/data/shop.db",
		"duckdb:~/w.duckdb":                                       "duckdb:/home/me/w.duckdb",
	} {
		normal, err := normalURL(written, "/dir")
		if got := (Endpoint{URL: normal}).String(); err != nil || got != shown {
			t.Errorf("%s is shown as %s (%v), want %s", written, got, err, shown)
		}
	}
	for _, written := range []string{
		"", "postgres", "postgres:shop", "oracle://db", "sqlite:", "duckdb::memory:",
		"postgres://me:12/34@db/shop", "postgres://me:12?34@db/shop", "postgres://me:12#34@db/shop", "mysql://me:100%@db/shop",
	} {
		if normal, err := normalURL(written, "/dir"); err == nil {
			t.Errorf("%q is taken as %s", written, normal)
		}
	}
}

func TestPasswordFileIsReadEachTime(t *testing.T) {
	endpoint := Endpoint{URL: "postgres://me@db/shop", PasswordFile: filepath.Join(t.TempDir(), "secret")}
	if _, err := endpoint.Resolve(); !fault.IsSetting(err) {
		t.Fatal("a missing file gives", err)
	}
	for _, password := range []string{"first", " p@ss/w:rd?#% "} {
		if err := os.WriteFile(endpoint.PasswordFile, []byte(password+"\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		resolved, err := endpoint.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		if parsed, err := url.Parse(resolved); err != nil || parsed.User.String() != url.UserPassword("me", password).String() || parsed.Host != "db" {
			t.Errorf("got %s", resolved)
		}
	}
}

func TestStateDirFollowsTheTwoDatabases(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "/state")
	t.Setenv("PGPORT", "")
	stateDir := func(source, target string) string {
		config, err := ForPair(source, target, PairOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return config.StateDir
	}
	// A change to this name would orphan every pipeline.
	const want = "/state/tailrace/postgres-duckdb-d61ce5ea0109"
	for source, same := range map[string]bool{
		"postgres://me:old@localhost/shop": true, "postgresql://you:new@127.0.0.1:5432/shop?sslmode=require": true,
		"postgres://me@localhost/other": false, "postgres://me@localhost:5433/shop": false, "postgres:///shop?host=db": false,
	} {
		if got := stateDir(source, "duckdb:/data/../w.duckdb"); (got == want) != same {
			t.Errorf("%s has %s", source, got)
		}
	}
	if stateDir("postgres://localhost/shop", "duckdb:/other.duckdb") == want {
		t.Error("another target has the same directory")
	}
}

func TestSourceIsNotItsOwnTarget(t *testing.T) {
	t.Chdir(t.TempDir())
	if os.WriteFile("shop.db", nil, 0o600) != nil || os.Symlink("shop.db", "link.db") != nil {
		t.Fatal("cannot make the files")
	}
	for source, target := range map[string]string{"sqlite:shop.db": "sqlite:link.db", "mysql://a@DB/shop": "mariadb://b@db:3306/shop"} {
		if _, err := ForPair(source, target, PairOptions{}); !fault.IsUsage(err) {
			t.Errorf("%s into %s gives %v", source, target, err)
		}
	}
}
