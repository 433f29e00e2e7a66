package mysql

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const (
	primaryIndex = "PRIMARY"
	// longKeyIndex stands in for a primary key that InnoDB's index cannot hold. It has the start of each column.
	longKeyIndex    = change.OwnPrefix + "_key"
	maxIndexColumns = 16

	showPause, showPatience = 20 * time.Millisecond, 30 * time.Second
)

// storedIndex is an index of a target table.
type storedIndex struct {
	name    string
	columns []string
	// usable says that the planner may be told to use it.
	usable bool
	// distinct is about how many different entries it has.
	distinct int
}

// parseIndexes takes the result of SHOW INDEX.
func (c *targetConn) parseIndexes(parts [][]string) (indexes []storedIndex) {
	// MySQL ends the row with Visible and Expression, and MariaDB with Ignored.
	const name, column, cardinality, visibility = 2, 4, 6, 13
	for _, part := range parts {
		if len(indexes) == 0 || indexes[len(indexes)-1].name != part[name] {
			indexes = append(indexes, storedIndex{name: part[name], usable: len(part) <= visibility || (part[visibility] == "NO") == c.mariaDB})
		}
		index := &indexes[len(indexes)-1]
		index.columns = append(index.columns, part[column])
		index.distinct, _ = strconv.Atoi(part[cardinality]) // It may be NULL.
	}
	return indexes
}

func (i storedIndex) isKey() bool { return i.name == primaryIndex || i.name == longKeyIndex }

var displayWidth = regexp.MustCompile(`^((?:small|medium|big)?int|year)\(\d+\)|^(tinyint)\((?:[2-9]|\d\d+)\)`)

func (s *targetSession) Describe(ctx context.Context, name dialect.Name) (*dialect.Table, error) {
	table, _, err := s.inspect(ctx, name)
	return table, err
}

// show plays steps that read the catalog. A session that holds any lock, and a badge is one, is refused
// a table under DDL and does not wait for it. A transaction must not wait here, since the DDL may be waiting for it.
func (s *targetSession) show(ctx context.Context, steps ...step) error {
	for began := time.Now(); ; time.Sleep(showPause) {
		err := s.conn.play(ctx, steps...)
		if ErrorNumber(err) != wire.ER_WARN_I_S_SKIPPED_TABLE || s.began || time.Since(began) > showPatience {
			return err
		}
	}
}

func (s *targetSession) inspect(ctx context.Context, name dialect.Name) (*dialect.Table, []storedIndex, error) {
	var rows, parts [][]string
	err := s.use(ctx, func() error {
		err := s.show(ctx, keep("SHOW FULL COLUMNS FROM "+name.SQL(s), &rows), keep("SHOW INDEX FROM "+name.SQL(s), &parts))
		if ErrorNumber(err) == wire.ER_NO_SUCH_TABLE {
			rows, err = nil, nil
		}
		return err
	})
	if len(rows) == 0 || err != nil {
		return nil, nil, err
	}
	table := &dialect.Table{Name: name}
	for _, row := range rows {
		sql, collation := displayWidth.ReplaceAllString(row[1], "$1$2"), strings.Replace(row[2], "utf8_", "utf8mb3_", 1)
		if charset, _, found := strings.Cut(collation, "_"); found {
			if sql += " CHARACTER SET " + charset; strings.HasSuffix(collation, "_bin") {
				sql += " COLLATE " + collation
			}
		}
		table.Columns = append(table.Columns, dialect.Column{Name: row[0], SQL: sql})
	}
	indexes := s.conn.parseIndexes(parts)
	if at := slices.IndexFunc(indexes, storedIndex.isKey); at >= 0 {
		for _, column := range indexes[at].columns {
			table.Key = append(table.Key, dialect.Position(table.Columns, column))
		}
	}
	return table, indexes, nil
}

// indexParts lists an index's columns, with long ones cut to fit, and says whether all of each is in it.
func indexParts(columns []dialect.Column) (parts string, whole bool) {
	whole, columns = len(columns) <= maxIndexColumns, columns[:min(len(columns), maxIndexColumns)]
	total, room, texts := 0, maxIndexBytes, 0
	for _, column := range columns {
		t := parseSQLType(column.SQL)
		if total += t.width(); t.unit() > 0 {
			texts++
		} else {
			room -= t.width()
		}
		whole = whole && !t.large() && total <= maxIndexBytes
	}
	return "(" + dialect.Join(columns, ", ", func(_ int, column dialect.Column) string {
		t := parseSQLType(column.SQL)
		if whole || t.unit() == 0 || !t.large() && t.width() <= room/texts {
			return Quote(column.Name)
		}
		length := room / texts / t.unit()
		if strings.HasPrefix(t.base, "tiny") {
			length = min(length, 255/t.unit())
		}
		return fmt.Sprintf("%s(%d)", Quote(column.Name), length)
	}) + ")", whole
}

