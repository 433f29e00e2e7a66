package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

func eachOfFamily(t *testing.T, family string, test func(*fixture)) {
	for _, e := range engines() {
		if e.family == family {
			t.Run(e.name, func(t *testing.T) { test(newFixture(t, e)) })
		}
	}
}

func TestMySQLGetsItsOwnTypesBack(t *testing.T) {
	point := `\x000000000101000000000000000000f03f0000000000000040`
	types := []struct {
		declared string
		kind     change.Kind
		values   string
	}{
		{"tinyint(1)", change.Int16, "-128|2"},
		{"bigint unsigned", change.Decimal, "18446744073709551615|0"},
		{"bit(12)", change.Int16, "49|2561"},
		{"bit(64)", change.Decimal, "9223372036854776066|1"},
		{"year", change.Int16, "0|2155"},
		{"time(2)", change.Interval, "-838:59:59|-00:00:00.01"},
		{"date", change.Date, "0000-00-00|2001-02-30"},
		{"datetime(3)", change.Timestamp, "2001-00-00 10:00:00.500|9999-12-31 23:59:59.999"},
		{"timestamp", change.TimestampTZ, "NULL|2024-10-27 00:30:00+00"},
		{"varchar(5) CHARACTER SET latin1", change.Text, "é€ |NULL"},
		{"char(2) CHARACTER SET utf16", change.Text, "😀|a"},
		{"enum('a','A','1','it''s') CHARACTER SET utf8mb4", change.Text, "|1"},
		{"set('p','q') CHARACTER SET latin1", change.Text, "|p,q"},
		{"binary(2)", change.Bytes, `\x5c00|\xe209`},
		{"point", change.Bytes, point + "|NULL"},
		{"json", change.JSON, `{"price": 1.10}|null`},
	}
	eachOfFamily(t, "mysql", func(f *fixture) {
		table := f.define("own", "id int32 key")
		lines := []string{"1", "2"}
		for _, own := range types {
			column := f.column(strings.Repeat("c", len(table.Columns)), change.Type{Kind: own.kind, Engine: mysql.Engine, Declared: own.declared}, false)
			if own.kind != change.JSON && !strings.HasPrefix(strings.Replace(column.SQL, "'',", "", 1), own.declared) {
				f.Errorf("%s became %s", own.declared, column.SQL)
			}
			table.Columns = append(table.Columns, column)
			for i, value := range strings.Split(own.values, "|") {
				lines[i] += "|" + value
			}
		}
		table.Key = nil
		rows := f.parse(table.Columns, lines...)
		f.load(table, rows)
		f.must(f.session.Append(f.ctx, table, slices.Repeat(rows, 2600).Reader()))
		f.expect(table, slices.Repeat(rows, 2601))
		var doomed change.Rows
		for row := range rows.All() {
			doomed = appendRow(doomed, append(row.Cells(nil), number(100))...)
		}
		// The table is scanned, and is then large enough to get the index that the second round uses.
		for range 2 {
			_, err := f.session.RemoveCopies(f.ctx, table, doomed)
			f.must(err)
		}
		f.expect(table, slices.Repeat(rows, 2401))
	})
}

func TestMySQLCutsNothing(t *testing.T) { eachOfFamily(t, "mysql", (*fixture).expectNothingCut) }

func (f *fixture) expectNothingCut() {
	f.exec("CREATE TABLE narrow (price decimal(5,1), name varchar(6))")
	table := f.define("narrow", "price decimal", "name text")
	for _, line := range []string{"1.25|a", "1|secret word", "1|secret  ", "123456|a"} {
		for _, count := range []int{1, 2000} {
			err := f.session.Append(f.ctx, table, slices.Repeat(f.parse(table.Columns, line), count).Reader())
			if !fault.IsTable(err) || strings.Contains(err.Error(), "secret") {
				f.Errorf("%d rows of %s gave %v", count, line, err)
			}
		}
	}
	f.expect(table, nil)
}

