package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
)

// ParsePrinted reads what SHOW CREATE TABLE printed under an empty sql_mode.
func ParsePrinted(sql string, session Session) (*Table, error) {
	p := &parser{Session: session, tokens: lex(sql, session), printed: true}
	p.expect("CREATE TABLE")
	name := p.tableName()
	table := p.tableBody(name)
	if p.failed {
		return nil, fmt.Errorf("the definition of table %s is not understood: leave the table out with --tables", name)
	}
	return table, nil
}

// elements are the columns and keys that a statement adds.
type elements struct {
	indexes     []Index
	foreignKeys []ForeignKey
}

func (e *elements) addKeysOf(spec *columnSpec) {
	e.indexes, e.foreignKeys = append(e.indexes, spec.indexes...), append(e.foreignKeys, spec.foreignKeys...)
}

func (p *parser) tableBody(name Name) *Table {
	table := &Table{Name: name, Engine: "innodb"}
	var specs []*columnSpec
	var keys elements
	p.list(func() {
		if !p.key(&keys, table) {
			specs = append(specs, p.column(name))
			keys.addKeysOf(specs[len(specs)-1])
		}
	})
	for len(p.tokens) > 0 && !p.at("PARTITION BY") {
		if p.at("SELECT") {
			p.fail()
		} else if !p.tableOption(table, &table.Default) {
			p.skip()
		}
	}
	if p.failed {
		return nil
	}
	table.Default = table.Default.within(p.Default)
	for _, spec := range specs {
		table.LastColumnID++
		spec.ID = table.LastColumnID
		table.Columns = append(table.Columns, p.resolve(spec, table))
	}
	if table.addKeys(keys); p.accept("PARTITION BY") {
		table.Partitioning = p.partitioning(table)
	}
	return table
}

func (p *parser) tableOption(table *Table, encoding *Encoding) bool {
	switch {
	case p.accept("ENGINE"):
		table.Engine = p.setting()
	case p.accept("WITH SYSTEM VERSIONING"):
		table.Versioned = true
	default:
		return p.accept("DEFAULT") || p.encoding(encoding)
	}
	return true
}

// key reads an index or constraint, if one comes next.
func (p *parser) key(into *elements, table *Table) bool {
	var name string
	constraint := p.accept("CONSTRAINT")
	if p.accept("IF NOT EXISTS"); constraint && !p.at("PRIMARY", "UNIQUE", "FOREIGN", "CHECK") {
		name = p.identifier()
	}
	switch {
	case p.accept("PRIMARY KEY"):
		p.indexName()
		into.indexes = append(into.indexes, Index{Name: primaryName, Unique: true, Columns: p.keyParts()})
	case p.at("UNIQUE", "KEY", "INDEX", "FULLTEXT", "SPATIAL", "VECTOR KEY", "VECTOR INDEX"):
		index := Index{Name: name, Unique: p.accept("UNIQUE")}
		p.accept("FULLTEXT", "SPATIAL", "VECTOR")
		p.accept("KEY", "INDEX")
		if own := p.indexName(); own != "" {
			index.Name = own
		}
		index.Columns = p.keyParts()
		into.indexes = append(into.indexes, index)
	case p.accept("FOREIGN KEY"):
		if own := p.indexName(); name == "" && p.MariaDB {
			name = own
		}
		into.foreignKeys = append(into.foreignKeys, p.references(ForeignKey{Name: name, Columns: p.keyParts()}, table.Name))
	case !p.at("CHECK", "PERIOD FOR"):
		return false
	}
	p.skipItem()
	return true
}

func (p *parser) indexName() (name string) {
	if p.accept("IF NOT EXISTS"); !p.at("(", "USING") {
		name = p.identifier()
	}
	if p.accept("USING", "TYPE") {
		p.next()
	}
	return name
}

func (p *parser) keyParts() (columns []string) {
	p.list(func() {
		var name string
		if !p.at("(") {
			name = p.identifier()
		}
		columns = append(columns, name)
		p.skipItem()
	})
	return columns
}

func (p *parser) references(key ForeignKey, child Name) ForeignKey {
	p.expect("REFERENCES")
	key.Parent, key.ParentColumns = p.tableNameIn(child.Database), p.keyParts()
	for {
		switch {
		case p.accept("MATCH"):
			p.fail() // It makes some versions ignore the actions.
		case p.accept("ON DELETE"):
			key.OnDelete = p.action()
		case p.accept("ON UPDATE"):
			key.OnUpdate = p.action()
		default:
			return key
		}
	}
}

func (p *parser) action() change.Action {
	switch {
	case p.accept("CASCADE"):
		return change.Follow
	case p.accept("SET NULL"):
		return change.SetNull
	}
	p.expect("RESTRICT", "NO ACTION", "SET DEFAULT")
	return ""
}

const foreignKeyInfix = "_ibfk_"

// addKeys names the keys as the server does. A name that is taken can only have come with IF NOT EXISTS.
func (t *Table) addKeys(keys elements) {
	for _, index := range keys.indexes {
		if index.Name == "" {
			index.Name = index.Columns[0]
			for n := 2; t.index(index.Name) >= 0; n++ {
				index.Name = index.Columns[0] + "_" + strconv.Itoa(n)
			}
		}
		if t.index(index.Name) < 0 {
			t.Indexes = append(t.Indexes, index)
		}
	}
	for _, at := range t.Key() {
		if column := &t.Columns[at]; column.Nullable {
			if column.Nullable = false; column.Default != nil && column.Default.IsNull() {
				column.Default = nil
			}
		}
	}
	for _, key := range keys.foreignKeys {
		if key.Name == "" {
			key.Name = t.Name.Table + foreignKeyInfix + strconv.Itoa(t.lastForeignKeyNumber()+1)
		}
		if t.Transactional() && t.foreignKey(key.Name) < 0 {
			t.ForeignKeys = append(t.ForeignKeys, key)
		}
	}
}

func (t *Table) lastForeignKeyNumber() (last int) {
	for _, key := range t.ForeignKeys {
		if n, err := strconv.Atoi(strings.TrimPrefix(key.Name, t.Name.Table+foreignKeyInfix)); err == nil {
			last = max(last, n)
		}
	}
	return last
}

func (t *Table) foreignKey(name string) int {
	return slices.IndexFunc(t.ForeignKeys, func(k ForeignKey) bool { return strings.EqualFold(k.Name, name) })
}
