// Package sqlgen invents cases in the format of testdata/cases: random schemas, values, DML and DDL.
//
// Every statement is valid whatever rows a table holds, so only the schema is modelled.
package sqlgen

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// The engines.
const (
	Postgres = "postgres"
	MySQL    = "mysql"
	SQLite   = "sqlite"
)

const (
	rounds = 6
	// Few ids, so that changes keep meeting on the same rows.
	ids = 12
)

// table always has an integer column "id" besides its columns. A composite key adds "part".
type table struct {
	name    string
	columns []column
	// key is the primary key's column list, or "".
	key, keyName string
	// mayRepeat says that two rows may have the same id.
	mayRepeat bool
	// upperPartition names the second of two partitions, if the table has any.
	upperPartition string
}

type column struct {
	name string
	kind *columnType
}

type generator struct {
	*rand.Rand
	engine  string
	withDDL bool
	tables  []*table
	names   int
	text    strings.Builder
}

// Case returns the same text for the same arguments. Even seeds have no DDL, since a reload can hide a fault.
func Case(engine string, seed uint64) string {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), engine: engine, withDDL: seed%2 == 1}
	fmt.Fprintf(&g.text, "-- Generated for %s from seed %d.\n", engine, seed)
	if g.withDDL {
		g.text.WriteString("-- may reload: it changes schemas.\n")
	}
	for range 3 + g.IntN(3) {
		g.createTable(g.newName("t"))
	}
	for range rounds {
		g.text.WriteString("-- stream\n")
		for range 4 + g.IntN(12) {
			switch {
			case g.withDDL && g.oneIn(4):
				g.changeSchema(pick(g, g.tables))
			case g.oneIn(3):
				g.transaction()
			default:
				g.changeRows(pick(g, g.tables))
			}
		}
	}
	return g.text.String()
}

func pick[T any](g *generator, choices []T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) emit(format string, args ...any) { fmt.Fprintf(&g.text, format+";\n", args...) }

// newName returns a quoted name that has not been used.
func (g *generator) newName(prefix string) string {
	g.names++
	quote := `"`
	if g.engine == MySQL {
		quote = "`"
	}
	return fmt.Sprint(quote, prefix, g.names, pick(g, []string{"", "", "", "", "X", " é", "'s"}), quote)
}

func (g *generator) transaction() {
	changes := func() {
		for range 1 + g.IntN(4) {
			g.changeRows(pick(g, g.tables))
		}
	}
	g.emit("begin")
	changes()
	if g.oneIn(3) {
		g.emit("savepoint s")
		changes()
		g.emit("rollback to savepoint s")
		changes()
	}
	g.emit("%s", pick(g, []string{"commit", "commit", "commit", "rollback"}))
}

func (g *generator) id() int { return 1 + g.IntN(ids) }

func (g *generator) someRows() string {
	if g.oneIn(3) {
		return fmt.Sprintf("id %% %d = %d", 2+g.IntN(5), g.IntN(2))
	}
	return fmt.Sprint("id = ", g.id())
}

func (g *generator) changeRows(t *table) {
	switch g.IntN(10) {
	case 0:
		g.emit("delete from %s where %s", t.name, g.someRows())
	case 1, 2:
		to := g.id()
		g.makeRoom(t, fmt.Sprint("id = ", to))
		g.emit("update %s set id = %d where id = %d", t.name, to, g.id())
	case 3:
		g.makeRoom(t, "id > 100")
		names, _ := g.row(t, 0)
		g.emit("insert into %s (%s) select %s from %[1]s where id <= 100", t.name, names, strings.Replace(names, "id", "id + 100", 1))
	case 4, 5, 6:
		var assignments []string
		for _, i := range g.Perm(len(t.columns))[:1+g.IntN(len(t.columns))] {
			assignments = append(assignments, t.columns[i].name+" = "+g.value(t.columns[i].kind))
		}
		g.emit("update %s set %s where %s", t.name, strings.Join(assignments, ", "), g.someRows())
	default:
		g.insert(t)
	}
}

func (g *generator) insert(t *table) {
	id := g.id()
	names, values := g.row(t, id)
	g.makeRoom(t, fmt.Sprint("id = ", id))
	rows := []string{values}
	if t.mayRepeat {
		rows = slices.Repeat(rows, 1+g.IntN(3))
	}
	g.emit("insert into %s (%s) values (%s)", t.name, names, strings.Join(rows, "), ("))
}

func (g *generator) makeRoom(t *table, condition string) {
	if !t.mayRepeat || g.oneIn(3) {
		g.emit("delete from %s where %s", t.name, condition)
	}
}

func (g *generator) row(t *table, id int) (names, values string) {
	names, values = "id", fmt.Sprint(id)
	if strings.Contains(t.key, "part") {
		names, values = names+", part", values+", "+pick(g, []string{"''", "'a'", "'A'", "'1'", "'é'"})
	}
	for _, c := range t.columns {
		names, values = names+", "+c.name, values+", "+g.value(c.kind)
	}
	return names, values
}