func TestMySQLServersDefaultsAlterNoValue(t *testing.T) {
	t.Parallel()
	for _, flavor := range testdb.MySQLFlavors() {
		t.Run(string(flavor), func(t *testing.T) {
			db := flavor.Private(t, "init-connect=SET NAMES gbk", "max-error-count=0", "sql-mode=ANSI", "max-allowed-packet=65536", "local-infile=1").Database(t)
			// An administrator would be spared init_connect.
			db.Run(t, "CREATE USER writer IDENTIFIED BY 'word'; GRANT ALL ON "+db.Name+".* TO writer")
			url := db.As("writer", "word").URL()
			if flavor == testdb.MySQL84 {
				_, err := mysql.NewTarget(func() (string, error) { return url, nil }, nil).Acquire(t.Context())
				if !fault.IsSetting(err) || !strings.Contains(err.Error(), "max_error_count") {
					t.Errorf("a user who can see no warnings got %v", err)
				}
				db.Run(t, "GRANT SESSION_VARIABLES_ADMIN ON *.* TO writer")
			}
			f := newFixture(t, engine{family: "mysql", open: mysql.NewTarget, url: func(testing.TB) string { return url }})
			f.expectNothingCut()
			table := f.define("€", "€ text")
			rows := f.parse(table.Columns, "é", `€\';--`)
			f.load(table, rows)
			f.expect(table, rows)
			if got := f.query("SELECT hex(max(`€`)) FROM `€` WHERE char_length(`€`) = 1"); got != "[[C3A9]]" {
				f.Errorf("é is stored as %s", got)
			}
		})
	}
}

func TestMySQLKeyOutgrowsItsIndex(t *testing.T) {
	eachOfFamily(t, "mysql", func(f *fixture) {
		short := f.column("k", change.Type{Kind: change.Text, Length: 10}, true)
		table := &dialect.Table{Name: dialect.Name{Table: "pages"}, Columns: []dialect.Column{short}, Key: []int{0}}
		f.load(table, f.parse(table.Columns, "a"))
		to := f.define("pages", "k text key")
		f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: to, Retype: to.Columns}))
		long := strings.Repeat("x", 5000)
		f.must(f.session.Append(f.ctx, to, f.parse(to.Columns, long+"a", long+"b").Reader()))
		f.expect(to, f.parse(to.Columns, "a", long+"a", long+"b"))
		f.expectKey(to)
	})
}

func TestMySQLSwapsInAClone(t *testing.T) {
	eachOfFamily(t, "mysql", func(f *fixture) {
		table, clone := f.define("orders", "id int32 key", "n int32"), f.define("clone", "id int32", "n int32 key")
		old, fresh := f.parse(table.Columns, "1|1"), f.parse(table.Columns, "NULL|2")
		f.load(table, old)
		swapper := f.session.(dialect.Swapper)
		f.must(swapper.CloneEmpty(f.ctx, table.Name, clone.Name))
		f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: clone, Emptied: true, Rekey: true}))
		f.must(f.session.Append(f.ctx, clone, fresh.Reader()))
		f.must(swapper.Swap(f.ctx, table.Name, clone.Name))
		f.expect(table, fresh)
		f.expect(clone, old)
	})
}

func TestMySQLLetsNoUsersObjectChangeRows(t *testing.T) {
	eachOfFamily(t, "mysql", func(f *fixture) {
		table, notes := f.define("orders", "id int32 key"), f.define("notes", "id int32")
		rows := f.parse(table.Columns, "1")
		f.load(table, rows)
		f.load(notes, rows)
		f.exec("ALTER TABLE notes ADD FOREIGN KEY (id) REFERENCES orders (id) ON DELETE CASCADE")
		f.exec("DELETE FROM orders")
		f.expect(notes, rows)

		inspector := f.session.(dialect.Inspector)
		f.must(inspector.Interference(f.ctx, table.Name))
		f.exec("CREATE TRIGGER bend BEFORE INSERT ON orders FOR EACH ROW SET NEW.id = 0")
		if err := inspector.Interference(f.ctx, table.Name); !fault.IsTable(err) {
			f.Errorf("a trigger gave %v", err)
		}
		f.exec("CREATE TABLE loose (id int) ENGINE = MyISAM")
		if err := inspector.Interference(f.ctx, dialect.Name{Table: "loose"}); !fault.IsTable(err) {
			f.Errorf("MyISAM gave %v", err)
		}
	})
}

func TestMySQLNeedsOnlyTheDocumentedRights(t *testing.T) {
	for _, flavor := range testdb.MySQLFlavors() {
		t.Run(string(flavor), func(t *testing.T) {
			f := newFixture(t, engine{family: "mysql", open: mysql.NewTarget, url: func(t testing.TB) string {
				db := flavor.Database(t)
				db.Run(t, fmt.Sprintf(`CREATE USER %[1]s IDENTIFIED BY 'word';
					GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX, CREATE TEMPORARY TABLES ON %[1]s.* TO %[1]s`, db.Name))
				return db.As(db.Name, "word").URL()
			}})
			table := f.define("shadow", "n int64 indexed")
			f.load(table, slices.Repeat(appendRow(nil, number(1)), 2000))
			_, err := f.session.RemoveCopies(f.ctx, table, appendRow(nil, number(1), number(1999)))
			f.must(err)
			f.must(f.session.Rename(f.ctx, table.Name, "orders"))
			f.expect(f.define("orders", "n int64"), appendRow(nil, number(1)))
		})
	}
}

