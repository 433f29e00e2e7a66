package sqlite

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

func (s *targetSession) Describe(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	var rows [][]string
	err := s.use(ctx, func() error {
		exists, err := s.writer.hasTable(ctx, name.Table)
		if exists {
			rows, err = s.writer.query(ctx, "SELECT name, type, pk FROM pragma_table_info(?, 'main') ORDER BY cid", textValues(name.Table))
		}
		return err
	})
	if len(rows) == 0 {
		return nil, err
	}
	table := &dialect.Table{Name: name}
	for _, row := range rows {
		table.Columns = append(table.Columns, dialect.Column{Name: row[0], SQL: row[1]})
	}
	for {
		place := strconv.Itoa(len(table.Key) + 1)
		position := slices.IndexFunc(rows, func(row []string) bool { return row[2] == place })
		if position < 0 {
			return table, nil
		}
		table.Key = append(table.Key, position)
	}
}

// Create builds the key at once, because SQLite cannot add one.
func (s *targetSession) Create(ctx context.Context, table *dialect.Table) error {
	if err := checkRowAddress(table); err != nil {
		return err
	}
	columns, key := slices.Clone(table.Columns), ""
	switch {
	case len(table.Key) == 1 && columns[table.Key[0]].Type.Kind == change.Variant && strings.EqualFold(columns[table.Key[0]].SQL, "INTEGER"):
		// Written so, the column does not become the row's id, which holds only integers.
		columns[table.Key[0]].SQL += " PRIMARY KEY DESC"
	case len(table.Key) > 0:
		key = ", PRIMARY KEY (" + dialect.Names(s, table.Pick(table.Key)) + ")"
	}
	_, err := s.Exec(ctx, "CREATE TABLE "+table.Name.SQL(s)+" ("+dialect.Definitions(s, columns)+key+")")
	return err
}

func checkRowAddress(table *dialect.Table) error {
	if dialect.Position(table.Columns, rowAddress) >= 0 {
		return fault.Table("a column named %s would hide SQLite's row ids: rename or exclude it", rowAddress)
	}
	return nil
}

func (s *targetSession) Index(ctx context.Context, table *dialect.Table) error {
	return s.atomically(ctx, func() error {
		if err := s.reshape(ctx, table, nil, false); err != nil {
			return err
		}
		present, err := s.indexedColumns(ctx, table.Name)
		if err != nil {
			return err
		}
		covered := []string{dialect.Names(s, table.Pick(table.Key))}
		for _, columns := range present {
			covered = append(covered, dialect.Names(s, columns))
		}
		for _, index := range table.Indexes {
			names := dialect.Names(s, table.Pick(index))
			if slices.ContainsFunc(covered, func(list string) bool { return strings.HasPrefix(list+",", names+",") }) {
				continue
			}
			// An index keeps its name when its table is renamed, so the table's name cannot make it unique.
			if _, err := s.Exec(ctx, "CREATE INDEX "+dialect.OwnName("index", rand.Text())+" ON "+table.Name.SQL(s)+" ("+names+")"); err != nil {
				return err
			}
		}
		return nil
	})
}

// indexedColumns maps the indexes that CREATE INDEX made to their columns.
func (s *targetSession) indexedColumns(ctx context.Context, table dialect.Name) (map[string][]dialect.Column, error) {
	rows, err := s.query(ctx, `SELECT i.name, c.name FROM pragma_index_list(?) i, pragma_index_info(i.name) c
		WHERE i.origin = 'c' ORDER BY i.name, c.seqno`, textValues(table.Table))
	indexes := map[string][]dialect.Column{}
	for _, row := range rows {
		indexes[row[0]] = append(indexes[row[0]], dialect.Column{Name: row[1]})
	}
	return indexes, err
}

func (s *targetSession) Rename(ctx context.Context, from dialect.Name, to string) error {
	return s.atomically(ctx, func() error {
		if moved, err := s.moveSmall(ctx, from, to); moved || err != nil {
			return err
		}
		return s.writer.execAll(ctx, "ALTER TABLE "+from.SQL(s)+" RENAME TO "+s.Quote(to))
	})
}

// moveSmall renames a table of Tailrace's own by copying, if that is sooner done: SQLite's
// rename parses the whole schema, each entry of which takes as long as copying ten rows.
func (s *targetSession) moveSmall(ctx context.Context, from dialect.Name, to string) (moved bool, err error) {
	if !strings.HasPrefix(from.Table, change.OwnPrefix) {
		return false, nil
	}
	old, renamed := from.SQL(s), s.Quote(to)
	creates, err := s.query(ctx, "SELECT sql FROM sqlite_schema WHERE tbl_name = ? AND sql NOT NULL AND NOT EXISTS (SELECT 1 FROM "+old+
		" LIMIT 1 OFFSET (SELECT 10 * max(rowid) FROM sqlite_schema)) ORDER BY type <> 'table'", textValues(from.Table))
	if len(creates) == 0 {
		return false, err
	}
	var statements []string
	for _, create := range creates {
		statements = append(statements, strings.Replace(create[0], old, renamed, 1))
	}
	return true, s.writer.execAll(ctx, slices.Insert(statements, 1, "INSERT INTO "+renamed+" SELECT * FROM "+old, "DROP TABLE "+old)...)
}

