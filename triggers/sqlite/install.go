package sqlite

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	direct "zombiezen.com/go/sqlite"

	"tailrace/internal/dialect/sqlite"
)

const (
	// bookkeepingColumns counts those of the change table that hold no value.
	bookkeepingColumns = 4
	// maxWidth keeps the change table within SQLite's default limit on columns.
	maxWidth = 2000 - bookkeepingColumns
	maxTag   = 1<<31 - 1
)

// installed is what the file holds of this pipeline.
type installed struct {
	// width is the number of values in the change table, and 0 if that is missing.
	width    int
	triggers []installedTrigger
}

type installedTrigger struct {
	trigger
	tag int64
	// sealed says that it has been in place since Tailrace last looked.
	sealed bool
}

func (n names) readInstalled(conn *sqlite.Conn) (own installed, err error) {
	columns, err := conn.Int("SELECT count(*) FROM pragma_table_info(?)", n.changes())
	if err != nil {
		return own, err
	}
	own.width = max(int(columns)-bookkeepingColumns, 0)
	const query = `SELECT name, tbl_name, sql, rowid < (SELECT rowid FROM sqlite_master WHERE name = ?1)
		FROM sqlite_master WHERE type = 'trigger' AND name GLOB ?2 || '*' AND name <> ?1`
	err = conn.Each(query, func(row *direct.Stmt) error {
		trigger := installedTrigger{trigger: trigger{row.ColumnText(0), row.ColumnText(1), row.ColumnText(2)}, sealed: row.ColumnBool(3)}
		digits, _, _ := strings.Cut(strings.TrimPrefix(trigger.name, n.prefix), "_")
		trigger.tag, _ = strconv.ParseInt(digits, 10, 64) // A name without a tag is not among those wanted.
		own.triggers = append(own.triggers, trigger)
		return nil
	}, n.seal(), n.prefix)
	return own, err
}

// survey is the wanted tables, and the statements that would give them their triggers.
type survey struct {
	tables  []tracked
	virtual []string
	// room creates or widens the change table.
	room []string
	triggerChanges
	// bare says that the file holds nothing of this pipeline.
	bare bool
}

// survey takes the change rows after the given id for unread.
func (e *engine) survey(conn *sqlite.Conn, read int64) (*survey, error) {
	described, virtual, err := conn.Tables(e.options.Wants)
	if err != nil {
		return nil, err
	}
	own, err := e.readInstalled(conn)
	if err != nil {
		return nil, err
	}
	s := &survey{virtual: virtual, bare: own.width == 0 && len(own.triggers) == 0}
	sealedOn := map[string][]installedTrigger{}
	for _, trigger := range own.triggers {
		if name := strings.ToLower(trigger.table); trigger.sealed {
			sealedOn[name] = append(sealedOn[name], trigger)
		}
	}
	missing, width := map[string]trigger{}, 1
	for _, description := range described {
		table := tracked{SourceTable: description, imaged: true}
		table.imaged = len(table.Key) == 0 || e.options.WantsWholeRows("", table.Name) && table.width() <= maxWidth
		if len(table.Key) == 0 && (table.Rowid == "" || table.width() > maxWidth) {
			table.Unstreamed = "its rows cannot be told apart, so it is reloaded now and again: give it a primary key"
		} else if table.tag, err = e.chooseTag(conn, table, sealedOn[strings.ToLower(table.Name)], read); err != nil {
			return nil, err
		} else {
			width = max(width, table.width())
		}
		for name, statement := range e.wanted(table) {
			missing[name] = trigger{name, table.Name, statement}
		}
		s.tables = append(s.tables, table)
	}
	s.room = e.makeRoom(own.width, width)
	for _, trigger := range own.triggers {
		if missing[trigger.name].statement == trigger.statement {
			delete(missing, trigger.name)
		} else {
			s.drops = append(s.drops, trigger.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		s.creations = append(s.creations, missing[name])
	}
	return s, nil
}

func (s *survey) complete() bool { return len(s.room)+len(s.drops)+len(s.creations) == 0 }

// reseal ends each transaction that makes triggers.
func (n names) reseal() []string {
	return []string{"DROP TRIGGER IF EXISTS " + n.seal(), fmt.Sprintf("CREATE TRIGGER %s BEFORE UPDATE ON %s BEGIN SELECT 1; END", n.seal(), n.changes())}
}

// chooseTag keeps a table's tag if its triggers cannot have missed a write.
func (n names) chooseTag(conn *sqlite.Conn, table tracked, sealed []installedTrigger, read int64) (int64, error) {
	fresh := 1 + rand.Int64N(maxTag)
	present := map[string]string{}
	for _, trigger := range sealed {
		present[trigger.name], table.tag = trigger.statement, trigger.tag
	}
	present, wanted := n.essentials(table, present), n.essentials(table, n.wanted(table))
	if maps.Equal(present, wanted) {
		return table.tag, nil
	}
	if !maps.EqualFunc(present, wanted, func(_, _ string) bool { return true }) {
		return fresh, nil
	}
	// The triggers do not know of a new index or column. That did no harm unless they fired.
	if fired, err := n.hasUnread(conn, table.tag, read); fired || err != nil {
		return fresh, err
	}
	return table.tag, nil
}

func (n names) hasUnread(conn *sqlite.Conn, tag, read int64) (bool, error) {
	found, err := conn.Int("SELECT 1 FROM "+n.changes()+" WHERE id > ? AND tag = ? LIMIT 1", read, tag)
	return found != 0, err
}

// makeRoom returns the statements that create or widen the change table.
func (n names) makeRoom(width, needed int) (statements []string) {
	if width == 0 {
		return []string{
			fmt.Sprintf("CREATE TABLE %s (id INTEGER PRIMARY KEY, witness, tag, event, %s)", n.changes(), valueColumns(needed)),
			n.firstWitness(),
		}
	}
	// ADD COLUMN, unlike a new table, keeps the unread rows.
	for ; width < needed; width++ {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s ADD COLUMN v%d", n.changes(), width))
	}
	return statements
}

// firstWitness gives an empty change table a row that a mark can name.
func (n names) firstWitness() string {
	return fmt.Sprintf("INSERT INTO %[1]s (witness) SELECT random() WHERE NOT EXISTS (SELECT 1 FROM %[1]s)", n.changes())
}
