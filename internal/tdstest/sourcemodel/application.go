package sourcemodel

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tailrace/internal/dialect"
	"tailrace/internal/tdstest"
)

// commitTime keeps a writer in a loop from burying a test in rows.
const commitTime = time.Millisecond

var (
	alterColumn = regexp.MustCompile(`^alter table (\w+) alter column (\w+) (.*)`)
	renameTable = regexp.MustCompile(`^alter table (\w+) rename to (\w+)`)
	anyDDL      = regexp.MustCompile(`^(?:create|alter|drop) table (\w+)`)
	truncation  = regexp.MustCompile(`^truncate table (\w+)`)
	relocation  = regexp.MustCompile(`^alter table (\w+) (?:rebuild|switch to (\w+))$`)
	computation = regexp.MustCompile(`(\w+) \w+ as (\(.*?\))`)
)

// Script runs the application's statements: SQLite's in lower case, with SQL Server's types,
// `alter column`, `rebuild`, `switch to` and `truncate table`. Each semicolon ends one.
func (d *Database) Script(script string) error {
	open := false
	for statement := range strings.SplitSeq(script, ";") {
		if statement = strings.TrimSpace(statement); statement == "" {
			continue
		}
		if !open {
			d.gate <- struct{}{}
		}
		var err error
		d.locked(func() {
			if statement == "begin" || statement == "commit" {
				open = statement == "begin"
			} else {
				err = d.run(statement)
			}
			if open = open && err == nil; !open {
				d.commit()
				<-d.gate
			}
		})
		if err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
		if !open {
			time.Sleep(commitTime)
		}
	}
	return nil
}

func (d *Database) run(statement string) error {
	if named := truncation.FindStringSubmatch(statement); named != nil {
		return d.truncate(named[1])
	}
	if named := relocation.FindStringSubmatch(statement); named != nil {
		return d.relocate(named[1], named[2])
	}
	if named := anyDDL.FindStringSubmatch(statement); named != nil {
		return d.define(named[1], strings.ReplaceAll(statement, "(max)", "(-1)"))
	}
	if err := d.exec(statement); err != nil {
		return err
	}
	for _, t := range d.tables {
		if err := d.absorb(t); err != nil {
			return err
		}
	}
	return d.exec("delete from _touched")
}

func (d *Database) truncate(name string) error {
	t, err := d.table(name)
	if err != nil || slices.ContainsFunc(d.instances, func(i *instance) bool { return i.source == t.object }) {
		return errors.Join(err, errors.New("a table with CDC cannot be truncated"))
	}
	err = d.run("delete from " + name)
	d.commit()
	t.beginVersion = d.commits[d.last()].version
	t.leastVersion, t.touches, t.altered = t.beginVersion, nil, d.last()
	return err
}

// relocate gives a table other storage, and its rows to a second table if one is named. No change table records that.
func (d *Database) relocate(from, to string) error {
	d.ddl++
	for _, t := range d.tables {
		if t.name == from || t.name == to {
			t.storage, t.altered = d.ddl, d.last()+1
		}
	}
	if to == "" {
		return nil
	}
	instances := d.instances
	defer func() { d.instances = instances }()
	d.instances = nil
	return d.run(fmt.Sprintf("insert into %s select * from %s; delete from %[2]s", to, from))
}

func (d *Database) define(name, statement string) error {
	d.ddl++
	t, missing := d.table(name)
	if changed := alterColumn.FindStringSubmatch(statement); changed != nil && missing == nil {
		t.columns[slices.IndexFunc(t.columns, func(c column) bool { return c.name == changed[2] })].declared = changed[3]
		d.commit()
		t.altered, d.commits[d.last()].rewrote = d.last(), t.object
		return nil
	}
	if err := d.exec(statement); err != nil {
		return err
	}
	if strings.HasPrefix(statement, "drop") {
		d.tables = slices.DeleteFunc(d.tables, func(other *table) bool { return other == t })
		d.instances = slices.DeleteFunc(d.instances, func(i *instance) bool { return i.source == t.object })
		return nil
	}
	if missing != nil {
		d.lastObject++
		t = &table{object: d.lastObject, name: name, live: map[int64]int{}}
		d.tables = append(d.tables, t)
		for event, image := range map[string]string{"insert": "new", "update": "new", "delete": "old"} {
			const trigger = "create trigger _%[1]s%[2]d after %[1]s on %[3]s begin insert into _touched values (%[2]d, %[4]s.rowid); end"
			if err := d.exec(fmt.Sprintf(trigger, event, t.object, name, image)); err != nil {
				return err
			}
		}
	}
	if renamed := renameTable.FindStringSubmatch(statement); renamed != nil {
		t.name = renamed[2]
		for _, i := range d.instances {
			if i.source == t.object {
				i.table = t.name
			}
		}
	}
	t.altered = d.last() + 1
	return d.describe(t, statement)
}

