package jobs_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/engines"
	"tailrace/internal/testdb"
	"tailrace/jobs"
)

// project is a directory of jobs that know the database db.
type project struct {
	*testing.T
	jobs.Runner
	dir, engine, url string
}

var engineNames = []string{"sqlite", "duckdb", "postgres", "mysql"}

func newDatabase(t *testing.T, engine string) string {
	switch engine {
	case "postgres":
		return testdb.Postgres.Database(t).URL()
	case "mysql":
		flavors := testdb.MySQLFlavors()
		return flavors[min(1, len(flavors)-1)].Database(t).URL()
	case "mariadb":
		return testdb.MariaDB.Database(t).URL()
	default:
		return engine + ":" + filepath.Join(t.TempDir(), "file")
	}
}

func newProject(t *testing.T, engine string) *project {
	runner := jobs.Runner{Engines: engines.Jobs, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	return &project{t, runner, t.TempDir(), engine, newDatabase(t, engine)}
}

func onEachEngine(t *testing.T, test func(*project)) {
	t.Parallel()
	names := engineNames
	if testdb.All() {
		names = append(names[:len(names):len(names)], "mariadb")
	}
	for _, engine := range names {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			test(newProject(t, engine))
		})
	}
}

func (p *project) file(name, content string) string {
	path := filepath.Join(p.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		p.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		p.Fatal(err)
	}
	return path
}

// job takes further databases as lines before "steps:".
func (p *project) job(text string) string {
	if !strings.Contains(text, "\nsteps:") {
		text = "\nsteps:" + text
	}
	return p.file("job.yaml", "databases:\n  db: "+p.url+text)
}

func (p *project) run(steps string) {
	p.Helper()
	if err := p.Runner.Run(p.T.Context(), p.job(steps)); err != nil {
		p.Fatal(err)
	}
}

func (p *project) fails(steps, with string) {
	p.Helper()
	if err := p.Runner.Run(p.T.Context(), p.job(steps)); err == nil || !strings.Contains(err.Error(), with) {
		p.Fatalf("got %v, want an error with %q", err, with)
	}
}

func (p *project) sql(script string) {
	p.Helper()
	p.file("script.sql", script)
	p.run("\n- {name: script, sql: {database: db, file: script.sql}}")
}

// expect compares a query's rows, which stand between semicolons.
func (p *project) expect(query, want string) {
	p.Helper()
	var printed bytes.Buffer
	runner := p.Runner
	runner.Stdout = &printed
	if err := runner.Preview(p.T.Context(), p.job("\n- name: q\n  read:\n    database: db\n    query: |\n      "+query), "q", 100); err != nil {
		p.Fatal(err)
	}
	rows := strings.Split(strings.TrimSpace(printed.String()), "\n")[2:]
	for i, row := range rows {
		rows[i] = strings.Join(strings.Fields(row), " ")
	}
	if got := strings.Join(rows, "; "); got != want {
		p.Errorf("%s: got %q, want %q", query, got, want)
	}
}
