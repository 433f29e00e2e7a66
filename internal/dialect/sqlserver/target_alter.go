package sqlserver

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// Alter leaves a user's index on a retyped column to the server, which names it if it stands in the way.
func (s *targetSession) Alter(ctx context.Context, a *dialect.Alteration) error {
	table := a.To.Name.SQL(s)
	statements, err := s.clearWay(ctx, a)
	if err != nil {
		return err
	}
	rename := func(from, to string) {
		statements = append(statements, "EXEC sys.sp_rename "+Literal(table+"."+Quote(from))+", "+Literal(to)+", N'COLUMN'")
	}
	alter := func(clause string) { statements = append(statements, "ALTER TABLE "+table+" "+clause) }
	// A table cannot lose its last column, so those to go step aside until the end.
	var doomed []string
	doom := func(name string) {
		doomed = append(doomed, dialect.OwnName("drop", name, strconv.Itoa(len(doomed))))
		rename(name, doomed[len(doomed)-1])
	}
	for _, name := range a.Drop {
		doom(name)
	}
	for _, renaming := range a.Rename {
		rename(renaming.From, renaming.To)
	}
	for _, column := range a.Retype {
		if a.Emptied { // ALTER COLUMN refuses types that do not convert, even with no rows.
			doom(column.Name)
			alter("ADD " + Quote(column.Name) + " " + column.SQL + " NULL")
		} else {
			alter("ALTER COLUMN " + Quote(column.Name) + " " + column.SQL + " NULL")
		}
	}
	for _, addition := range a.Add {
		alter("ADD " + Quote(addition.Name) + " " + addition.SQL + " NULL")
	}
	for _, name := range doomed {
		alter("DROP COLUMN " + Quote(name))
	}
	if err := s.execAll(ctx, statements...); err != nil {
		return err
	}
	return s.fill(ctx, table, a.Add)
}

// clearWay returns the statements that drop the indexes of dropped columns, and the
// key and Tailrace's indexes where they hold a column as it is. Index builds those again.
func (s *targetSession) clearWay(ctx context.Context, a *dialect.Alteration) (statements []string, err error) {
	table := a.To.Name.SQL(s)
	indexes, err := s.indexes(ctx, table)
	if err != nil {
		return nil, err
	}
	existing, err := s.readTable(ctx, a.To.Name)
	if existing == nil {
		return nil, err
	}
	dropped := func(name string) bool {
		return slices.ContainsFunc(a.Drop, func(gone string) bool { return strings.EqualFold(gone, name) })
	}
	retyped := func(name string) bool {
		for _, renaming := range a.Rename {
			if strings.EqualFold(renaming.From, name) {
				name = renaming.To
			}
		}
		return slices.ContainsFunc(a.Retype, func(c dialect.Column) bool { return strings.EqualFold(c.Name, name) })
	}
	var freed []string
	if at := slices.IndexFunc(indexes, func(i storedIndex) bool { return i.isKey() }); at >= 0 && a.Rekey {
		freed = indexes[at].keys
	}
	altered := func(name string) bool { return retyped(name) || slices.Contains(freed, name) }
	// The clustered index goes last, or the others would be rebuilt first.
	for _, index := range slices.Backward(indexes) {
		if slices.ContainsFunc(index.columns, dropped) || (index.primary || change.IsOwn(index.name)) && slices.ContainsFunc(index.columns, altered) {
			statements = append(statements, index.drop(table))
		}
	}
	for _, column := range existing.Columns {
		if slices.Contains(freed, column.Name) && !dropped(column.Name) && !retyped(column.Name) {
			statements = append(statements, "ALTER TABLE "+table+" ALTER COLUMN "+Quote(column.Name)+" "+collatedSQL(&column)+" NULL")
		}
	}
	return statements, nil
}

// fill stages the values, as a literal would have to be exact for every type.
func (s *targetSession) fill(ctx context.Context, table string, additions []dialect.Addition) error {
	var columns []dialect.Column
	var cells []byte
	var set []dialect.Assignment
	for _, addition := range additions {
		if len(addition.Fill) > 0 && addition.Fill.HasValue() {
			name := Quote(addition.Name)
			columns, cells, set = append(columns, addition.Column), append(cells, addition.Fill...), append(set, dialect.Assignment{Column: name, Value: "s." + name})
		}
	}
	if len(columns) == 0 {
		return nil
	}
	_, err := s.ExecStaged(ctx, columns, append(change.BeginRow(nil, len(columns)), cells...), func(relation string) string {
		return s.UpdateJoined(table, relation, "1 = 1", set)
	})
	return err
}
