package conformance

import (
	"bufio"
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	_ "github.com/duckdb/duckdb-go/v2"
	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlite"
	"tailrace/internal/fault"
)

const analystVariable = "TAILRACE_TEST_ANALYST"

func TestMain(m *testing.M) {
	if path := os.Getenv(analystVariable); path != "" {
		analyse(path)
		return
	}
	m.Run()
}

// analyse is another process. It prints a count once it gets the file, and holds the file until its input ends.
func analyse(path string) {
	for range 500 {
		db, err := sql.Open("duckdb", path+"?access_mode=read_only")
		if err != nil {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		var count int
		err = db.QueryRow("SELECT count(*) FROM events").Scan(&count)
		fmt.Println(count, err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
}

func (f *fixture) path() string {
	_, path, _ := strings.Cut(f.url, ":")
	return path
}

// keepWriting runs a load that does not end and a stream of small transactions, until stop is called.
func (f *fixture) keepWriting(table *dialect.Table, rows change.Rows) (commits chan struct{}, stop func()) {
	commits, stopped := make(chan struct{}), make(chan struct{})
	inSession := func(work func(dialect.Session) error) error {
		session, err := f.Acquire(f.ctx)
		if err != nil {
			return err
		}
		defer session.Release()
		return work(session)
	}
	repeat := func(work func() error) (err error) {
		for err == nil {
			select {
			case <-stopped:
				return nil
			case <-time.After(5 * time.Millisecond):
				err = work()
			}
		}
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		return inSession(func(s dialect.Session) error {
			return s.Append(f.ctx, table, func(emit func(change.Rows) error) error { return repeat(func() error { return emit(rows) }) })
		})
	})
	group.Go(func() error {
		return repeat(func() error {
			err := inSession(func(s dialect.Session) error { return s.Append(f.ctx, table, rows.Reader()) })
			select {
			case commits <- struct{}{}:
			default:
			}
			return err
		})
	})
	return commits, func() {
		close(stopped)
		f.must(group.Wait())
	}
}

func (f *fixture) committedWithin(commits chan struct{}, limit time.Duration) bool {
	select {
	case <-commits:
		return true
	case <-time.After(limit):
		return false
	}
}

func TestDuckDBSharesItsFileWithAReader(t *testing.T) {
	eachOfFamily(t, "duckdb", func(f *fixture) {
		table := f.define("events", "n int64")
		f.load(table, nil)
		f.session.Release()
		commits, stop := f.keepWriting(table, appendRow(nil, number(1)))
		defer stop()
		analyst := exec.CommandContext(f.ctx, os.Args[0])
		analyst.Env = append(os.Environ(), analystVariable+"="+f.path())
		input, err := analyst.StdinPipe()
		f.must(err)
		output, err := analyst.StdoutPipe()
		f.must(err)
		f.must(analyst.Start())
		answer, err := bufio.NewReader(output).ReadString('\n')
		if f.must(err); !strings.HasSuffix(answer, " <nil>\n") || strings.HasPrefix(answer, "0 ") {
			f.Errorf("the reader got %q", answer)
		}
		if f.committedWithin(commits, time.Second) {
			f.Error("a write ended while the reader had the file")
		}
		f.must(input.Close())
		f.must(analyst.Wait())
		if !f.committedWithin(commits, 20*time.Second) {
			f.Error("writing did not go on after the reader left")
		}
	})
}

func TestDuckDBSpillsBeyondItsMemoryLimit(t *testing.T) {
	t.Setenv("TAILRACE_DUCKDB_MEMORY_LIMIT", "128MiB")
	eachOfFamily(t, "duckdb", func(f *fixture) {
		table := f.define("events", "body text")
		f.load(table, nil)
		f.transaction(func() {
			f.must(f.session.Append(f.ctx, table, func(emit func(change.Rows) error) (err error) {
				for i := 0; i < 100_000 && err == nil; i++ {
					err = emit(appendRow(nil, change.AppendCell(nil, strings.Repeat(rand.Text(), 80))))
				}
				return err
			}))
		})
		f.reopen()
		if got := f.query("SELECT count(*), current_setting('memory_limit') FROM events"); got != "[[100000 128.0 MiB]]" {
			f.Errorf("the count and the limit are %s", got)
		}
	})
}

func TestSQLiteTakesTurnsAndWaitsForAnotherWriter(t *testing.T) {
	eachOfFamily(t, "sqlite", func(f *fixture) {
		table := f.define("events", "n int64")
		f.load(table, nil)
		if got := f.query("SELECT * FROM pragma_journal_mode, pragma_synchronous"); got != "[[wal 2]]" {
			f.Errorf("the journal mode and synchronous are %s", got)
		}
		other, err := sqlite.Open(f.path(), sqlite.OpenOptions{})
		f.must(err)
		defer other.Close()
		_, err = other.ExecContext(f.ctx, "BEGIN IMMEDIATE")
		f.must(err)
		commits, stop := f.keepWriting(table, appendRow(nil, number(1)))
		defer stop()
		if f.committedWithin(commits, 500*time.Millisecond) {
			f.Error("a write ended while another connection had the lock")
		}
		f.must(other.Close())
		if !f.committedWithin(commits, 20*time.Second) {
			f.Error("the load kept the other writer out")
		}
	})
}

func TestSQLiteKeepsEachValuesTypeInDeclaredColumns(t *testing.T) {
	eachOfFamily(t, "sqlite", func(f *fixture) {
		table := &dialect.Table{Name: dialect.Name{Table: "loose"}, Key: []int{0}}
		for _, declared := range []string{"INTEGER", "ANY", "VARCHAR(3)"} {
			table.Columns = append(table.Columns, f.column(declared, change.Type{Kind: change.Variant, Engine: sqlite.Engine, Declared: declared}, false))
		}
		rows := appendRow(nil, change.AppendCell(nil, "tword"), change.AppendCell(nil, "t007"), change.AppendCell(nil, "b"))
		f.load(table, rows)
		f.expect(table, rows)
	})
}

func TestUnusableFileIsASettingsFault(t *testing.T) {
	for _, family := range []string{"sqlite", "duckdb"} {
		eachOfFamily(t, family, func(f *fixture) {
			f.session.Release()
			f.must(f.Close())
			f.must(os.WriteFile(f.path(), []byte(strings.Repeat("no database ", 2000)), 0o600))
			if _, err := f.Acquire(f.ctx); !fault.IsSetting(err) {
				f.Fatalf("Acquire gave %v", err)
			}
		})
	}
}

func TestSQLiteDescribesAnothersNewTableAndNoView(t *testing.T) {
	eachOfFamily(t, "sqlite", func(f *fixture) {
		f.exec("CREATE VIEW sums AS SELECT 1 AS n")
		other := newFixture(t, engine{open: sqlite.NewTarget, url: func(testing.TB) string { return f.url }})
		other.exec("CREATE TABLE Late (n)")
		for name, exists := range map[string]bool{"late": true, "sums": false, "absent": false} {
			table, err := f.session.Describe(f.ctx, dialect.Name{Table: name})
			if f.must(err); (table != nil) != exists {
				f.Errorf("%s is described as %v", name, table)
			}
		}
	})
}