func TestMySQLNeverSetsATimestampItself(t *testing.T) {
	stamp := change.Type{Kind: change.TimestampTZ, Engine: mysql.Engine, Declared: "timestamp(3)"}
	eachOfFamily(t, "mysql", func(f *fixture) {
		table := f.define("stamps", "n int32")
		table.Columns = append(table.Columns, f.column("k", stamp, true), f.column("v", stamp, false))
		f.load(table, f.parse(table.Columns, "1|2020-01-01 00:00:00+00|NULL"))
		keyed := *table
		keyed.Key = []int{1}
		for _, makeKey := range []func(){
			func() { f.must(f.session.Index(f.ctx, &keyed)) },
			func() { f.must(f.session.Alter(f.ctx, &dialect.Alteration{To: &keyed, Rekey: true})) },
			func() {
				f.exec("DROP TABLE stamps")
				f.load(&keyed, f.parse(table.Columns, "1|2020-01-01 00:00:00+00|NULL"))
			},
		} {
			makeKey()
			f.exec("UPDATE stamps SET n = n + 1")
			rows := f.parse(table.Columns, "0|2020-01-01 00:00:00+00|NULL")
			f.staged(table.Columns, rows, 1, func(relation string) string {
				return f.UpdateJoined("stamps", relation, "t.k = s.k", []dialect.Assignment{{Column: "n", Value: "s.n"}, {Column: "v", Value: "s.v"}})
			})
			f.expect(table, rows)
		}
	})
}

func TestMySQLJoinsByIndexWhileItsStatisticsAreOld(t *testing.T) {
	eachOfFamily(t, "mysql", func(f *fixture) {
		const count = 300
		f.exec("CREATE TABLE pairs (a int, b int, n int, PRIMARY KEY (a, b)) STATS_AUTO_RECALC = 0")
		table := f.define("pairs", "a int32 key", "b int32 key", "n int32")
		var rows change.Rows
		for b := range count {
			rows = append(rows, f.parse(table.Columns, "1|"+strconv.Itoa(b)+"|0")...)
		}
		f.must(f.session.Append(f.ctx, table, rows.Reader()))
		f.exec("FLUSH TABLES pairs")
		f.exec("FLUSH STATUS")
		f.staged(table.Columns, rows, count, func(relation string) string {
			return f.UpdateJoined("`pairs`", relation, "t.a = s.a AND t.b = s.b", []dialect.Assignment{{Column: "n", Value: "1"}})
		})
		if scanned := f.mysqlRowsRead(); scanned > 10*count {
			f.Errorf("updating %d rows scanned %d", count, scanned)
		}
	})
}

// mysqlRowsRead counts those that the session has stepped through since FLUSH STATUS.
func (f *fixture) mysqlRowsRead() (read int) {
	f.Helper()
	status, err := f.session.Query(f.ctx, "SHOW SESSION STATUS WHERE Variable_name IN ('Handler_read_rnd_next', 'Handler_read_next')")
	f.must(err)
	for _, counter := range status {
		n, _ := strconv.Atoi(counter[1])
		read += n
	}
	return read
}

func TestMySQLSendsQueuedStatementsTogetherAndTellsWhichFailed(t *testing.T) {
	eachOfFamily(t, "mysql", func(f *fixture) {
		table := f.define("counts", "n int32 key", "v int32")
		f.load(table, nil)
		rows := f.parse(table.Columns, numbered(5, "%d|0")...)
		insert := func(relation string) string { return "INSERT INTO counts SELECT * FROM " + relation }
		update := func(name, value string) func(string) string {
			return func(relation string) string {
				return f.UpdateJoined(name, relation, "t.n = s.n", []dialect.Assignment{{Column: "v", Value: value}})
			}
		}
		errSecond := errors.New("the second")
		// The second fails when it runs, when its indexes are asked for, and by its count.
		for _, second := range []func(string) string{insert, update("`absent`", "1"), update("`counts`", "1")} {
			f.must(f.session.Begin(f.ctx))
			for i, statement := range []func(string) string{insert, second, update("`counts`", "2")} {
				f.must(f.session.(dialect.Queuer).QueueStaged(f.ctx, table.Columns, rows, statement, func(matched int64, err error) error {
					if i == 1 {
						return errors.Join(errSecond, err)
					} else if i != 0 || matched != 5 {
						f.Errorf("statement %d matched %d rows: %v", i, matched, err)
					}
					return err
				}))
			}
			if err := f.session.Commit(f.ctx); !errors.Is(err, errSecond) {
				f.Fatalf("the commit gave %v", err)
			}
			f.reopen()
		}
		f.staged(table.Columns, rows, 5, insert)
		f.expect(table, rows)
	})
}
