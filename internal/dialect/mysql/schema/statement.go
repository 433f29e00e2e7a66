package schema

import (
	"maps"
	"slices"

	"tailrace/change"
)

// Statement is a logged statement.
type Statement struct {
	SQL string
	Session
	// Doubtful says that it failed half way, or may concern a temporary table.
	Doubtful bool
}

// Effect is what a statement did besides changing definitions.
type Effect struct {
	// Named lists the tables whose definitions it may have changed.
	Named     []Name
	Truncated []Name
	// Pruned selects the rows that the first named table lost with its partitions.
	Pruned []change.Pruning
	// Unknown says that it may have changed rows of any table.
	Unknown bool
	// Target is then the only table that it names, if it is a plain write.
	Target *Name
}

// idleStatements are the only ones that are taken to change no table.
var idleStatements = []string{
	"GRANT", "REVOKE", "FLUSH", "ANALYZE", "OPTIMIZE", "SET PASSWORD", "SET DEFAULT ROLE", "RENAME USER", "INSTALL", "UNINSTALL",
}

// idleObjects are what CREATE, ALTER and DROP can name without changing a table.
var idleObjects = []string{
	"USER", "ROLE", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "AGGREGATE", "EVENT", "PACKAGE", "SERVER", "SEQUENCE", "TEMPORARY",
	"DEFINER", "ALGORITHM", "SQL SECURITY", "TABLESPACE", "UNDO", "LOGFILE", "INSTANCE", "RESOURCE", "SPATIAL REFERENCE", "DATABASE", "SCHEMA",
}

const notUnderstood = "a DDL statement on it was not understood"

// follower applies one statement to a schema.
type follower struct {
	*parser
	schema Schema
	home   string
	effect Effect
}

// Apply follows a statement. The schema gains the new tables of the home
// database. Tables that the statement leaves in doubt are marked Lost.
func (s Schema) Apply(statement Statement, home string) Effect {
	tokens := lex(statement.SQL, statement.Session)
	f := &follower{parser: &parser{Session: statement.Session, tokens: tokens}, schema: s, home: home}
	if f.accept("SET STATEMENT") {
		for len(f.tokens) > 0 && !f.accept("FOR") {
			f.skip()
		}
	}
	if !f.statement() || f.failed && len(f.effect.Named) == 0 {
		return Effect{Unknown: f.concernsHome(tokens), Target: soleTarget(&parser{Session: statement.Session, tokens: tokens})}
	}
	if f.failed || statement.Doubtful || f.SQLMode&(modeOracle|modeMaxDB) != 0 {
		for _, name := range append(f.effect.Named, f.effect.Truncated...) {
			f.lose(name)
		}
		f.effect.Truncated, f.effect.Pruned = nil, nil
	}
	return f.effect
}

// concernsHome reports whether a statement ran in, or names, a database that has tables in the schema.
func (f *follower) concernsHome(tokens []token) bool {
	databases := map[string]bool{f.home: true}
	for name := range f.schema {
		databases[name.Database] = true
	}
	return databases[f.Name(f.Database, "").Database] || slices.ContainsFunc(tokens, func(t token) bool {
		return (t.kind == word || t.kind == quotedName) && databases[f.Name(t.text, "").Database]
	})
}

// statement reports whether the statement is of a known kind.
func (f *follower) statement() bool {
	switch {
	case f.accept(idleStatements...):
	case f.accept("TRUNCATE TABLE", "TRUNCATE"):
		f.effect.Truncated = []Name{f.tableName()}
	case f.accept("RENAME TABLE", "RENAME TABLES"):
		f.renameTables()
	case f.accept("DROP TABLE", "DROP TABLES"):
		f.accept("IF EXISTS")
		for more := true; more; more = f.accept(",") {
			delete(f.schema, f.named())
		}
	case f.accept("REPAIR TABLE"):
		for more := true; more; more = f.accept(",") {
			if table := f.schema[f.named()]; table != nil && !table.Transactional() {
				table.Rewritten = "it was repaired"
			}
		}
	case f.accept("DROP DATABASE", "DROP SCHEMA", "CREATE OR REPLACE DATABASE", "CREATE OR REPLACE SCHEMA"):
		f.dropDatabase()
	case f.accept("DROP INDEX IF EXISTS", "DROP INDEX"):
		index := f.identifier()
		f.expect("ON")
		if table := f.schema[f.named()]; table != nil {
			table.dropIndex(index)
		}
	case f.accept("ALTER"):
		return f.accept(idleObjects...) || f.alterTable()
	case f.accept("CREATE"):
		replaces := f.accept("OR REPLACE")
		return f.accept(idleObjects...) || f.createTable() || f.createIndex(replaces)
	case f.accept("INSERT INTO", "REPLACE INTO"):
		// Monitoring and checksum tools write their own tables in statement format.
		name := f.tableName()
		return name.Database != f.home && f.schema[name] == nil && !f.failed
	default:
		return f.accept("DROP") && f.accept(idleObjects...)
	}
	return true
}

