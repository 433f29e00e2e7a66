package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestJobGivesAChangedItemNoChangeTwice(t *testing.T) {
	t.Parallel()
	source, db := newTarget(t, sqlite), newTarget(t, sqlite)
	source.run(t, "CREATE TABLE a (id INTEGER PRIMARY KEY)")
	db.run(t, "CREATE TABLE part (rest int, note text)")
	db.run(t, "INSERT INTO part VALUES (0, 'old'), (1, 'old')")
	p := newJob(t, db, `
- name: each
  for_each: {as: r, rows: {database: db, table: part}}
  read: {changes: {config: pull.yaml, subscriber: batch, table: a}}
  write: {database: db, table: t, when: id % 2 == r.rest}
- {name: end, run: [test, "!", -e, broken]}`)
	p.writePullConfig(source)
	run := func(code int, rows int64) string {
		t.Helper()
		output := p.expect(code, "job", "run", "job.yaml")
		check(t, db.holds("SELECT count(*) FROM t", rows)())
		return output
	}
	run(0, 0)
	source.run(t, "INSERT INTO a VALUES (1), (2)")
	broken := filepath.Join(p.Dir, "broken")
	check(t, os.WriteFile(broken, nil, 0o600))
	run(1, 2)
	check(t, os.Remove(broken))

	db.run(t, "UPDATE part SET note = 'new' WHERE rest = 1")
	run(1, 2)
	db.run(t, "UPDATE part SET note = 'old'")
	db.run(t, "INSERT INTO part VALUES (2, 'added')")
	run(0, 2)

	// After a success an item is free to change.
	db.run(t, "UPDATE part SET note = 'new'")
	source.run(t, "INSERT INTO a VALUES (3)")
	check(t, os.WriteFile(broken, nil, 0o600))
	run(1, 3)
	check(t, os.Remove(broken))

	db.run(t, "UPDATE part SET note = 'newer'")
	remedy := regexp.MustCompile(`DELETE FROM .*'`).FindString(run(1, 3))
	db.run(t, "DELETE FROM t WHERE id = 3")
	db.run(t, remedy)
	run(0, 3)
}

func TestJobMayPageThroughItems(t *testing.T) {
	t.Parallel()
	source, db := newTarget(t, sqlite), newTarget(t, sqlite)
	source.run(t, "CREATE TABLE a (id INTEGER PRIMARY KEY)")
	p := newJob(t, db, `
- {name: first, set: {page: 0}}
- name: pages
  while: page < 3
  steps:
  - name: each
    for_each: {as: r, rows: {database: db, query: "SELECT ${page} AS rest"}}
    read: {changes: {config: pull.yaml, subscriber: batch, table: a}}
    write: {database: db, table: t, when: id % 3 == r.rest}
  - {name: end, if: page == 1, run: [test, "!", -e, broken]}
  - {name: next, set: {page: page + 1}}`)
	p.writePullConfig(source)
	db.run(t, "CREATE TABLE t (id int, _op text, _offset int, _committed text)")
	p.expect(0, "job", "run", "job.yaml")
	broken := filepath.Join(p.Dir, "broken")
	for round, flags := range [][]string{nil, {"--resume"}} {
		source.run(t, "INSERT INTO a VALUES (NULL), (NULL), (NULL)")
		check(t, os.WriteFile(broken, nil, 0o600))
		p.requireMention(p.expect(1, "job", "run", "job.yaml"), "step end")
		check(t, os.Remove(broken))
		p.expect(0, append([]string{"job", "run", "job.yaml"}, flags...)...)
		check(t, db.holds("SELECT count(*) FROM t", 3*int64(round+1))())
	}
}

// writePullConfig writes pull.yaml, whose subscriber is batch.
func (p *pipeline) writePullConfig(source *database) {
	p.t.Helper()
	config := fmt.Appendf(nil, "sources: [{name: shop, url: %q}]\nsubscribers: [{name: batch, source: shop, url: 'pull:'}]", source.url)
	check(p.t, os.WriteFile(filepath.Join(p.Dir, "pull.yaml"), config, 0o600))
}
