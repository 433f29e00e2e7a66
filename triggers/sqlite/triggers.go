package sqlite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlite"
	"tailrace/triggers"
)

// names names one pipeline's objects. Nothing in them needs quotes.
type names struct{ prefix string }

// changes is the change table. Each row has a random witness, the tag of its table,
// an event, and in v0, v1, … the key or else the rowid, and perhaps the old row.
func (n names) changes() string { return n.prefix + "changes" }

// seal is a trigger that does nothing and is made after all others. One that
// follows it in sqlite_master was dropped and put back, and may have missed writes.
func (n names) seal() string { return n.prefix + "seal" }

func (n names) trigger(tag int64, role string) string {
	return fmt.Sprintf("%s%d_%s", n.prefix, tag, role)
}

func valueColumns(count int) string {
	return dialect.Join(make([]struct{}, count), ", ", func(i int, _ struct{}) string { return fmt.Sprint("v", i) })
}

// tracked is a table with what its triggers need.
type tracked struct {
	*sqlite.SourceTable
	// tag marks its change rows. A new one is drawn when its triggers may have missed a write.
	tag int64
	// imaged says that its old rows are logged too. With no key they always are.
	imaged bool
}

// locator lists the quoted names that find a row.
func (t tracked) locator() []string {
	if len(t.Key) == 0 {
		return []string{t.Rowid}
	}
	return sqlite.KeyNames(&t.Table)
}

// width is the number of values that its change rows hold at most.
func (t tracked) width() int {
	if t.imaged {
		return len(t.locator()) + len(t.Columns)
	}
	return len(t.locator())
}

// of takes the named values from a row, such as new.
func of(row string, names []string) []string {
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = row + "." + name
	}
	return values
}

// droppable selects from the table in a way that does not stop ALTER TABLE from
// dropping the columns: their names, and new.name too, then mean NULLs further out.
func (t tracked) droppable(selected, where string, columns []change.Column) string {
	query := fmt.Sprintf("(SELECT %s FROM %s WHERE %s)", selected, sqlite.Quote(t.Name), where)
	if len(columns) == 0 {
		return query
	}
	nulls := dialect.Join(columns, ", ", func(_ int, c change.Column) string { return "NULL AS " + sqlite.Quote(c.Name) })
	return fmt.Sprintf("(SELECT %s FROM (SELECT %s) AS new)", query, nulls)
}

// mentioned lists the columns that an expression may name.
func (t tracked) mentioned(expression string) []change.Column {
	expression = strings.ToLower(expression)
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c change.Column) bool {
		return !strings.Contains(expression, strings.ToLower(c.Name)) && !strings.ContainsAny(c.Name, "\"`")
	})
}

// inTheWay returns the locator of the row, if any, that holds new's place in an index.
func (t tracked) inTheWay(unique sqlite.Unique) []string {
	var conditions []string
	named := unique.Where
	for _, term := range unique.Terms {
		value := "new." + term.SQL
		if columns := t.mentioned(term.SQL); term.IsExpression && len(columns) > 0 {
			row := dialect.Join(columns, ", ", func(_ int, c change.Column) string {
				return fmt.Sprintf("new.%[1]s AS %[1]s", sqlite.Quote(c.Name))
			})
			value = fmt.Sprintf("(SELECT %s FROM (SELECT %s))", term.SQL, row)
		} else if term.IsExpression {
			value = "(" + term.SQL + ")"
		}
		conditions = append(conditions, fmt.Sprintf("(%s) = %s COLLATE %s", term.SQL, value, sqlite.Quote(term.Collation)))
		if term.IsExpression {
			named += " " + term.SQL
		}
	}
	if unique.Where != "" {
		conditions = append(conditions, "("+unique.Where+")")
	}
	columns := t.mentioned(named)
	for at, column := range t.Columns {
		isTerm := func(term sqlite.Term) bool { return term.SQL == sqlite.Quote(column.Name) }
		listed := func(c change.Column) bool { return c.Name == column.Name }
		if !slices.Contains(t.Key, at) && slices.ContainsFunc(unique.Terms, isTerm) && !slices.ContainsFunc(columns, listed) {
			columns = append(columns, column)
		}
	}
	locator := t.locator()
	for i, name := range locator {
		locator[i] = t.droppable(name, strings.Join(conditions, " AND "), columns)
	}
	return locator
}