func keyClause(columns []dialect.Column) string {
	parts, whole := indexParts(columns)
	if whole {
		return "PRIMARY KEY " + parts
	}
	return "KEY " + longKeyIndex + " " + parts
}

// targetDefinitions lists columns as DDL takes them. Unless told otherwise,
// some servers would set a timestamp to the time of each write.
func targetDefinitions(key []dialect.Column, columns ...dialect.Column) string {
	return dialect.Join(columns, ", ", func(_ int, column dialect.Column) string {
		switch definition := Quote(column.Name) + " " + column.SQL; {
		case parseSQLType(column.SQL).base != "timestamp":
			return definition
		case dialect.Position(key, column.Name) >= 0:
			return definition + " NOT NULL DEFAULT '2000-01-01'"
		default:
			return definition + " NULL"
		}
	})
}

// Create builds the key at once. InnoDB keeps rows in it, so adding it later would copy them all.
func (s *targetSession) Create(ctx context.Context, table *dialect.Table) error {
	definitions := targetDefinitions(table.Pick(table.Key), table.Columns...)
	if len(table.Key) > 0 {
		definitions += ", " + keyClause(table.Pick(table.Key))
	}
	return dialect.ExecAll(ctx, s, "CREATE TABLE IF NOT EXISTS "+table.Name.SQL(s)+" ("+definitions+") ENGINE = InnoDB ROW_FORMAT = DYNAMIC")
}

func (s *targetSession) Index(ctx context.Context, table *dialect.Table) error {
	stored, indexes, err := s.inspect(ctx, table.Name)
	if err != nil {
		return err
	}
	if stored == nil {
		return errTargetTableGone(table.Name)
	}
	var clauses []string
	if at := slices.IndexFunc(indexes, func(i storedIndex) bool { return i.name == rowsIndex }); at >= 0 && len(table.Key) > 0 {
		clauses, indexes = append(clauses, "DROP KEY "+rowsIndex), slices.Delete(indexes, at, at+1)
	}
	add := func(positions []int, clause string) {
		var names []string
		for _, column := range table.Pick(positions[:min(len(positions), maxIndexColumns)]) {
			names = append(names, column.Name)
		}
		if clause != "" && slices.ContainsFunc(indexes, func(i storedIndex) bool { return slices.Equal(i.columns[:min(len(names), len(i.columns))], names) }) {
			return
		}
		indexes = append(indexes, storedIndex{columns: names})
		if clause == "" {
			clause = keyClause(table.Pick(positions))
		}
		clauses = append(clauses, "ADD "+clause)
	}
	if len(stored.Key) == 0 && len(table.Key) > 0 {
		add(table.Key, "")
	}
	for _, index := range table.Indexes {
		parts, _ := indexParts(table.Pick(index))
		add(index, "KEY "+dialect.OwnName("index", rand.Text())+" "+parts)
	}
	return s.alterTable(ctx, table.Name, clauses)
}

func errTargetTableGone(name dialect.Name) error {
	return fault.Table("the table %s is missing at the target: reload it", name)
}

func (s *targetSession) alterTable(ctx context.Context, table dialect.Name, clauses []string) error {
	if len(clauses) == 0 {
		return nil
	}
	return dialect.ExecAll(ctx, s, "ALTER TABLE "+table.SQL(s)+" "+strings.Join(clauses, ", "))
}

// Rename does nothing if it has already been done.
func (s *targetSession) Rename(ctx context.Context, from dialect.Name, to string) error {
	table, err := s.Describe(ctx, from)
	if err != nil {
		return err
	}
	if table == nil {
		if renamed, err := s.Describe(ctx, dialect.Name{Table: to}); renamed != nil || err != nil {
			return err
		}
		return errTargetTableGone(from)
	}
	return dialect.ExecAll(ctx, s, "RENAME TABLE "+from.SQL(s)+" TO "+Quote(to))
}

// CloneEmpty implements [dialect.Swapper].
func (s *targetSession) CloneEmpty(ctx context.Context, from, to dialect.Name) error {
	return dialect.ExecAll(ctx, s, "DROP TABLE IF EXISTS "+to.SQL(s), "CREATE TABLE "+to.SQL(s)+" LIKE "+from.SQL(s))
}

// Swap implements [dialect.Swapper].
func (s *targetSession) Swap(ctx context.Context, a, b dialect.Name) error {
	return dialect.ExecAll(ctx, s, fmt.Sprintf("RENAME TABLE %[1]s TO %[3]s, %[2]s TO %[1]s, %[3]s TO %[2]s", a.SQL(s), b.SQL(s), dialect.OwnName("swap", a.Table)))
}
