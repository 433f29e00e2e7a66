package mysql

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/testdb"
)

func TestPartsHoldEachRowOnce(t *testing.T) {
	const rows = 1 << 16
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		setup := "create table n (id bigint unsigned primary key); insert into n values (0);"
		for size := 1; size < rows; size *= 2 {
			setup += fmt.Sprintf("insert into n select id + %d from n;", size)
		}
		r := newRig(t, flavor.Shared(t).Database(t), setup+`update n set id = ~0 where id = 0;
			create table s (k varchar(9) character set latin1 collate latin1_german2_ci, id bigint unsigned, primary key (k, id));
			insert into s select concat(elt(id % 3 + 1, 'ä', 'AE', 'z'), id % 50), id from n; analyze table n, s`)
		snapshot, _, err := r.capture.Source.Export(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer snapshot.Close()
		for _, name := range []string{"n", "s"} {
			read, parts := r.read(snapshot, name)
			distinct := map[string]bool{}
			for _, row := range read {
				distinct[string(row)] = true
			}
			if parts < 2 || len(read) != rows || len(distinct) != rows {
				t.Errorf("%s: %d parts hold %d rows, %d of them distinct", name, parts, len(read), len(distinct))
			}
		}
	})
}

func TestSnapshotNoticesDDLAndDoesNotBlockIt(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		for _, ddl := range []string{"truncate t", "alter table t add w int", "drop table t"} {
			r := newRig(t, flavor.Shared(t).Database(t), plain)
			snapshot := must(r.capture.Source.Snapshot(t.Context()))
			parts := must(snapshot.Split(t.Context(), r.table("t")))
			r.run("set lock_wait_timeout = 5;" + ddl)
			if err := parts[0].Read(t.Context(), func(change.Rows) error { return nil }); !errors.Is(err, capture.ErrTableChanged) {
				t.Errorf("after %q, reading gave %v", ddl, err)
			}
			snapshot.Close()
		}
	})
}

// Each column is added in place, and the server shows whether its Fill is right.
func TestAddedColumnsHoldTheirFill(t *testing.T) {
	columns := []string{
		"int", "int not null", "int default -5", "int default '7'", "integer(4) unsigned default 3 comment 'a, b'", "bool default true",
		"decimal(6,3) default 1.5", "decimal not null", "float default 0.1", "double precision default 1e-3", "real not null",
		"bit(4) default b'101'", "bit not null", "year default 2020", "date default '2020-02-29'", "date not null",
		"datetime(2) default '2020-01-01 01:02:03.4'", "datetime(3) not null", "time default '-01:00:00'", "timestamp null",
		"char(4) default 'a '", "varchar(9) default 'it''s \\\\ é'", "varchar(3) not null", `varchar(5) default "a" 'b'`, "text not null",
		"binary(3) default 'a'", "varbinary(3) default x'00ff'", "blob", "enum('a', 'b') not null", "enum('a', 'b') default 'b'",
		"set('a', 'b') not null", "json", "point", "varchar(3) binary", "national char(2) default 'x'", "long varchar",
	}
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		r := newRig(t, flavor.Shared(t).Database(t), "create table t (id int primary key) character set utf8mb4; insert into t values (1)")
		var script strings.Builder
		for i, column := range columns {
			fmt.Fprintf(&script, "alter table t add c%d %s;", i, column)
		}
		r.run("set sql_mode = '';" + script.String())
		if lines := r.records(); len(lines) != len(columns) {
			t.Errorf("%d records for %d columns:\n%s", len(lines), len(columns), strings.Join(lines, "\n"))
		}
		snapshot := must(r.capture.Source.Snapshot(t.Context()))
		defer snapshot.Close()
		rows, _ := r.read(snapshot, "t")
		for i, cell := range rows[0].Cells(nil)[1:] {
			fill := change.Null
			if row := r.table("t").Columns[i+1].Fill; row != nil {
				fill = row.Cells(nil)[0]
			}
			if !bytes.Equal(cell, fill) {
				t.Errorf("%s: the row has %q, and Fill is %q", columns[i], cell, fill)
			}
		}
	})
}

func TestLookupFindsEachKindOfKey(t *testing.T) {
	keys := []string{
		"bigint unsigned|18446744073709551615", "float|0.1", "bit(64)|9223372036854775809", "year|0", "date|'2019-02-31'", "date|'2020-01-02'",
		"datetime(3)|'0000-00-00'", "timestamp(2)|'2020-01-02 03:04:05.6'", "time(1)|'-100:00:00.5'", "binary(3)|x'AB'",
		"varchar(5) character set latin1|'é'", "varchar(5) character set utf16|'ж'", "char(5) character set latin1|'a''b'", "enum('2', '1')|'1'",
	}
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		var columns, names, values []string
		for i, key := range keys {
			declared, value, _ := strings.Cut(key, "|")
			name := fmt.Sprint("c", i)
			columns, names, values = append(columns, name+" "+declared), append(names, name), append(values, value)
		}
		r := newRig(t, flavor.Shared(t).Database(t), fmt.Sprintf("set sql_mode = 'ALLOW_INVALID_DATES'; create table t (%s, primary key (%s)); "+
			"insert into t values (%s)", strings.Join(columns, ","), strings.Join(names, ","), strings.Join(values, ",")))
		snapshot := must(r.capture.Source.Snapshot(t.Context()))
		defer snapshot.Close()
		rows, _ := r.read(snapshot, "t")
		otherCase := bytes.Replace(rows[0], []byte("a'b"), []byte("A'b"), 1)
		table := *r.table("t")
		expect := func(identities, want []byte) {
			var found []byte
			err := snapshot.(capture.Resumer).Lookup(t.Context(), &table, identities, func(rows change.Rows) error {
				found = append(found, rows...)
				return nil
			})
			if err != nil || !bytes.Equal(found, want) {
				t.Errorf("by columns %v found %q and %v, want %q", table.Identity, found, err, want)
			}
		}
		expect(rows[0], rows[0])
		expect(otherCase, nil)
		for i := range keys {
			table.Identity = []int{i}
			// A list of one would be turned into an equality.
			expect(bytes.Repeat(change.AppendPicked(nil, rows[0].Cells(nil), table.Identity), 2), rows[0])
		}
	})
}
