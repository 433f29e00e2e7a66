package schema

import (
	"slices"
	"strconv"
	"strings"

	"tailrace/change"
)

// Partitioning is by range or list of one column. Other kinds are not modelled:
// which rows their partitions hold is nothing that a target could tell.
type Partitioning struct {
	Column string `json:"column"`
	// Function, if set, wraps the column. Only UNIX_TIMESTAMP is followed: YEAR and
	// TO_DAYS do not put a date such as 2020-00-05 where it sorts.
	Function   string      `json:"function,omitempty"`
	Partitions []Partition `json:"partitions"`
}

// Partition has Below or Values, or neither if they are not known.
type Partition struct {
	Name string `json:"name"`
	// Below is NULL for MAXVALUE.
	Below  change.Cell   `json:"below,omitempty"`
	Values []change.Cell `json:"values,omitempty"`
}

// partitioning reads what follows PARTITION BY, with a parser of its own so that it can give up.
func (p parser) partitioning(table *Table) *Partitioning {
	p.expect("RANGE COLUMNS (", "LIST COLUMNS (", "RANGE (", "LIST (")
	by := &Partitioning{Column: p.identifier()}
	if p.accept("(") {
		by.Function, by.Column = strings.ToLower(by.Column), p.identifier()
		p.expect(")")
	}
	p.expect(")")
	for len(p.tokens) > 0 && !p.at("( PARTITION") {
		p.skip()
	}
	if by.Partitions = p.partitions(table, by); p.failed {
		return nil
	}
	return by
}

func (p *parser) partitions(table *Table, by *Partitioning) (partitions []Partition) {
	p.list(func() {
		p.expect("PARTITION")
		partition := Partition{Name: p.identifier()}
		switch {
		case p.accept("VALUES LESS THAN MAXVALUE", "VALUES LESS THAN ( MAXVALUE )"):
			partition.Below = change.Null
		case p.accept("VALUES LESS THAN"):
			p.list(func() { partition.Below = p.bound(table, by) })
		case p.accept("VALUES IN") && by.Function == "":
			p.list(func() { partition.Values = append(partition.Values, p.bound(table, by)) })
			if slices.ContainsFunc(partition.Values, func(value change.Cell) bool { return value == nil }) {
				partition.Values = nil
			}
		}
		p.skipItem()
		partitions = append(partitions, partition)
	})
	return partitions
}

// bound returns a value of the column, or nil if it is not a plain constant.
func (p *parser) bound(table *Table, by *Partitioning) change.Cell {
	value, at := p.literal(), table.Position(by.Column)
	if !p.atItemEnd() || at < 0 {
		p.skipItem()
		return nil
	}
	column := table.Columns[at]
	column.Generated, column.AutoIncrement = false, false
	n, err := strconv.ParseInt(value.text, 10, 64)
	switch {
	case by.Function == "":
		return p.constant(&column, value)
	case by.Function == "unix_timestamp" && err == nil && n > 0 && n < 1<<33 && column.Base == "timestamp":
		return change.AppendInt(nil, change.TimestampTZ, n*1e6-change.EpochMicros)
	default:
		return nil
	}
}

func (by *Partitioning) position(name string) int {
	return slices.IndexFunc(by.Partitions, func(p Partition) bool { return strings.EqualFold(p.Name, name) })
}