// describe takes over a table's columns, and fills those that were added with no trace in any change table.
func (d *Database) describe(t *table, statement string) error {
	described, err := d.query("select name, lower(type), pk from pragma_table_xinfo(?)", t.name)
	if err != nil {
		return err
	}
	known := t.columns
	t.columns = nil
	for _, values := range described {
		c := column{name: values[0].(string), declared: values[1].(string), key: int(values[2].(int64))}
		if at := slices.IndexFunc(known, func(k column) bool { return k.name == c.name }); at >= 0 {
			c = known[at]
		} else {
			t.lastColumn++
			c.id = t.lastColumn
		}
		if computed := computation.FindStringSubmatch(statement); computed != nil && computed[1] == c.name {
			c.formula = computed[2]
		}
		t.columns = append(t.columns, c)
	}
	rows, err := d.read(t, "true")
	for id, r := range rows {
		t.versions[t.live[id]].row = r
	}
	return err
}

func (d *Database) query(query string, args ...any) (all []row, err error) {
	rows, err := d.engine.Query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	for err == nil && rows.Next() {
		values, fields := make(row, len(names)), make([]any, len(names))
		for i := range values {
			fields[i] = &values[i]
		}
		all, err = append(all, values), rows.Scan(fields...)
	}
	return all, errors.Join(err, rows.Err())
}

func (d *Database) read(t *table, condition string) (map[int64]row, error) {
	all, err := d.query("select rowid, * from " + t.name + " where " + condition)
	rows := make(map[int64]row, len(all))
	for _, values := range all {
		r := make(row, t.lastColumn)
		for i, c := range t.columns {
			if r[c.id-1] = values[i+1]; values[i+1] != nil && c.base() == "decimal" {
				number, _ := strconv.ParseFloat(fmt.Sprint(values[i+1]), 64)
				r[c.id-1] = strconv.FormatFloat(number, 'f', c.size(1), 64)
			}
		}
		rows[values[0].(int64)] = r
	}
	return rows, err
}

func (c column) base() string {
	base, _, _ := strings.Cut(c.declared, "(")
	return base
}

// size is one of the numbers in the type's parentheses, or 0.
func (c column) size(at int) int {
	if strings.Contains(c.declared, "(-1)") {
		return -1
	}
	return append(dialect.Sizes(strings.ReplaceAll(c.declared, " ", "")), 0, 0)[at]
}

func (r row) value(c column) tdstest.Value {
	if c.id > len(r) {
		return nil
	}
	return r[c.id-1]
}

func (t *table) key() []column {
	key := slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c.key == 0 })
	slices.SortFunc(key, func(a, b column) int { return a.key - b.key })
	return key
}

// keyOf compares as a collation that ignores case does.
func keyOf(key []column, r row) string {
	return strings.ToLower(dialect.Join(key, "|", func(_ int, c column) string { return fmt.Sprint(r.value(c)) }))
}

// absorb records what a statement did to a table. An update that moves a key is deferred: all its deletes come first.
func (d *Database) absorb(t *table) error {
	touched := fmt.Sprint("select id from _touched where object = ", t.object)
	ids, err := d.query(touched)
	if len(ids) == 0 {
		return err
	}
	rows, err := d.read(t, "rowid in ("+touched+")")
	deferred, key := map[int64]row{}, t.key()
	for _, values := range ids {
		id := values[0].(int64)
		var before, after row = nil, rows[id]
		if at, existed := t.live[id]; existed {
			before, t.versions[at].died = t.versions[at].row, d.last()+1
			delete(t.live, id)
		}
		if after != nil {
			t.live[id], t.versions = len(t.versions), append(t.versions, version{after, d.last() + 1, math.MaxInt})
		}
		if before != nil && after != nil && keyOf(key, before) != keyOf(key, after) {
			deferred[id], after = after, nil
		}
		d.record(t, before, after)
	}
	for _, id := range slices.Sorted(maps.Keys(deferred)) {
		d.record(t, nil, deferred[id])
	}
	return err
}

// record gives change rows a __$seqval that runs against the order of their commands.
func (d *Database) record(t *table, before, after row) {
	d.commands++
	images, operator := map[int]row{3: before, 4: after}, "U"
	if before == nil {
		images, operator = map[int]row{2: after}, "I"
	} else if after == nil {
		images, operator, after = map[int]row{1: before}, "D", before
	}
	if t.tracked {
		t.touches = append(t.touches, touch{d.commits[d.last()].version + 1, after, operator})
	}
	for _, i := range d.instances {
		if i.source != t.object {
			continue
		}
		mask := make([]byte, (len(i.columns)+7)/8)
		changed := func(c column) bool { return operator != "U" || !reflect.DeepEqual(before.value(c), after.value(c)) }
		for n, c := range i.columns {
			if changed(c) {
				mask[len(mask)-1-n/8] |= 1 << (n % 8)
			}
		}
		for operation, image := range images {
			for _, c := range i.columns {
				legacy := slices.Contains([]string{"text", "ntext", "image"}, c.declared)
				if c.id <= len(image) && (legacy && operation%2 == 1 || c.size(0) < 0 && operation == 3 && !changed(c)) {
					image = slices.Clone(image)
					image[c.id-1] = nil
				}
			}
			i.changes = append(i.changes, changeRow{d.last() + 1, d.commands, math.MaxInt32 - d.commands, operation, mask, image})
		}
	}
}
