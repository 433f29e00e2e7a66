package schema

import "tailrace/change"

// alteration is one ALTER TABLE. As in the server, its clauses name columns as
// they were before the statement, but AFTER and new keys as they are after it.
type alteration struct {
	*parser
	old, table *Table
	edits      []columnEdit
	dropped    []int
	defaults   map[int]*literal
	keys       elements
	encoding   Encoding
	convert    bool
	newName    Name
	// others are further tables whose rows or existence the statement changes.
	others []Name
	pruned []change.Pruning
}

// columnEdit adds, changes or renames a column.
type columnEdit struct {
	// from is the column's old position, or -1 for a new one.
	from int
	// spec is nil for a rename.
	spec  *columnSpec
	name  string
	first bool
	after string
}

// idleClauses change no cell and no column.
var idleClauses = []string{
	"ALGORITHM", "LOCK", "FORCE", "ENABLE KEYS", "DISABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION", "ALTER INDEX", "ALTER KEY",
	"ALTER CHECK", "ALTER CONSTRAINT", "DROP CHECK",
}

// idleEndings are like idleClauses, but run to the statement's end.
var idleEndings = []string{
	"COALESCE PARTITION", "REBUILD PARTITION",
	"OPTIMIZE PARTITION", "ANALYZE PARTITION", "CHECK PARTITION", "UPGRADE PARTITIONING", ";",
}

// idleOptions take one value and change no cell.
var idleOptions = []string{
	"AUTO_INCREMENT", "COMMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE", "AVG_ROW_LENGTH", "MAX_ROWS", "MIN_ROWS", "PACK_KEYS", "CHECKSUM",
	"DELAY_KEY_WRITE", "STATS_PERSISTENT", "STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES", "COMPRESSION", "ENCRYPTION", "ENCRYPTED",
	"ENCRYPTION_KEY_ID", "TABLESPACE", "PAGE_COMPRESSED", "PAGE_COMPRESSION_LEVEL", "PAGE_CHECKSUM", "AUTOEXTEND_SIZE",
}

func (a *alteration) clause() {
	switch {
	case a.partitionClause():
	case a.accept(idleClauses...):
		// A change of partitioning can follow with no comma.
		for !a.atItemEnd() && !a.at("PARTITION BY", "REMOVE PARTITIONING") {
			a.skip()
		}
	case a.accept("ORDER BY"):
		a.table.Partitioning, a.tokens = nil, nil
	case a.accept(idleEndings...):
		a.tokens = nil
	case a.accept(idleOptions...):
		a.setting()
	case a.accept("REPAIR PARTITION", "DISCARD", "IMPORT"):
		a.table.Rewritten, a.tokens = "a partition or tablespace was repaired, discarded or imported", nil
	case a.accept("EXCHANGE PARTITION", "CONVERT PARTITION"):
		a.identifier()
		a.expect("WITH TABLE", "TO TABLE")
		a.movesRows()
	case a.accept("CONVERT TABLE"):
		a.movesRows()
	case a.accept("CONVERT TO"):
		a.convert = true
	case a.at("ADD SYSTEM VERSIONING", "DROP SYSTEM VERSIONING", "DROP PERIOD", "WITH SYSTEM"):
		a.fail()
	case a.accept("ADD"):
		a.add()
	case a.accept("DROP"):
		a.drop()
	case a.at("MODIFY", "CHANGE"):
		a.modify()
	case a.accept("ALTER COLUMN", "ALTER"):
		a.alterColumn()
	case a.accept("RENAME"):
		a.rename()
	case !a.accept(",") && !a.tableOption(a.table, &a.encoding):
		a.fail()
	}
}

func (a *alteration) movesRows() {
	a.others, a.table.Partitioning = append(a.others, a.tableName()), nil
	a.table.Rewritten, a.tokens = "rows moved between a partition and a table", nil
}

func (a *alteration) add() {
	if !a.accept("COLUMN") && !a.at("IF NOT EXISTS") && a.key(&a.keys, a.table) {
		return
	}
	optional := a.accept("IF NOT EXISTS")
	one := func() {
		if a.key(&a.keys, a.table) {
			return
		}
		if edit := a.placedColumn(-1); !optional || a.old.Position(edit.name) < 0 {
			a.edit(edit)
		}
	}
	if a.at("(") {
		a.list(one)
	} else {
		one()
	}
}

func (a *alteration) placedColumn(from int) columnEdit {
	spec := a.column(a.old.Name)
	edit := columnEdit{from: from, spec: spec, name: spec.Name, first: a.accept("FIRST")}
	if a.accept("AFTER") {
		edit.after = a.identifier()
	}
	return edit
}

func (a *alteration) edit(edit columnEdit) {
	a.edits = append(a.edits, edit)
	a.keys.addKeysOf(edit.spec)
}

// existing returns the old position of a column, or -1 if IF EXISTS excused its absence.
func (a *alteration) existing(name string, optional bool) int {
	at := a.old.Position(name)
	if at < 0 && !optional {
		a.fail()
	}
	return at
}

func (a *alteration) existingColumn() int {
	optional := a.accept("IF EXISTS")
	return a.existing(a.identifier(), optional)
}

func (a *alteration) modify() {
	renames := a.accept("CHANGE")
	a.accept("MODIFY")
	a.accept("COLUMN")
	optional := a.accept("IF EXISTS")
	from := a.existing(a.peek().text, optional)
	if renames {
		a.next()
	}
	if edit := a.placedColumn(from); from >= 0 {
		a.edit(edit)
	}
}

func (a *alteration) drop() {
	switch {
	case a.accept("PRIMARY KEY"):
		a.table.dropIndex(primaryName)
	case a.accept("INDEX IF EXISTS", "KEY IF EXISTS", "INDEX", "KEY"):
		a.table.dropIndex(a.identifier())
	case a.accept("FOREIGN KEY"):
		optional := a.accept("IF EXISTS")
		if !a.table.dropForeignKey(a.identifier()) && !optional && a.table.Transactional() {
			a.fail()
		}
	case a.accept("CONSTRAINT IF EXISTS", "CONSTRAINT"):
		name := a.identifier()
		if at := a.table.index(name); !a.table.dropForeignKey(name) && at >= 0 && a.table.Indexes[at].Unique {
			a.table.dropIndex(name)
		}
	default:
		a.accept("COLUMN")
		a.dropped = append(a.dropped, a.existingColumn())
		a.accept("RESTRICT", "CASCADE")
	}
}

func (a *alteration) alterColumn() {
	switch at := a.existingColumn(); {
	case a.accept("SET DEFAULT"):
		a.defaults[at] = a.literal()
	case a.accept("DROP DEFAULT"):
		a.defaults[at] = nil
	default:
		a.expect("SET VISIBLE", "SET INVISIBLE")
	}
}

func (a *alteration) rename() {
	switch {
	case a.accept("COLUMN"):
		from := a.existingColumn()
		a.expect("TO")
		if name := a.identifier(); from >= 0 {
			a.edits = append(a.edits, columnEdit{from: from, name: name})
		}
	case a.accept("INDEX IF EXISTS", "KEY IF EXISTS", "INDEX", "KEY"):
		at := a.table.index(a.identifier())
		a.expect("TO")
		if name := a.identifier(); at >= 0 {
			a.table.Indexes[at].Name = name
		}
	default:
		a.accept("TO", "AS", "=")
		a.newName = a.tableName()
	}
}