func (s *targetSession) Alter(ctx context.Context, alteration *dialect.Alteration) error {
	if err := checkRowAddress(alteration.To); err != nil {
		return err
	}
	return s.atomically(ctx, func() error {
		if alteration.Rekey {
			if err := s.reshape(ctx, &dialect.Table{Name: alteration.To.Name}, nil, true); err != nil {
				return err
			}
		}
		if err := s.dropIndexesOn(ctx, alteration.To.Name, alteration.Drop); err != nil {
			return err
		}
		steps := dialect.Alteration{To: alteration.To, Drop: alteration.Drop, Rename: alteration.Rename}
		for _, addition := range alteration.Add {
			// The default stays: it is where SQLite keeps the value of the older rows.
			if fill := fillOf(addition); fill != nil {
				literal, err := s.query(ctx, "SELECT quote(?)", fill)
				if err != nil {
					return err
				}
				addition.SQL += " DEFAULT " + literal[0][0]
			}
			steps.Add = append(steps.Add, dialect.Addition{Column: addition.Column})
		}
		if err := (dialect.Alterer{Session: s, Quoter: s}).Alter(ctx, &steps); err != nil {
			return err
		}
		for _, addition := range alteration.Add {
			if err := s.mendFill(ctx, alteration.To.Name, addition); err != nil {
				return err
			}
		}
		return s.reshape(ctx, alteration.To, alteration.Retype, false)
	})
}

func fillOf(addition dialect.Addition) *storedValues {
	if !addition.Filled() {
		return nil
	}
	values := &storedValues{}
	values.add(addition.Type.Kind, addition.Fill)
	return values
}

// mendFill writes a value into every row if the default does not give it exactly, as with NUL in text.
func (s *targetSession) mendFill(ctx context.Context, table dialect.Name, addition dialect.Addition) error {
	fill, column := fillOf(addition), s.Quote(addition.Name)
	if fill == nil {
		return nil
	}
	exact := true
	err := s.writer.run(ctx, "SELECT "+column+" FROM "+table.SQL(s)+" LIMIT 1", nil, func(statement uintptr) error {
		exact = slices.Equal(s.writer.appendColumn(nil, addition.Type.Kind, statement, 0), addition.Fill)
		return nil
	})
	if err != nil || exact {
		return err
	}
	return s.writer.run(ctx, "UPDATE "+table.SQL(s)+" SET "+column+" = ?", fill, nil)
}

func (s *targetSession) dropIndexesOn(ctx context.Context, table dialect.Name, doomed []string) error {
	indexes, err := s.indexedColumns(ctx, table)
	for name, columns := range indexes {
		if err == nil && slices.ContainsFunc(columns, func(c dialect.Column) bool { return slices.Contains(doomed, c.Name) }) {
			_, err = s.Exec(ctx, "DROP INDEX "+s.Quote(name))
		}
	}
	return err
}

// reshape gives a table new column types, and want's key if it has none or
// dropKey is set. SQLite can do these only by copying, so it does nothing unless one is needed.
func (s *targetSession) reshape(ctx context.Context, want *dialect.Table, retype []dialect.Column, dropKey bool) error {
	table, err := s.Describe(ctx, want.Name)
	if err != nil {
		return err
	}
	if table == nil {
		return fault.Table("no such table: %s", want.Name)
	}
	differs := dropKey && len(table.Key) > 0
	if dropKey {
		table.Key = nil
	}
	needsKey := len(table.Key) == 0
	for _, column := range want.Pick(want.Key) {
		position := dialect.Position(table.Columns, column.Name)
		if position < 0 {
			return fault.Table("no such column: %s", column.Name)
		}
		table.Columns[position].Type = column.Type
		if needsKey {
			table.Key, differs = append(table.Key, position), true
		}
	}
	for _, column := range retype {
		position := dialect.Position(table.Columns, column.Name)
		if position < 0 {
			return fault.Table("no such column: %s", column.Name)
		}
		differs = differs || !strings.EqualFold(table.Columns[position].SQL, column.SQL)
		table.Columns[position] = column
	}
	if !differs {
		return nil
	}
	return s.rebuild(ctx, table)
}

// rebuild replaces a table by a copy with the given definition, and keeps its indexes and triggers.
func (s *targetSession) rebuild(ctx context.Context, table *dialect.Table) error {
	dependents, err := s.query(ctx, `SELECT sql FROM sqlite_schema
		WHERE tbl_name = ? COLLATE NOCASE AND type IN ('index', 'trigger') AND sql NOT NULL`, textValues(table.Name.Table))
	if err != nil {
		return err
	}
	replacement := *table
	replacement.Name.Table = dialect.OwnName("rebuild", table.Name.Table)
	if err := s.Create(ctx, &replacement); err != nil {
		return err
	}
	from, to := table.Name.SQL(s), replacement.Name.SQL(s)
	return s.writer.execAll(ctx, append([]string{
		"INSERT INTO " + to + " SELECT " + dialect.Names(s, table.Columns) + " FROM " + from,
		"DROP TABLE " + from,
		"ALTER TABLE " + to + " RENAME TO " + from,
	}, slices.Concat(dependents...)...)...)
}
