package sqlite

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	direct "zombiezen.com/go/sqlite"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/sqlite"
	"tailrace/triggers"
)

// origin is what the log remembers of a table.
type origin struct {
	Tag        int64           `json:"tag"`
	LastColumn change.ColumnID `json:"last_column"`
	// Statement is kept only if the last column is generated.
	Statement string `json:"statement,omitempty"`
}

func originOf(table *change.Table) (o origin) {
	_ = json.Unmarshal(table.Origin, &o) // Without a tag the table is reloaded.
	return o
}

// revision is a table beside what the log knows of it.
type revision struct {
	tracked
	// known is nil for a new table.
	known   *change.Table
	changes triggers.ColumnChanges
}

// define completes the tables with ids and kinds, and says which are stale.
func (s *session) define(v *view, tables []tracked, catalog change.Catalog, lost bool) ([]capture.Definition, error) {
	sighted := make([]capture.Sighting, len(tables))
	for i, table := range tables {
		sighted[i] = capture.Sighting{Name: table.Name, Object: strconv.FormatInt(table.tag, 10)}
	}
	ids := capture.AssignIDs(catalog, sighted, func(t *change.Table) string { return strconv.FormatInt(originOf(t).Tag, 10) })
	// Each statement of DDL, and VACUUM, adds one to the schema's version.
	statements := v.to.SchemaVersion - v.from.SchemaVersion
	s.installs = slices.DeleteFunc(s.installs, func(versions [2]int64) bool { return versions[0] < v.from.SchemaVersion })
	for _, versions := range s.installs {
		statements -= versions[1] - versions[0]
	}
	if err := v.countObjects(); err != nil {
		return nil, err
	}
	unexplained := statements - max(v.to.Objects-v.from.Objects, 0) - max(v.from.Tables-v.to.Tables, 0)
	revisions := make([]revision, len(tables))
	for i, table := range tables {
		var err error
		table.ID = ids[i]
		if revisions[i], err = revise(table, catalog.Tables[table.ID]); err != nil {
			return nil, err
		}
		if known := revisions[i].known; known != nil && originOf(known).Tag == table.tag {
			unexplained -= int64(revisions[i].changes.Count())
		}
	}
	definitions := make([]capture.Definition, len(tables))
	for i, r := range revisions {
		stale, err := s.complete(v, r, lost, statements != 0, unexplained)
		if sqlite.IsUnreadable(err) {
			// The load says what is wrong with it, and holds up no other table.
			stale, err = triggers.ReasonAltered, nil
		}
		if err != nil {
			return nil, fmt.Errorf("examine table %s: %w", r.Name, err)
		}
		definitions[i] = capture.Definition{Table: &r.Table, Stale: stale}
	}
	s.misfits.Clear()
	return definitions, nil
}

func (v *view) countObjects() error {
	const query = `SELECT count(*), sum(type = 'table') FROM sqlite_master WHERE name NOT GLOB 'sqlite_*' AND name NOT GLOB ? || '*'`
	return v.conn.Each(query, func(row *direct.Stmt) error {
		v.to.Objects, v.to.Tables = row.ColumnInt64(0), row.ColumnInt64(1)
		return nil
	}, change.OwnPrefix)
}

func revise(table tracked, known *change.Table) (r revision, err error) {
	r = revision{tracked: table, known: known}
	if known == nil {
		known = &change.Table{}
	}
	memory := origin{Tag: table.tag, LastColumn: originOf(known).LastColumn}
	if table.Details[len(table.Details)-1].Generated {
		memory.Statement = table.Statement
	}
	r.changes = triggers.MatchColumns(known, &table.Table, &memory.LastColumn)
	for i, column := range table.Columns {
		if at := known.Position(column.ID); at >= 0 && known.Columns[at].Type.Declared == column.Type.Declared {
			table.Columns[i].Type = known.Columns[at].Type
		}
	}
	table.Origin, err = json.Marshal(memory)
	return r, err
}

