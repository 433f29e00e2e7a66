package e2e

import (
	"fmt"
	"strings"
	"testing"

	"tailrace/internal/fault"
	"tailrace/internal/rig"
	"tailrace/internal/tdstest/sourcemodel"
)

// TestModelledSQLServer takes the binary through a pipeline's life. The source is a model, and no real server.
func TestModelledSQLServer(t *testing.T) {
	forEach(t, []string{byLog, byTrigger}, func(t *testing.T, capture string) {
		model := sourcemodel.Start(t)
		check(t, model.Script(`create table item (id int primary key, name nvarchar(20), price decimal(6,2)); create table visit (n int);
			insert into item values (1, 'é😀', 1.5), (2, null, 2), (3, 'c', 3); insert into visit values (1), (1)`))
		target := newTarget(t, sqlite)
		p := newPipeline(t, &database{url: model.URL()}, capture, target)
		expectRows := func(want string) {
			t.Helper()
			var got string
			check(t, target.scan(`SELECT (SELECT group_concat(id || ':' || coalesce(name, '-') || ':' || price, ' ') FROM (SELECT * FROM item ORDER BY id))
				|| ' / ' || (SELECT group_concat(n, ' ') FROM (SELECT * FROM visit ORDER BY n))`, &got))
			if got != want {
				t.Fatalf("the target has %q, want %q", got, want)
			}
		}
		p.requireMention(p.expect(0, "check"), "not yet been run against a real server", "dbo.item")
		p.expect(0, "run", "--once")
		expectRows("1:é😀:1.50 2:-:2.00 3:c:3.00 / 1 1")

		check(t, model.Script("begin; delete from item where id = 1; update item set id = id - 1; insert into visit values (2); commit"))
		p.dieAt(fault.RowsWritten, 1)
		p.expect(0, "run", "--once")
		expectRows("1:-:2.00 2:c:3.00 / 1 1 2")
		if capture == byLog {
			p.requireNoReload()
		}

		check(t, model.Script("update item set price = 9 where id = 1; insert into item values (5, 'e', 5)"))
		model.CleanUp()
		p.requireMention(p.expect(0, "run", "--once"), "clean-up")
		expectRows("1:-:9.00 2:c:3.00 5:e:5.00 / 1 1 2")

		p.expect(0, "verify")
		target.run(t, "UPDATE item SET name = 'tampered' WHERE id = 2")
		p.expect(1, "verify")
		p.expect(0, "verify", "--repair")
		expectRows("1:-:9.00 2:c:3.00 5:e:5.00 / 1 1 2")
		p.requireMention(p.expect(0, "teardown", "--yes"), "dbo.item")
		p.requireMention(p.expect(0, "teardown", "--yes"), "nothing at the source")

		target = newTarget(t, sqlite)
		p.expect(0, "load", model.URL(), target.url)
		expectRows("1:-:9.00 2:c:3.00 5:e:5.00 / 1 1 2")
	})
}

// BenchmarkModelledSQLServer reports what it costs the binary to take 1 M changes of
// two tables into its log. Its one subscriber reads nothing.
func BenchmarkModelledSQLServer(b *testing.B) {
	const changes = 1_000_000
	for _, size := range []int{100, changes} {
		b.Run(fmt.Sprint(size, "-a-transaction"), func(b *testing.B) {
			path, err := binary()
			check(b, err)
			model := sourcemodel.Start(b)
			check(b, model.Script(`create table account (id int primary key, branch int, balance bigint, holder nvarchar(40));
				create table entry (id int primary key, account int, amount decimal(12,2), note varchar(40))`))
			p := rig.NewPipeline(path, b.TempDir(), model.URL(), byLog)
			p.Subscribe("reader", "pull:")
			_, err = p.Run("run", "--once")
			check(b, err)
			for first := 0; first < changes/4; first += size / 4 {
				numbers := fmt.Sprintf("with recursive n (i) as (select %d union all select i + 1 from n where i + 1 < %d) ", first, first+size/4)
				check(b, model.Script("begin;"+
					numbers+"insert into account select i, i % 10, 0, 'holder of account ' || i from n;"+
					numbers+"insert into entry select i, i, i / 100.0, 'payment number ' || i from n;"+
					fmt.Sprintf("update account set balance = id * 3 where id >= %d; delete from entry where id >= %[1]d; commit", first)))
			}
			b.ResetTimer()
			process, err := p.Run("run", "--once")
			check(b, err)
			b.StopTimer()
			b.ReportMetric(process.CPU().Seconds(), "CPU-s")
			b.ReportMetric(float64(process.PeakRSS())/1e6, "MB")
			pulled, err := p.Run("tail", "--subscriber", "reader", "--once")
			check(b, err)
			if lines := strings.Count(pulled.Stdout(), `"op":"insert"`) + strings.Count(pulled.Stdout(), `"op":"update"`) + strings.Count(pulled.Stdout(), `"op":"delete"`); lines != changes {
				b.Fatalf("the log holds %d changes", lines)
			}
		})
	}
}
