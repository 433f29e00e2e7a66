package sqlgen

import (
	"fmt"
	"slices"
	"strings"
)

func (g *generator) newColumn() column {
	for {
		if kind := pick(g, columnTypes[g.engine]); g.withDDL || !kind.mixed {
			return column{g.newName("c"), kind}
		}
	}
}

func (g *generator) createTable(name string) {
	t := &table{name: name, key: pick(g, []string{"id", "id", "part, id", ""})}
	t.mayRepeat = t.key == "" && !g.oneIn(3)
	definitions := []string{"id integer not null"}
	if strings.Contains(t.key, "part") {
		definitions = append(definitions, "part varchar(9) not null")
	}
	for range 1 + g.IntN(6) {
		c := g.newColumn()
		t.columns, definitions = append(t.columns, c), append(definitions, c.name+" "+c.kind.name)
	}
	g.Shuffle(len(definitions), func(i, j int) { definitions[i], definitions[j] = definitions[j], definitions[i] })
	if t.key != "" {
		definitions = append(definitions, g.nameKey(t)+"primary key ("+t.key+")")
	}

	var options string
	switch special := g.oneIn(4); {
	case special && g.engine == Postgres:
		t.upperPartition, options = g.newName("p"), " partition by range (id)"
	case special && g.engine == SQLite && t.key != "":
		options = " without rowid"
	case g.engine == MySQL:
		options = " charset utf8mb4"
	}
	g.emit("create table %s (%s)%s", name, strings.Join(definitions, ", "), options)
	if t.upperPartition != "" {
		g.emit("create table %s partition of %s for values from (minvalue) to (%d)", g.newName("p"), name, ids/2)
		g.emit("create table %s partition of %s %s", t.upperPartition, name, upperBounds)
	}
	g.tables = append(g.tables, t)
	for range g.IntN(8) {
		g.insert(t)
	}
}

var upperBounds = fmt.Sprintf("for values from (%d) to (maxvalue)", ids/2)

func (g *generator) changeSchema(t *table) {
	pick(g, []func(*table){
		g.addColumn, g.addColumn, g.dropColumn, g.renameColumn, g.retypeColumn, g.replaceColumn, g.moveColumn,
		g.changeKey, g.changePartition, g.truncate, g.renameTable, g.swapTables, g.replaceTable,
	})(t)
}

func (g *generator) addColumn(t *table) { g.add(t, g.newColumn()) }

func (g *generator) add(t *table, c column) {
	var initial string
	if g.oneIn(2) && !c.kind.noDefault {
		initial = " default " + pick(g, c.kind.values)
	}
	g.emit("alter table %s add %s %s%s", t.name, c.name, c.kind.name, initial)
	t.columns = append(t.columns, c)
}

func (g *generator) drop(t *table) column {
	i := g.IntN(len(t.columns))
	c := t.columns[i]
	g.emit("alter table %s drop column %s", t.name, c.name)
	t.columns = slices.Delete(t.columns, i, i+1)
	return c
}

func (g *generator) dropColumn(t *table) {
	if len(t.columns) > 1 {
		g.drop(t)
	}
}

// replaceColumn leaves a column that looks as before and holds other values.
func (g *generator) replaceColumn(t *table) { g.add(t, g.drop(t)) }

func (g *generator) renameColumn(t *table) {
	c, name := &t.columns[g.IntN(len(t.columns))], g.newName("c")
	if g.engine == MySQL {
		g.emit("alter table %s change %s %s %s", t.name, c.name, name, c.kind.name)
	} else {
		g.emit("alter table %s rename column %s to %s", t.name, c.name, name)
	}
	c.name = name
}

func (g *generator) retypeColumn(t *table) {
	c := &t.columns[g.IntN(len(t.columns))]
	if c.kind.widensTo == "" {
		return
	}
	types := columnTypes[g.engine]
	c.kind = types[slices.IndexFunc(types, func(wider *columnType) bool { return wider.name == c.kind.widensTo })]
	if g.engine == MySQL {
		g.emit("alter table %s modify %s %s", t.name, c.name, c.kind.name)
		return
	}
	g.emit("alter table %s alter %s drop default, alter %[2]s type %s%s", t.name, c.name, c.kind.name,
		pick(g, []string{"", "", " using " + pick(g, c.kind.values)}))
}

func (g *generator) moveColumn(t *table) {
	if c := pick(g, t.columns); g.engine == MySQL {
		g.emit("alter table %s modify %s %s %s", t.name, c.name, c.kind.name, pick(g, []string{"first", "after id"}))
	}
}

func (g *generator) changeKey(t *table) {
	switch {
	case g.engine == SQLite || t.upperPartition != "":
	case t.key == "" && !t.mayRepeat:
		t.key = "id"
		g.emit("alter table %s add %sprimary key (id)", t.name, g.nameKey(t))
	case t.key == "id" && g.engine == MySQL:
		t.key = ""
		g.emit("alter table %s drop primary key", t.name)
	case t.key == "id":
		// A published table with no identity takes no updates, with any logical replication.
		t.key = ""
		g.emit("alter table %s replica identity full, drop constraint %s", t.name, t.keyName)
	}
}

// nameKey returns the start of a key's definition, since PostgreSQL drops keys by name.
func (g *generator) nameKey(t *table) string {
	if g.engine != Postgres {
		return ""
	}
	t.keyName = g.newName("k")
	return "constraint " + t.keyName + " "
}

func (g *generator) changePartition(t *table) {
	if t.upperPartition == "" {
		return
	}
	switch g.IntN(3) {
	case 0:
		g.emit("truncate %s", t.upperPartition)
	case 1:
		g.emit("drop table %s", t.upperPartition)
		g.emit("create table %s partition of %s %s", t.upperPartition, t.name, upperBounds)
	default:
		g.emit("alter table %s detach partition %s", t.name, t.upperPartition)
		g.emit("delete from %s where %s", t.upperPartition, g.someRows())
		g.emit("alter table %s attach partition %s %s", t.name, t.upperPartition, upperBounds)
	}
}

func (g *generator) truncate(t *table) {
	if g.engine == SQLite {
		g.emit("delete from %s", t.name)
	} else {
		g.emit("truncate %s", t.name)
	}
}

func (g *generator) rename(t *table, name string) {
	g.emit("alter table %s rename to %s", t.name, name)
	t.name = name
}

func (g *generator) renameTable(t *table) { g.rename(t, g.newName("t")) }

func (g *generator) swapTables(t *table) {
	if other := pick(g, g.tables); other != t {
		first, second := t.name, other.name
		g.renameTable(t)
		g.rename(other, first)
		g.rename(t, second)
	}
}

func (g *generator) replaceTable(t *table) {
	g.emit("drop table %s", t.name)
	g.tables = slices.DeleteFunc(g.tables, func(other *table) bool { return other == t })
	g.createTable(pick(g, []string{t.name, g.newName("t")}))
}