// complete chooses kinds and fills, and returns why the table is stale, if it is.
func (s *session) complete(v *view, r revision, lost, altered bool, unexplained int64) (stale string, err error) {
	_, misfit := s.misfits.Load(r.Name)
	switch {
	case r.known == nil || lost:
	case originOf(r.known).Tag != r.tag:
		stale = triggers.ReasonInterrupted
	case r.changes.Rekeyed || r.changes.Reordered:
		stale = triggers.ReasonAltered
	case altered:
		exact, err := s.rowsSurvived(v, r, unexplained)
		if err != nil && !sqlite.IsUnreadable(err) {
			return "", err
		}
		if !exact {
			stale = triggers.ReasonAltered
		}
	}
	afresh := r.known == nil || lost || stale != ""
	var unsure []int
	for at, column := range r.Columns {
		if afresh || misfit || column.Type.Kind == "" {
			unsure = append(unsure, at)
		}
	}
	before := slices.Clone(r.Columns)
	if err := v.conn.ChooseKinds(&r.Table, unsure); err != nil {
		return "", err
	}
	for at, column := range before {
		if column.Type.Kind != "" && column.Type != r.Columns[at].Type {
			r.Columns[at].Fill = nil
			if !afresh {
				stale = fmt.Sprintf("column %s holds a value that is no %s, so its type was widened", column.Name, column.Type.Kind)
			}
		}
	}
	for _, at := range r.changes.Added {
		if !afresh && err == nil {
			r.Columns[at].Fill, err = s.untouchedValue(v, r, r.Columns[at])
		}
	}
	return stale, err
}

// rowsSurvived reports whether DDL left the rows as the revision says. SQLite keeps
// no history, so statements that left no trace could have replaced a column.
func (s *session) rowsSurvived(v *view, r revision, unexplained int64) (bool, error) {
	if len(r.Key) == 0 && (unexplained != 0 || r.changes.Count() > 0) {
		// VACUUM may have given other rowids to the logged rows.
		if unread, err := s.hasUnread(v.conn, r.tag, v.from.ID); unread || err != nil {
			return false, err
		}
	}
	kept := len(r.Columns) - len(r.changes.Added)
	for _, at := range r.changes.Added {
		if at < kept || r.Details[at].Generated {
			return false, nil
		}
	}
	last := kept - 1
	for last > 0 && r.Details[last].Generated && r.Statement == originOf(r.known).Statement {
		last--
	}
	switch {
	case unexplained < 0 || last < 0 || r.changes.Dropped > 0 && unexplained > 0:
		return false, nil
	case unexplained == 0 || unexplained == 1 && r.changes.Renamed == 0 || slices.Contains(r.Key, last):
		return true, nil
	case r.Details[last].Generated:
		return false, nil
	default:
		return s.isOriginal(v, r, last)
	}
}

// isOriginal rules out that a column was dropped and added again, which would have
// put it last and left its default in each row that was not written since.
func (s *session) isOriginal(v *view, r revision, at int) (bool, error) {
	name, rows := sqlite.Quote(r.Columns[at].Name), s.untouchedRows(v, r)
	filler := "NULL"
	if r.Details[at].HasDefault {
		filler = fmt.Sprintf("(SELECT %s %s LIMIT 1)", name, rows)
	}
	original, err := v.conn.Int(fmt.Sprintf("SELECT NOT EXISTS (SELECT 1 %[1]s) OR EXISTS (SELECT 1 %[1]s AND %s IS NOT %s)", rows, name, filler))
	return original != 0, err
}

// untouchedRows is the FROM and WHERE of the rows that this poll leaves alone.
func (s *session) untouchedRows(v *view, r revision) string {
	locator := r.locator()
	return fmt.Sprintf("FROM %s WHERE (%s) NOT IN (SELECT %s FROM %s WHERE id > %d AND tag = %d)",
		sqlite.Quote(r.Name), strings.Join(locator, ", "), valueColumns(len(locator)), s.changes(), v.from.ID, r.tag)
}

// untouchedValue returns what old rows hold in an added column.
func (s *session) untouchedValue(v *view, r revision, column change.Column) (fill change.Row, err error) {
	query := fmt.Sprintf("SELECT %s %s LIMIT 1", sqlite.Quote(column.Name), s.untouchedRows(v, r))
	err = v.conn.Each(query, func(row *direct.Stmt) (err error) {
		if !row.ColumnIsNull(0) {
			fill, err = sqlite.AppendRow(nil, []change.Column{column}, row, 0)
		}
		return err
	})
	return fill, err
}
