package mysql

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// Alter changes the shape in one statement, so a table is either before it or
// after it. The columns' names tell which, and that makes it safe to repeat,
// unless columns only trade names.
func (s *targetSession) Alter(ctx context.Context, alteration *dialect.Alteration) error {
	name := alteration.To.Name
	stored, indexes, err := s.inspect(ctx, name)
	if err != nil {
		return err
	}
	if stored == nil {
		return errTargetTableGone(name)
	}
	after, pending := renamed(stored.Columns, alteration)
	if !pending {
		after = slices.Clone(stored.Columns)
	}
	for _, column := range alteration.To.Columns {
		if dialect.Position(after, column.Name) < 0 {
			return fault.Table("the table %s at the target lacks the column %s: reload it", name, column.Name)
		}
	}
	for _, column := range alteration.Retype {
		position := dialect.Position(after, column.Name)
		if position < 0 {
			continue
		}
		if old := after[position].SQL; !alteration.Emptied && (miscodes(old, column.SQL) || miscodes(column.SQL, old)) {
			return fault.Table("MySQL cannot convert the column %s of %s in place: reload the table", column.Name, name)
		}
		after[position].SQL = column.SQL
	}
	clauses := indexChanges(stored, after, indexes, alteration)
	for i, column := range stored.Columns {
		switch {
		case after[i].Name == "":
			clauses = append(clauses, "DROP COLUMN "+Quote(column.Name))
		case after[i] != column, alteration.Rekey && slices.Contains(stored.Key, i): // A former key has to take NULL again.
			clauses = append(clauses, "CHANGE COLUMN "+Quote(column.Name)+" "+targetDefinitions(alteration.To.Pick(alteration.To.Key), after[i]))
		}
	}
	additions, resets, updates := s.additions(alteration)
	if pending {
		clauses = append(clauses, additions...)
	}
	if err := s.alterTable(ctx, name, clauses); err != nil {
		return err
	}
	if err := s.alterTable(ctx, name, resets); err != nil {
		return err
	}
	return dialect.ExecAll(ctx, s, updates...)
}

// miscodes reports whether one type is binary and the other is text whose bytes are not UTF-8.
func miscodes(binary, text string) bool {
	return parseSQLType(binary).unit() == 1 && strings.Contains(text, " CHARACTER SET ") && !strings.Contains(text, " CHARACTER SET utf8")
}

// renamed returns the columns in their old order under their new names, a
// dropped one with none, and then the added ones. It fails if a step does not apply.
func renamed(columns []dialect.Column, alteration *dialect.Alteration) (after []dialect.Column, applies bool) {
	after = slices.Clone(columns)
	var steps []dialect.Renaming
	for _, name := range alteration.Drop {
		steps = append(steps, dialect.Renaming{From: name})
	}
	for _, step := range append(steps, alteration.Rename...) {
		position := slices.IndexFunc(after, func(c dialect.Column) bool { return c.Name == step.From })
		if taken := dialect.Position(after, step.To); position < 0 || step.To != "" && taken >= 0 && taken != position {
			return nil, false
		}
		after[position].Name = step.To
	}
	for _, addition := range alteration.Add {
		if dialect.Position(after, addition.Name) >= 0 {
			return nil, false
		}
		after = append(after, addition.Column)
	}
	return after, true
}

// indexChanges drops the indexes of dropped columns, changes the key, and cuts indexes whose columns outgrow them.
func indexChanges(stored *dialect.Table, after []dialect.Column, indexes []storedIndex, alteration *dialect.Alteration) (clauses []string) {
	for _, index := range indexes {
		var columns []dialect.Column
		orphaned, retyped := alteration.Rekey && index.isKey(), false
		for _, name := range index.columns {
			if position := dialect.Position(stored.Columns, name); position >= 0 {
				columns = append(columns, after[position])
				orphaned = orphaned || after[position].Name == ""
				retyped = retyped || after[position].SQL != stored.Columns[position].SQL
			}
		}
		switch parts, whole := indexParts(columns); {
		case orphaned, retyped && index.name == rowsIndex:
			clauses = append(clauses, "DROP KEY "+Quote(index.name))
		case retyped && index.isKey() && (!whole || index.name == longKeyIndex):
			clauses = append(clauses, "DROP KEY "+Quote(index.name), "ADD "+keyClause(columns))
		case retyped && !whole:
			clauses = append(clauses, "DROP KEY "+Quote(index.name), "ADD KEY "+Quote(index.name)+" "+parts)
		}
	}
	if to := alteration.To; alteration.Rekey && len(to.Key) > 0 {
		clauses = append(clauses, "ADD "+keyClause(to.Pick(to.Key)))
	}
	return clauses
}

// additions returns the clauses that add columns, those that take their defaults
// away again, and the statements that fill columns which cannot have a default.
func (s *targetSession) additions(alteration *dialect.Alteration) (clauses, resets, updates []string) {
	for _, addition := range alteration.Add {
		name := Quote(addition.Name)
		clause := "ADD COLUMN " + targetDefinitions(alteration.To.Pick(alteration.To.Key), addition.Column)
		if addition.Filled() {
			literal := string(appendTargetLiteral(nil, &addition.Column, addition.Fill))
			if parseSQLType(addition.SQL).large() && (!s.conn.mariaDB || len(literal) > len(`''`)+255 || !plainLiteral.MatchString(literal)) {
				updates = append(updates, "UPDATE "+alteration.To.Name.SQL(s)+" SET "+name+" = "+literal)
			} else {
				clause += " DEFAULT " + literal
				resets = append(resets, "ALTER COLUMN "+name+" SET DEFAULT NULL")
			}
		}
		clauses = append(clauses, clause)
	}
	return clauses, resets, updates
}

// plainLiteral is text that, if short, survives as the default of a large column, which MariaDB prints and reads back.
var plainLiteral = regexp.MustCompile(`^'[ -&(-\[\]-~]*'$`)
