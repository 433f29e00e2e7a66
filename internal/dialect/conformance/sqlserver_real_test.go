//go:build sqlserver

package conformance

import (
	"testing"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

func init() {
	taggedEngines = append(taggedEngines, engine{"sqlserver", "sqlserver", sqlserver.NewTarget, func(t testing.TB) string {
		database := testdb.SQLServer(t)
		// A snapshot begins by reading this table, which the applier makes.
		database.Run(t, "CREATE SCHEMA _tailrace\nGO\nCREATE TABLE _tailrace._tailrace_subscribers (id int); INSERT _tailrace._tailrace_subscribers VALUES (1)")
		return database.URL()
	}})
}

func TestSQLServerWritesAUsersTableExactlyOrNotAtAll(t *testing.T) {
	eachOfFamily(t, "sqlserver", func(f *fixture) {
		f.exec("CREATE TABLE theirs (id int IDENTITY PRIMARY KEY, name varchar(9) COLLATE Greek_CI_AS DEFAULT 'x', paid smallmoney)")
		f.exec("CREATE TABLE audit (id int)")
		f.exec("CREATE TRIGGER audited ON theirs AFTER DELETE AS INSERT audit SELECT id FROM deleted")
		table := f.describe(dialect.Name{Table: "theirs"})
		for i, kind := range []change.Kind{change.Int32, change.Text, change.Decimal} {
			table.Columns[i].Type.Kind = kind
		}
		rows := f.parse(table.Columns, "7|αβγ|-1.5000", "9|NULL|NULL")
		f.must(f.session.Append(f.ctx, table, rows.Reader()))
		for _, misfit := range []string{"1|é|0", "1|a|999999"} {
			if err := f.session.Append(f.ctx, table, f.parse(table.Columns, misfit).Reader()); !fault.IsTable(err) {
				f.Errorf("%s gave %v", misfit, err)
			}
		}
		f.expect(table, rows)
		if matched := f.exec("DELETE FROM theirs"); matched != 2 {
			f.Errorf("DELETE counted %d rows", matched)
		}
	})
}

func TestSQLServerComparesAUsersVarcharByItsOwnRules(t *testing.T) {
	eachOfFamily(t, "sqlserver", func(f *fixture) {
		f.exec("CREATE TABLE street (name varchar(9) COLLATE SQL_Latin1_General_CP1_CI_AS PRIMARY KEY); INSERT street VALUES ('Strasse')")
		columns := f.describe(dialect.Name{Table: "street"}).Columns
		columns[0].Type.Kind = change.Text
		f.staged(columns, f.parse(columns, "Straße"), 0, func(relation string) string { return f.DeleteJoined("street", relation, "t.name = s.name") })
	})
}