// log writes the statement that logs an event for the located row, if there is one and the condition holds.
func (n names) log(t tracked, event triggers.Event, locator []string, condition string) string {
	found := dialect.Join(locator, ", ", func(i int, value string) string { return fmt.Sprintf("%s AS %s_%d", value, change.OwnPrefix, i) })
	values, imageColumns, image := t.found(), "", ""
	if t.imaged && (event == triggers.Changed || event == triggers.Threatened) {
		located := dialect.Join(t.locator(), " AND ", func(i int, name string) string { return name + " = " + values[i] })
		for at, column := range t.Columns {
			imageColumns += fmt.Sprint(", v", len(values)+at)
			image += ", " + t.droppable(sqlite.Quote(column.Name), located, t.Columns[at:at+1])
		}
		if len(t.Key) > 0 {
			imageColumns, image = optionalStart+imageColumns+optionalEnd, optionalStart+image+optionalEnd
		}
	}
	return fmt.Sprintf("  INSERT INTO %s (witness, tag, event, %s%s) SELECT random(), %d, %d, %s%s FROM (SELECT %s) WHERE %s;\n",
		n.changes(), valueColumns(len(values)), imageColumns, t.tag, event, strings.Join(values, ", "), image, found, condition)
}

// These enclose what logs the old row of a table with a key.
const optionalStart, optionalEnd = "/*image(*/", "/*)image*/"

var optionalPart = regexp.MustCompile(`(?s)` + regexp.QuoteMeta(optionalStart) + `.*?` + regexp.QuoteMeta(optionalEnd))

// essentials returns a table's triggers without the parts that no change depends on.
func (n names) essentials(t tracked, statements map[string]string) map[string]string {
	kept := map[string]string{}
	for name, statement := range statements {
		if len(t.Key) == 0 || name != n.trigger(t.tag, "bd") {
			kept[name] = optionalPart.ReplaceAllString(statement, "")
		}
	}
	return kept
}

// found names the locator's values inside the statement of [names.log].
func (t tracked) found() []string {
	names := t.locator()
	for i := range names {
		names[i] = fmt.Sprintf("%s_%d", change.OwnPrefix, i)
	}
	return names
}

// differ compares locators exactly, whatever the columns' collations.
func differ(a, b []string) string {
	return "(" + dialect.Join(a, " OR ", func(i int, _ string) string {
		return fmt.Sprintf("%[1]s IS NOT %[2]s COLLATE BINARY OR typeof(%[1]s) <> typeof(%[2]s)", a[i], b[i])
	}) + ")"
}

// wanted returns a table's triggers, as statements by name.
func (n names) wanted(t tracked) map[string]string {
	if t.Unstreamed != "" {
		return nil
	}
	before, after := of("old", t.locator()), of("new", t.locator())
	beforeInsert, beforeUpdate := "", n.log(t, triggers.Changed, before, "1")
	for _, unique := range t.Uniques {
		exists := t.found()[0] + " IS NOT NULL"
		beforeInsert += n.log(t, triggers.Threatened, t.inTheWay(unique), exists)
		beforeUpdate += n.log(t, triggers.Threatened, t.inTheWay(unique), exists+" AND "+differ(t.found(), before))
	}
	statements := map[string]string{}
	add := func(role, event, when, body string) {
		name := n.trigger(t.tag, role)
		statements[name] = fmt.Sprintf("CREATE TRIGGER %s %s ON %s%s BEGIN\n%sEND", name, event, sqlite.Quote(t.Name), when, body)
	}
	add("bi", "BEFORE INSERT", "", beforeInsert)
	add("ai", "AFTER INSERT", "", n.log(t, triggers.Inserted, after, "1"))
	add("bu", "BEFORE UPDATE", "", beforeUpdate)
	add("au", "AFTER UPDATE", " WHEN "+differ(before, after), n.log(t, triggers.Deleted, before, "1")+n.log(t, triggers.Inserted, after, "1"))
	add("ad", "AFTER DELETE", "", n.log(t, triggers.Deleted, before, "1"))
	if t.imaged {
		add("bd", "BEFORE DELETE", "", n.log(t, triggers.Changed, before, "1"))
	}
	return statements
}