// rowsOf selects a partition's rows, or is nil if a target could not do that exactly.
func (t *Table) rowsOf(name string) []change.Pruning {
	by := t.Partitioning
	if by == nil || by.position(name) < 0 || t.Position(by.Column) < 0 || t.Versioned {
		return nil
	}
	at, column := by.position(name), &t.Columns[t.Position(by.Column)]
	switch column.Kind() {
	case change.Int16, change.Int32, change.Int64:
	case change.Date, change.Timestamp, change.TimestampTZ:
		// Outside the identity, a date that names no day may be NULL at a target.
		if !slices.Contains(t.Identity(), t.Position(by.Column)) {
			return nil
		}
	default:
		return nil
	}
	rows := change.Pruning{Column: column.ID, Values: by.Partitions[at].Values, From: change.Null, Below: by.Partitions[at].Below}
	if at > 0 {
		rows.From = by.Partitions[at-1].Below
	}
	isBound := func(cell change.Cell) bool {
		return cell != nil && (cell.IsNull() || !column.Kind().OffCalendar(cell.Value()))
	}
	switch {
	case rows.Values != nil:
		return []change.Pruning{rows}
	case !isBound(rows.From) || !isBound(rows.Below) || rows.From.IsNull() && rows.Below.IsNull():
		return nil
	case at == 0 && column.Nullable:
		return []change.Pruning{rows, {Column: column.ID, Values: []change.Cell{change.Null}}}
	default:
		return []change.Pruning{rows}
	}
}

// partitionClause follows a clause about partitions, if one comes next. Each runs to the statement's end.
func (a *alteration) partitionClause() bool {
	table, reader := a.table, *a.parser
	switch drops := reader.at("DROP"); {
	case reader.accept("DROP PARTITION IF EXISTS", "DROP PARTITION", "TRUNCATE PARTITION"):
		names := reader.partitionNames()
		for _, name := range names {
			rows := table.rowsOf(name)
			if a.pruned = append(a.pruned, rows...); rows == nil || len(reader.tokens) > 0 {
				table.Rewritten = "a partition was dropped or emptied, and its rows are not a range or list of one column"
			}
		}
		if drops {
			table.replacePartitions(names, nil)
		}
	case reader.accept("ADD PARTITION", "REORGANIZE PARTITION"):
		var names []string
		if !reader.at("(") {
			names = reader.partitionNames()
			reader.expect("INTO")
		}
		lists := slices.ContainsFunc(reader.tokens, func(t token) bool { return t.kind == word && strings.EqualFold(t.text, "IN") })
		var added []Partition
		if table.Partitioning != nil {
			added = reader.partitions(table, table.Partitioning)
		}
		if lists && !table.Partitioning.relists(names, added) {
			table.Rewritten = "a list partition was reorganized, which deletes the rows of any value that is left out"
		}
		table.replacePartitions(names, added)
	case !reader.accept("PARTITION BY", "REMOVE PARTITIONING"):
		return false
	default:
		table.Partitioning = nil // The catalog will show the new one.
	}
	if a.tokens = nil; reader.failed {
		table.Partitioning = nil
	}
	return true
}

// relists reports whether the added partitions are known to list every value of the named ones.
func (by *Partitioning) relists(names []string, added []Partition) bool {
	listed := map[string]bool{}
	for _, partition := range added {
		for _, value := range partition.Values {
			listed[string(value)] = true
		}
	}
	return !slices.ContainsFunc(names, func(name string) bool {
		if by == nil || by.position(name) < 0 {
			return true
		}
		values := by.Partitions[by.position(name)].Values
		return values == nil || slices.ContainsFunc(values, func(value change.Cell) bool { return !listed[string(value)] })
	})
}

func (p *parser) partitionNames() (names []string) {
	for more := true; more; more = p.accept(",") {
		names = append(names, p.identifier())
	}
	return names
}

// replacePartitions puts new partitions in the place of the named ones, or else at the end.
func (t *Table) replacePartitions(names []string, added []Partition) {
	if t.Partitioning == nil {
		return
	}
	by := *t.Partitioning
	by.Partitions = slices.Clone(by.Partitions)
	first := len(by.Partitions)
	for _, name := range names {
		at := by.position(name)
		if at < 0 {
			t.Partitioning = nil
			return
		}
		by.Partitions, first = slices.Delete(by.Partitions, at, at+1), min(first, at)
	}
	by.Partitions = slices.Insert(by.Partitions, first, added...)
	t.Partitioning = &by
}
