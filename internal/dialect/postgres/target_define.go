package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// relation is SQL for a table's oid, which is NULL if there is no such table.
func (s *targetSession) relation(name dialect.Name) string {
	return "to_regclass(" + Literal(name.SQL(s.target)) + ")"
}

func (s *targetSession) Describe(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	rows, err := s.Query(ctx, `SELECT a.attname, format_type(a.atttypid, a.atttypmod), array_position(k.conkey, a.attnum)
		FROM pg_attribute a LEFT JOIN pg_constraint k ON k.conrelid = a.attrelid AND k.contype = 'p'
		WHERE a.attrelid = `+s.relation(name)+` AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`)
	if len(rows) == 0 || err != nil {
		return nil, err
	}
	table := &dialect.Table{Name: name}
	for at, row := range rows {
		table.Columns = append(table.Columns, dialect.Column{Name: row[0], SQL: row[1]})
		if place, err := strconv.Atoi(row[2]); err == nil {
			table.Key = append(table.Key, make([]int, max(place-len(table.Key), 0))...)
			table.Key[place-1] = at
		}
	}
	return table, nil
}

func (s *targetSession) Create(ctx context.Context, table *dialect.Table) error {
	if schema := table.Name.Schema; schema != "" && schema != s.knownSchema {
		// IF NOT EXISTS would need the right to create schemas even where this one exists.
		missing, err := s.Query(ctx, "SELECT 1 WHERE to_regnamespace("+Literal(Quote(schema))+") IS NULL")
		if err == nil && len(missing) > 0 {
			_, err = s.Exec(ctx, "CREATE SCHEMA "+Quote(schema))
		}
		if code := Code(err); code == uniqueViolation || code == duplicateSchema { // No table is at fault, and the next try succeeds.
			return fmt.Errorf("another session has just created the schema %s", schema)
		} else if err != nil {
			return err
		}
		s.knownSchema = schema
	}
	columns := slices.Clone(table.Columns)
	for _, at := range table.Key {
		columns[at].SQL += " NOT NULL" // This spares the key a scan of its own.
	}
	_, err := s.Exec(ctx, "CREATE TABLE "+table.Name.SQL(s.target)+" ("+dialect.Definitions(s.target, columns)+")")
	return err
}

func (s *targetSession) Index(ctx context.Context, table *dialect.Table) error {
	name := table.Name.SQL(s.target)
	for i, index := range append([][]int{table.Key}, table.Indexes...) {
		if len(index) == 0 {
			continue
		}
		columns := table.Pick(index)
		condition, create := "indisprimary", "ALTER TABLE "+name+" ADD PRIMARY KEY"
		if i > 0 {
			create = "CREATE INDEX ON " + name
			condition = "indisvalid AND indpred IS NULL AND " + dialect.Join(columns, " AND ", func(at int, column dialect.Column) string {
				return fmt.Sprintf("indkey[%d] = (SELECT attnum FROM pg_attribute WHERE attrelid = indrelid AND attname = %s)", at, Literal(column.Name))
			})
		}
		existing, err := s.Query(ctx, "SELECT 1 FROM pg_index WHERE indrelid = "+s.relation(table.Name)+" AND "+condition)
		if err == nil && len(existing) == 0 {
			_, err = s.Exec(ctx, create+" ("+dialect.Names(s.target, columns)+")")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *targetSession) Rename(ctx context.Context, from dialect.Name, to string) error {
	_, err := s.Exec(ctx, "ALTER TABLE "+from.SQL(s.target)+" RENAME TO "+Quote(to))
	return err
}

func (s *targetSession) Alter(ctx context.Context, alteration *dialect.Alteration) error {
	if err := s.dropHashIndexes(ctx, alteration.To.Name); err != nil {
		return err
	}
	if alteration.Rekey {
		if err := s.dropKey(ctx, alteration.To.Name); err != nil {
			return err
		}
	}
	alterer := dialect.Alterer{
		Session: s, Quoter: s.target,
		Retype: func(column dialect.Column) string {
			value := Quote(column.Name) + "::" + column.SQL
			if alteration.Emptied {
				value = "NULL"
			}
			return "ALTER COLUMN " + Quote(column.Name) + " TYPE " + column.SQL + " USING " + value
		},
		Literal: func(column dialect.Column, value []byte) string {
			return Literal(string(change.AppendText(nil, column.Type.Kind, value)))
		},
	}
	// Views follow renames by themselves, but stand in the way of a change of type.
	renames := *alteration
	renames.Retype = nil
	if err := alterer.Alter(ctx, &renames); Code(err) == dependentObjects {
		return fmt.Errorf("the source dropped one of the columns %s, which a view at the target uses: change that view: %w", strings.Join(alteration.Drop, ", "), err)
	} else if err != nil || len(alteration.Retype) == 0 {
		return err
	}
	return s.withoutViews(ctx, alteration.To.Name, func() error {
		return alterer.Alter(ctx, &dialect.Alteration{To: alteration.To, Retype: alteration.Retype})
	})
}

const dependentObjects = "2BP01"

func (s *targetSession) dropKey(ctx context.Context, name dialect.Name) error {
	clauses, err := s.Query(ctx, `SELECT format('DROP CONSTRAINT %I', conname), (SELECT string_agg(format('ALTER %I DROP NOT NULL', attname), ', ')
		FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey)) FROM pg_constraint WHERE contype = 'p' AND conrelid = `+s.relation(name))
	for _, clause := range slices.Concat(clauses...) {
		if _, err := s.Exec(ctx, "ALTER TABLE "+name.SQL(s.target)+" "+clause); err != nil {
			return err
		}
	}
	return err
}
