package clickhouse

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"tailrace/change"
	"tailrace/internal/fault"
)

type declaration struct{ name, declared string }

var (
	ownColumns = []declaration{{"_version", "UInt64"}, {"_deleted", "UInt8"}, {"_rejects", "Map(String, String)"}}
	// rowNumber tells apart the rows of a load of a table without a key.
	rowNumber = declaration{"_row", "UInt64"}
)

// table is a source table at the target, with its rows that have not been sent.
type table struct {
	source *change.Table
	*versions
	// name is that of a shadow while the table is being loaded.
	name    string
	columns []column
	rows    []byte
	// last is the version of the last of those.
	last    change.Offset
	loaded  uint64
	rejects []int
	// uuid is empty until the first audit. seenAt is when the table was last known to have all its rows.
	uuid   string
	seenAt time.Time
}

func newTable(source *change.Table, name string, held *versions) (*table, error) {
	t := &table{source: source, name: name, versions: held}
	for at, c := range source.Columns {
		if c.Name == rowNumber.name || slices.ContainsFunc(ownColumns, func(own declaration) bool { return own.name == c.Name }) {
			return nil, fault.Table("the target has its own column %s: rename the table's", c.Name)
		}
		t.columns = append(t.columns, newColumn(c, slices.Contains(source.Identity, at)))
	}
	return t, nil
}

func (t *table) keyless() bool { return len(t.source.Identity) == 0 }

func (t *table) declarations() (all []declaration) {
	for _, c := range t.columns {
		all = append(all, declaration{c.Name, c.declared()})
	}
	if all = append(all, ownColumns...); t.keyless() {
		all = append(all, rowNumber)
	}
	return all
}

func (t *table) key() string {
	if t.keyless() {
		return "_version, _row"
	}
	var names []string
	for _, at := range t.source.Identity {
		names = append(names, quote(t.columns[at].Name))
	}
	return strings.Join(names, ", ")
}

func (t *table) createStatement(mark string) string {
	var columns []string
	for _, d := range t.declarations() {
		columns = append(columns, quote(d.name)+" "+d.declared)
	}
	// All rows are in one partition. Its key is there to have the range of versions at hand.
	return fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = ReplacingMergeTree(_version, _deleted) PARTITION BY bitShiftRight(_version, 63) ORDER BY (%s) "+
		"SETTINGS fsync_after_insert = 1, fsync_part_directory = 1 COMMENT %s",
		quote(t.name), strings.Join(columns, ", "), t.key(), literal(mark))
}

func (t *table) insertStatement() string {
	var names []string
	for _, d := range t.declarations() {
		names = append(names, quote(d.name))
	}
	return fmt.Sprintf("INSERT INTO %s (%s) FORMAT RowBinary\n", quote(t.name), strings.Join(names, ", "))
}

// add appends a version of a row. stored has the encoded values of absent cells, by position.
func (t *table) add(cells []change.Cell, stored map[int][]byte, version change.Offset, deleted bool) error {
	rows := t.rows
	t.rejects = t.rejects[:0]
	for at, cell := range cells {
		var fits bool
		c := &t.columns[at]
		if deleted && c.nullable {
			cell = change.Null
		}
		if cell.IsAbsent() && stored != nil {
			rows = append(rows, stored[at]...)
		} else if rows, fits = c.appendCell(rows, cell); !fits && !c.nullable {
			return fault.Table("the key column %s holds a value that ClickHouse's %s cannot: give it the type text", c.Name, c.base)
		} else if !fits {
			t.rejects = append(t.rejects, at)
		}
	}
	if rows = append(binary.LittleEndian.AppendUint64(rows, uint64(version)), 0); deleted {
		rows[len(rows)-1] = 1
	}
	rows = binary.AppendUvarint(rows, uint64(len(t.rejects)))
	for _, at := range t.rejects {
		rows, _ = writeString(rows, []byte(t.columns[at].Name))
		rows, _ = writeString(rows, change.AppendText(nil, t.columns[at].Type.Kind, cells[at].Value()))
	}
	if t.keyless() {
		rows = binary.LittleEndian.AppendUint64(rows, t.loaded)
	}
	t.rows = rows
	return nil
}

// alterations turn the table into next, unless only a load can.
func (t *table) alterations(next *table) (commands []string, possible bool) {
	for _, c := range t.columns {
		if next.source.Position(c.ID) < 0 {
			commands = append(commands, "DROP COLUMN "+quote(c.Name))
		}
	}
	for _, c := range next.columns {
		at := t.source.Position(c.ID)
		if at < 0 {
			fill := change.Null
			if len(c.Fill) > 0 {
				fill = c.Fill.Body()
			}
			command, fits := addColumn(&c, fill)
			if commands = append(commands, command); !fits {
				return nil, false
			}
			continue
		}
		was := &t.columns[at]
		if renamed := was.Name != c.Name; was.declared() != c.declared() || was.Type.Kind != c.Type.Kind || renamed && (!c.nullable || t.source.Named(c.Name) >= 0) {
			return nil, false
		} else if renamed {
			commands = append(commands, "RENAME COLUMN "+quote(was.Name)+" TO "+quote(c.Name))
		}
	}
	return commands, true
}

// addColumn has the older rows show fill through a default, since they do not store the column.
func addColumn(c *column, fill change.Cell) (command string, fits bool) {
	command = "ADD COLUMN " + quote(c.Name) + " " + c.declared()
	encoded, fits := c.appendCell(nil, fill)
	if !fill.HasValue() || !fits {
		return command, fill.IsNull()
	}
	value := encoded[1:]
	switch c.Type.Kind {
	case change.Float32, change.Float64:
		return fmt.Sprintf("%s DEFAULT reinterpretAs%s(unhex('%x'))", command, c.base, value), true
	case change.TimestampTZ:
		value = change.AppendText(nil, change.Timestamp, fill.Value())
	default:
		if _, size := binary.Uvarint(value); c.base == "String" {
			value = value[size:]
		} else {
			value = change.AppendText(nil, c.Type.Kind, fill.Value())
		}
	}
	return fmt.Sprintf("%s DEFAULT CAST(unhex('%x') AS %s)", command, value, c.base), true
}
