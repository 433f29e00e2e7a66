package e2e

import (
	"errors"
	"fmt"
	"testing"

	"tailrace/internal/fault"
)

// A filled shadow has changes to catch up with, and the process dies after each commit on its way to
// being published. The table only grows, so a change that lands twice shows in any mode.
func TestKillAfterEachCommitOfAHandOver(t *testing.T) {
	type trial struct{ engine, mode, key string }
	forEach(t, []trial{
		{mysql, "mirror", ""}, {mysql, "changelog", ""}, {mysql, "history", "PRIMARY KEY"}, {mysql, "soft_delete", "PRIMARY KEY"},
		{postgres, "mirror", ""},
	}, func(t *testing.T, trial trial) {
		point := fault.TargetCommitted
		if trial.engine == mysql {
			point = fault.StatementCommitted
		}
		source, target := newSource(t, sqliteFile), newTarget(t, trial.engine)
		source.run(t, shopTable)
		p := newPipeline(t, source, byTrigger, target)
		p.shape("", "mode", trial.mode)
		p.catchUp()
		for nth, survived := 1, false; !survived; nth++ {
			table := fmt.Sprint("hit", nth)
			grow := fmt.Sprintf("INSERT INTO %[1]s SELECT count(*) FROM %[1]s", table)
			source.run(t, fmt.Sprintf("CREATE TABLE %s (n integer %s)", table, trial.key))
			survived = true
			for _, load := range [][]string{{"run", "--once"}, {"reload", table}} {
				source.run(t, grow)
				if p.survives(fault.TableLoaded, 1, load...) {
					t.Fatalf("%v loaded nothing", load)
				}
				source.run(t, grow)
				survived = p.survives(point, nth, "run", "--once") && survived
				p.catchUp()
				rows := source.number(t, "SELECT count(*) FROM "+table)
				if err := target.holds("SELECT count(n) FROM "+table, rows)(); err != nil {
					t.Fatalf("after %v and a kill at commit %d: %v", load, nth, err)
				}
			}
		}
	})
}

// MySQL commits a table's new columns before the state that describes them.
func TestKillAfterEachCommitOfHidingAColumn(t *testing.T) {
	forEach(t, []string{"history", "changelog"}, func(t *testing.T, mode string) {
		for nth, survived := 1, false; !survived; nth++ {
			source, target := newSource(t, sqliteFile), newTarget(t, mysql)
			source.run(t, "CREATE TABLE person (id integer PRIMARY KEY, born text); INSERT INTO person VALUES (1, 'secret')")
			p := newPipeline(t, source, byTrigger, target)
			p.shape("[{name: person, columns: [{name: born, type: date}]}]", "mode", mode)
			p.catchUp()
			check(t, target.holds("SELECT count(*) FROM _tailrace_rejects", 1)())
			p.shape("[{name: person, exclude: [born]}]", "mode", mode)
			p.dieAt(fault.TableLoaded, 1)
			survived = p.survives(fault.StatementCommitted, nth, "run", "--once")
			p.catchUp()
			if err := errors.Join(
				target.holds("SELECT count(*) FROM person", 1)(),
				target.holds("SELECT count(*) FROM _tailrace_rejects", 0)(),
				target.holds("SELECT count(*) FROM information_schema.columns WHERE table_schema = database() AND column_name LIKE 'born%'", 0)(),
			); err != nil {
				t.Fatalf("after a kill at commit %d: %v", nth, err)
			}
		}
	})
}