func (f *follower) named() Name {
	name := f.tableName()
	if !f.failed {
		f.effect.Named = append(f.effect.Named, name)
	}
	return name
}

func (f *follower) lose(name Name) {
	f.effect.Named = append(f.effect.Named, name)
	if table := f.schema[name]; table != nil {
		table.Lost = notUnderstood
	} else if name.Database == f.home {
		f.schema[name] = &Table{Name: name, Lost: notUnderstood}
	}
}

func (f *follower) dropDatabase() {
	f.accept("IF EXISTS")
	database := f.Name(f.identifier(), "").Database
	maps.DeleteFunc(f.schema, func(name Name, _ *Table) bool {
		if name.Database == database {
			f.effect.Named = append(f.effect.Named, name)
		}
		return name.Database == database
	})
}

func (f *follower) renameTables() {
	optional := f.accept("IF EXISTS")
	for more := true; more; more = f.accept(",") {
		from := f.named()
		f.skipLockWait()
		f.expect("TO")
		if to := f.named(); f.schema[from] != nil && !f.failed {
			f.schema.move(f.schema[from], to)
		} else if !f.failed && (!optional || f.schema[to] == nil) {
			f.lose(to)
		}
	}
}

func (f *follower) createTable() bool {
	if !f.accept("TABLE") {
		return false
	}
	optional := f.accept("IF NOT EXISTS")
	name := f.named()
	if f.failed || optional && f.schema[name] != nil || name.Database != f.home && f.schema[name] == nil {
		return true
	}
	if !f.accept("LIKE", "( LIKE") {
		if table := f.tableBody(name); table != nil {
			f.schema[name] = table
		}
	} else if model := f.schema[f.tableName()]; model != nil {
		table := model.Clone()
		table.Name, table.ID, table.ForeignKeys = name, 0, nil
		f.schema[name] = table
	} else {
		f.fail()
	}
	return true
}

func (f *follower) createIndex(replaces bool) bool {
	index := Index{Unique: f.accept("UNIQUE")}
	if f.accept("FULLTEXT", "SPATIAL", "VECTOR"); !f.accept("INDEX") {
		return false
	}
	index.Name = f.indexName()
	f.expect("ON")
	table := f.schema[f.named()]
	if index.Columns = f.keyParts(); table != nil && !f.failed {
		if replaces {
			table.dropIndex(index.Name)
		}
		table.addKeys(elements{indexes: []Index{index}})
	}
	return true
}

func (f *follower) alterTable() bool {
	f.accept("ONLINE")
	ignores := f.accept("IGNORE")
	if !f.accept("TABLE IF EXISTS", "TABLE") {
		return false
	}
	name := f.named()
	f.skipLockWait()
	clauses := f.tokens
	old := f.schema[name]
	if old == nil || old.Lost != "" {
		f.fail()
		old = &Table{Name: name}
	}
	a := &alteration{parser: f.parser, old: old, table: old.Clone(), defaults: map[int]*literal{}, newName: name}
	for len(f.tokens) > 0 {
		a.clause()
	}
	if !f.failed {
		a.finish()
	}
	if f.failed {
		f.loseOtherTables(clauses)
		return true
	}
	if ignores {
		a.table.Rewritten = "ALTER IGNORE can delete and change rows"
	}
	if f.schema[name] = a.table; a.table.Rewritten == "" {
		f.effect.Pruned = a.pruned
	}
	for _, key := range f.schema.KeysTo(name) {
		key.ParentColumns = a.table.namesNow(old, key.ParentColumns)
	}
	if a.newName != name {
		f.effect.Named = append(f.effect.Named, a.newName)
		f.schema.move(a.table, a.newName)
	}
	for _, other := range a.others {
		f.lose(other)
	}
	return true
}

// loseOtherTables finds the second table in an ALTER TABLE that could not be followed.
func (f *follower) loseOtherTables(clauses []token) {
	for p := (&parser{Session: f.Session, tokens: clauses}); len(p.tokens) > 0; {
		if p.accept("RENAME COLUMN", "RENAME INDEX", "RENAME KEY") || !p.accept("TABLE", "RENAME TO", "RENAME AS", "RENAME") {
			p.skip()
		} else if name := p.tableName(); !p.failed {
			f.lose(name)
		}
	}
}
