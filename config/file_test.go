package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"tailrace/config/contexts"
	"tailrace/internal/fault"
)

func load(t *testing.T, dir, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(dir, "tailrace.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(t.Context(), path, contexts.Loader{})
}

func TestEveryKeyAndDefault(t *testing.T) {
	const password = "a: #b\n${c}"
	t.Setenv("SHOP_PASSWORD", password)
	content, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	want := &Config{
		StateDir: dir + "/state",
		Sources: []Source{{
			Name: "shop", Capture: CaptureTrigger, Tables: Patterns{"public.*", "!public.Größen"},
			Connections: 8, MaxRowsPerSecond: 50000, MaxLogBytes: 1_500_000_000, NewTables: Ignore, NewColumns: Ignore,
			Endpoint: Endpoint{URL: "postgres://cdc@db.example/shop?sslmode=require", Password: password},
		}, {
			Name: "till", Capture: CaptureTrigger, AlterSource: true, Connections: 4, NewTables: Add, NewColumns: Add,
			Endpoint: Endpoint{URL: "sqlite:" + dir + "/till.db"},
		}},
		Subscribers: []Subscriber{{
			Name: "warehouse", Source: "shop", Tables: Patterns{"Orders", "public.customers"}, Adopt: true,
			Reload: ReloadPolicy{From: 22 * time.Hour, Until: 4 * time.Hour}, VerifyEvery: 24 * time.Hour,
			Endpoint: Endpoint{URL: "mysql://loader@dw.example/shop", PasswordFile: dir + "/dw.password"},
		}},
	}
	for name, text := range map[string]string{
		"plain": string(content), "saved on Windows": "\ufeff" + strings.ReplaceAll(string(content), "\n", "\r\n"),
	} {
		if got, err := load(t, dir, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %#v (%v)\nwant %#v", name, got, err, want)
		}
	}
}

func TestVariablesAndShortForms(t *testing.T) {
	t.Setenv("COUNT", "2")
	dir := t.TempDir()
	got, err := load(t, dir, `
sources:
  - {name: a, url: "mysql://h/db", connections: "${COUNT}", password: "$a$$b$${COUNT}", tables: 007, alter_source: no}
subscribers:
  - {name: b, url: "duckdb:w.duckdb", tables: null}`)
	if err != nil {
		t.Fatal(err)
	}
	source := got.Sources[0]
	if source.Connections != 2 || source.Password != "$a$$b${COUNT}" || source.AlterSource || !reflect.DeepEqual(source.Tables, Patterns{"007"}) ||
		got.Subscribers[0].Source != "a" || got.StateDir != dir+"/tailrace.state" {
		t.Errorf("got %#v", got)
	}
}

func TestAllProblemsAreReportedTogether(t *testing.T) {
	_, err := load(t, t.TempDir(), `
statedir: x
sources:
  - name: ../up
    url: postgres://me:hunter/2@host/db
    password: [hunter2]
    capture: wal
    connections: 1.5
    max_log_size: 1,5GB
    tables:
      - "!"
      - "[a"
  - name: shop
    url: sqlite:shop.db
    password: hunter2
    alter_source: perhaps
  - name: Shop
    url: duckdb:w.duckdb
    new_tables: ${TAILRACE_NOT_SET}
  - just a word
subscribers:
  - name: w
    source: shop
    url: sqlite:./shop.db
    reload: nightly
    verify_every: 10
    tables: [{name: orders, mood: history}]
  - source: nowhere
    url: postgres://me:hunter2@host/db
    password_file: secret
  - {name: x, source: shop, url: "shop.db", tables: {a: b}}`)
	if !fault.IsUsage(err) || strings.Contains(err.Error(), "hunter") {
		t.Fatal(err)
	}
	want := []string{
		"statedir: unknown key; the keys here are context, state_dir, listen, listen_token, sources, subscribers",
		"sources[0].name: \"../up\" must be", "sources[0].url: the URL is malformed", "sources[0].password: must be a single value",
		"sources[0].capture: is \"wal\"", "sources[0].connections: is \"1.5\"", "sources[0].max_log_size: is",
		"sources[0].tables[0].name: a pattern is empty", "sources[0].tables[1].name: [a is no valid glob",
		"sources[1].password: a database file takes no", "sources[1].alter_source: is",
		"sources[2].name: \"Shop\" is used twice", "sources[2].url: DuckDB can only be a target",
		"sources[2].new_tables: the context or environment variable TAILRACE_NOT_SET is not set", "sources[3]: must hold keys",
		"subscribers[0].url: is the same database", "subscribers[0].reload:", "subscribers[0].verify_every:",
		"subscribers[0].tables[0].mood: unknown key", "subscribers[1].name: is missing", "subscribers[1].source: is \"nowhere\"",
		"subscribers[1].password: give it once", "subscribers[2].url: the address must start", "subscribers[2].tables: must be a list",
	}
	for _, problem := range want {
		if !strings.Contains(err.Error(), "\n  "+problem) {
			t.Errorf("no problem starts with %s", problem)
		}
	}
	if t.Failed() || strings.Count(err.Error(), "\n") != len(want) {
		t.Fatal(err)
	}
}

func TestFilesThatAreNoConfig(t *testing.T) {
	const source = "sources: [{name: a, url: 'sqlite:a.db'}]\n"
	for _, text := range []string{
		"", "words", "sources: [", source + source, source + "---\nsubscribers: []\n",
		source + "---\n[", "sources:\n- name: a\n  url: sqlite:a.db\n  tables: [!secrets, orders]",
		"sources: [{name: a, url: 'sqlite:a.db', URL: 'sqlite:b.db'}]",
	} {
		if got, err := load(t, t.TempDir(), text); !fault.IsUsage(err) {
			t.Errorf("%q gives %+v and the error %v", text, got, err)
		}
	}
}

func TestStarterDescribesTheSamePipeline(t *testing.T) {
	t.Setenv("SOURCE_PASSWORD", "hunter2")
	options := PairOptions{Capture: "trigger", Tables: []string{"a*", `!"é" #${x}`}, Adopt: true}
	want, err := ForPair("postgres://me:hunter2@host/db", "duckdb:it's: ${here}.duckdb", options)
	if err != nil {
		t.Fatal(err)
	}
	text, variables, err := want.Starter()
	if err != nil || strings.Contains(text, "hunter2") || !reflect.DeepEqual(variables, []string{"SOURCE_PASSWORD"}) {
		t.Fatal(text, variables, err)
	}
	want.Sources[0].Endpoint = Endpoint{URL: "postgres://me@host/db", Password: "hunter2"}
	if got, err := load(t, t.TempDir(), text); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v (%v) from\n%s", got, err, text)
	}
}

func TestCredentialsAreVariables(t *testing.T) {
	dir, loaded := t.TempDir(), t.TempDir()
	for path, content := range map[string]string{dir + "/secrets/shop": "beside\n", dir + "/secrets/bus": "only beside", loaded + "/shop": "lo$a: ded\n"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for credentials, want := range map[string]string{"": "beside", loaded: "lo$a: ded"} {
		t.Setenv("CREDENTIALS_DIRECTORY", credentials)
		got, err := load(t, dir, `{sources: [{name: a, url: "mysql://h/db", password: "${shop}"}], subscribers: [{name: b, url: "kafka://u@h", password: "${bus}"}]}`)
		if err != nil || got.Sources[0].Password != want || got.Subscribers[0].Password != "only beside" {
			t.Errorf("with the credentials in %q: got %#v, %v", credentials, got, err)
		}
	}
	if _, err := load(t, dir, `sources: [{name: a, url: "mysql://h/db", password: "${shpo}"}]`); !fault.IsUsage(err) {
		t.Errorf("a name that no file has gives %v", err)
	}
}
