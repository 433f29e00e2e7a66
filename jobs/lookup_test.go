package jobs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (p *project) content(name string) string {
	p.Helper()
	content, err := os.ReadFile(filepath.Join(p.dir, name))
	if err != nil {
		p.Fatal(err)
	}
	return string(content)
}

func lines(header string, count int, line func(i int) string) string {
	var text strings.Builder
	text.WriteString(header + "\n")
	for i := range count {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

func TestLookupGoesOnPastItsMemory(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	const keys = 1000
	p.file("many.csv", lines("id,n", 3*keys, func(i int) string { return fmt.Sprintf("%d,%d%s", i%keys, i, strings.Repeat("x", i%keys/999*9000)) }))
	p.file("in.csv", lines("id", keys+1, func(i int) string { return fmt.Sprint(keys - i) }))
	const step = "\n- {name: a, read: {file: in.csv}, lookups: {name: l, read: {file: many.csv}, on: {id: id}, match: %s, max_memory: %s}, write: {file: out.csv, add: {n: l.n}}}"
	for match, start := range map[string]string{"first": "\n0,0\n", "last": "\n0,2000\n", "all": "\n0,0\n0,1000\n0,2000\n"} {
		p.run(fmt.Sprintf(step, match, "1GB"))
		want := p.content("out.csv")
		for _, memory := range []string{"0", "150KB"} {
			if p.run(fmt.Sprintf(step, match, memory)); p.content("out.csv") != want || !strings.HasSuffix(want, start) {
				t.Errorf("%s differs in %s", match, memory)
			}
		}
	}
	p.fails(fmt.Sprintf(step, "one", "0"), "several matches")
}

func TestAMissRejectsOneCombinationAndShowsNoEarlierRow(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.file("orders.csv", "id\n1\n2\n")
	p.file("lines.csv", "id,sku\n1,a\n1,gone\n1,b\n")
	p.file("items.csv", "sku,label\na,A\nb,B\n")
	p.run(`
- name: a
  read: {file: orders.csv}
  lookups:
    - {name: line, read: {file: lines.csv}, on: {id: id}, match: all, join: inner}
    - {name: item, read: {file: items.csv}, on: {sku: line.sku}, join: inner}
  let: {small: lower(item.label)}
  write: {file: out.csv, add: {label: item.label}}
  rejects: {file: bad.csv, map: {id: id, sku: line.sku, label: item.label, small: small}}`)
	if got := p.content("out.csv") + p.content("bad.csv"); got != "id,label\n1,A\n1,B\nid,sku,label,small\n1,gone,,\n2,,,\n" {
		t.Errorf("got %q", got)
	}
}

// A condition on the row keeps a lookup from asking for several rows at once.
func TestRowsThatAskTogetherGetTheAnswersOfThoseThatAskAlone(t *testing.T) {
	onEachEngine(t, func(p *project) {
		blind, odd := "varchar(9)", "flags bit(9) DEFAULT b'100000001', size enum('s', 'm') DEFAULT 'm', big bigint unsigned DEFAULT 18446744073709551615, y year DEFAULT 2024"
		switch p.engine {
		case "postgres":
			blind, odd = "char(9)", "tags int[] DEFAULT '{1}', doc json DEFAULT '{}'"
		case "duckdb", "sqlite":
			blind, odd = "varchar COLLATE NOCASE", "tiny tinyint DEFAULT 1"
		}
		p.sql("CREATE TABLE t (id int, code " + blind + ", n int, f float DEFAULT 0.1, d decimal(5,2) DEFAULT 1.5, " + odd + ");" +
			"INSERT INTO t (id, code, n) VALUES (1, 'a', 3), (1, 'A', 2), (1, 'a', 1), (2, 'b', 4), (NULL, NULL, 5)")
		p.file("in.csv", lines("id,code", 90, func(i int) string {
			return fmt.Sprintf("%s,%s", []string{"1", "02", "", fmt.Sprint(i)}[i%4], []string{"a", "A", "b"}[i%3])
		}))
		p.run("\n- {name: a, read: {database: db, table: t}, write: {file: t.csv}}")
		var columns []string
		for name := range strings.SplitSeq(strings.Split(p.content("t.csv"), "\n")[0], ",") {
			columns = append(columns, fmt.Sprintf("l_%s: l.%[1]s", name))
		}
		for _, match := range []string{"all", "last"} {
			step := "\n- {name: a, read: {file: in.csv}, write: {file: out.csv, add: {" + strings.Join(columns, ", ") + "}}, " +
				"lookups: {name: l, read: {database: db, table: t, where: %q}, on: {id: id, code: trim(code)}, load: per_row, match: " + match + "}}"
			p.run(fmt.Sprintf(step, "n > ${len(code) - 1}"))
			alone := p.content("out.csv")
			if p.run(fmt.Sprintf(step, "n > ${0}")); p.content("out.csv") != alone || !strings.Contains(alone, "\n02,b,2,b") {
				p.Errorf("together:\n%.400s\nalone:\n%.400s", p.content("out.csv"), alone)
			}
		}
		p.run("\n- {name: a, read: {file: in.csv}, lookups: {name: l, read: {database: db, table: t}, on: {id: id}, load: per_row, match: all, join: inner}, " +
			"write: {database: db, table: t, map: {n: l.n * 100}}}")
		p.expect("SELECT count(*) FROM t WHERE n >= 100", "92")
		if p.engine == "mysql" || p.engine == "mariadb" {
			p.fails("\n- {name: a, read: {file: in.csv}, lookups: {name: l, read: {database: db, query: SELECT * FROM t ORDER BY n}, on: {id: id}, load: per_row, match: first}}", "ORDER BY")
		}
	})
}

func TestDecimalsOfSeveralScalesFindTheirOwnRows(t *testing.T) {
	onEachEngine(t, func(p *project) {
		p.sql("CREATE TABLE t (n int, k decimal(5,2)); INSERT INTO t VALUES (1, 1.5), (2, 2), (3, 1.25)")
		p.file("in.csv", "k\n2\n1.5\n1.25\n1.251\n1.50\n")
		p.run("\n- {name: a, read: {file: in.csv}, lookups: {name: l, read: {database: db, table: t}, on: {k: decimal(k)}, load: per_row}, write: {file: out.csv, add: {n: l.n}}}")
		if got := p.content("out.csv"); got != "k,n\n2,2\n1.5,1\n1.25,3\n1.251,\n1.50,1\n" {
			p.Errorf("got %q", got)
		}
		p.expect("SELECT coalesce(k, ${decimal(2)}) AS k FROM t WHERE n = 3", "1.25")
	})
}

func TestEachRowCallsALookupsFunctions(t *testing.T) {
	t.Parallel()
	p := newProject(t, "duckdb")
	p.sql("CREATE SEQUENCE s")
	p.file("in.csv", "k\n1\n1\n1\n")
	p.run(`
- name: a
  read: {file: in.csv}
  lookups: {name: l, read: {database: db, query: "SELECT 1 AS k, nextval('s') AS n"}, on: {k: k}, load: per_row}
  write: {file: out.csv, map: {n: l.n}}`)
	if got := p.content("out.csv"); got != "n\n1\n2\n3\n" {
		t.Errorf("got %q", got)
	}
}

func TestRowsThatAskDuckDBTogetherKeepTheQuerysOrder(t *testing.T) {
	t.Parallel()
	p := newProject(t, "duckdb")
	p.sql("CREATE TABLE t AS SELECT range % 2 AS k, range AS n FROM range(300000)")
	p.file("in.csv", "k\n0\n1\n")
	p.run(`
- name: a
  read: {file: in.csv}
  lookups: {name: l, read: {database: db, query: SELECT * FROM t ORDER BY n DESC}, on: {k: k}, load: per_row, match: first}
  write: {file: out.csv, map: {n: l.n}}`)
	if got := p.content("out.csv"); got != "n\n299998\n299999\n" {
		t.Errorf("got %q", got)
	}
}
