package mysql

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tailrace/change"
	"tailrace/internal/testdb"
)

// Each sample is a type and values of it, with bars between them.
var (
	commonSamples = []string{
		"tinyint|-128|127", "tinyint unsigned|255", "smallint|-32768", "smallint unsigned|65535", "mediumint|-8388608|8388607",
		"mediumint unsigned|16777215", "int|-2147483648", "int(8) zerofill|4294967295|7", "bigint|-9223372036854775808",
		"bigint unsigned|18446744073709551615|0|10000", "bool|true|5", "year|0|1901|2155",
		"bit|0|1", "bit(15)|32767", "bit(16)|65535", "bit(63)|9223372036854775807", "bit(64)|18446744073709551615|1",
		"float|1234567|0.1|-3.402823e38|1e-45|-0e0|-1e-60", "float(7,3)|1.001", "double(9,2)|0.07",
		"double|-1.2345678901234567e-300|1.7976931348623157e308|5e-324|-0e0|0.1e0+0.2e0|-1.2345678901234567e-13",
		"decimal(65,30)|-12345678901234567890123456789012345.000000000000000000000000000001|0|0.5", "decimal(9,9)|-0.000000001",
		"decimal(18,0)|-999999999999999999|1000000000", "decimal(10,2) zerofill|1.5", "numeric|12", "decimal(3,1)|-0.01",
		"date|'0000-00-00'|'2019-02-31'|'0001-01-01'|'9999-12-31'|'0000-01-01'|'2020-00-05'",
		"datetime|'0000-00-00'|'1000-01-01 00:00:01'", "datetime(1)|'2019-04-00 08:00:00.5'", "datetime(4)|'1969-12-31 23:59:59.9999'",
		"datetime(6)|'9999-12-31 23:59:59.999999'", "timestamp null|0|'1970-01-01 00:00:01'|'2038-01-19 03:14:07'",
		"timestamp(3) null|0|'2024-10-27 01:30:00.123'", "time|'-838:59:59'|'838:59:59'|0", "time(2)|'-00:00:00.01'|'-00:00:01.10'",
		"time(3)|'-12:00:00.001'", "time(6)|'-03:04:05.000006'|'100:00:00.999999'",
		"char(3)|'a  '|''|' 😀'", "char(255)|repeat('é', 255)", "char(3) charset utf32|'a '", "char(0)|''", "varchar(63)|'a '", "varchar(64)|'b'",
		"nchar(2)|'é'", "tinytext|'x'", "text(70000)|'y'", "longtext|repeat('z', 300000)", "varchar(3) charset binary|x'0100'",
		"binary(4)|x'AB'|x''|x'20202020'", "varbinary(300)|x'00'", "blob|x'00FF'", "mediumblob|''",
		"enum('a', 'it''s', 'b\\\\c', 'é', '')|1|2|3|4|5|'nope'", "enum('é', 'z') charset latin1|'é'", "set('p', 'q', 'r')|''|'r,p'|7",
		"set('', 'a')|3", "point|point(1, 2)", "geometry|ST_GeomFromText('LINESTRING(0 0, 1 1)')",
		"varchar(9) charset latin1|_latin1 x'80E981'", "varchar(9) charset swe7|_swe7 x'5B41'", "varchar(9) charset koi8r|'жук'",
		"varchar(9) charset ascii|'a'", "varchar(9) charset ucs2|'aж'", "varchar(9) charset utf16|'😀a'", "varchar(9) charset utf16le|'😀a'",
		"varchar(9) charset gbk|'中a文'", "varchar(9) charset big5|'中a'", "varchar(9) charset euckr|'한a'",
		"varchar(9) charset sjis|_sjis x'815FB15C955C'", "varchar(9) charset cp932|_cp932 x'8740B1'", "text charset ujis|_ujis x'8FB0A18EB1A4A241'",
		`json|'null'|'{"bb": [1, -70000, 4294967296, 18446744073709551615, true, false, null], "a": {}, "": []}'|'"\\u0001\\u007f\\"\\\\/\\n\\té"'|` +
			`'[3.0, 1e15, 1e14, 1.5e15, 1234567890123456.7, 1e-15, 1e-16, 1.2345678901234567e-15, -1.5e300, 0.00001, -0.0, 1e-7, 1.2345678901234567e18]'|` +
			`json_array(1.50, -0.001, 10.0, date'2020-01-02', time'-100:00:01.5', timestamp'2020-01-02 03:04:05')|json_array(repeat('x', 70000), 70000, 1)`,
	}
	mariaDBSamples = []string{
		"uuid|'123e4567-e89b-12d3-a456-426655440000'|'00000000-0000-0000-0000-000000000000'|'f47ac10b-58cc-4372-a567-0e02b2c3d400'",
		"inet4|'10.0.0.0'", "inet6|'::'|'::1'|'1::'|'::ffff:1.2.3.4'|'::1.2.3.4'|'1:0:2:3:4:5:6:7'|'1:0:0:2:0:0:0:3'|'1:2:3:4:5:6:7:8'",
		"text compressed|repeat('a', 500)|'b'|''", "varchar(255) charset latin1 compressed|repeat('é', 200)", "blob unique|'a'",
	}
	mySQLSamples = []string{
		"varchar(9) charset gb18030|'a中😀'", "json|json_array(x'00FF', cast(repeat('a', 57) as binary), cast(repeat('a', 130) as binary))",
	}
)

// Tables that were there from the start are defined by what the server prints, later ones by their DDL.
func TestLoadAndBinlogGiveTheSameCells(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		samples := slices.Concat(mySQLSamples, commonSamples)
		if flavor == testdb.MariaDB {
			samples = slices.Concat(mariaDBSamples, commonSamples)
		}
		var columns []string
		rows := make([][]string, 9)
		for i, sample := range samples {
			parts := strings.Split(sample, "|")
			columns = append(columns, fmt.Sprintf("c%d %s", i, parts[0]))
			for n := range rows {
				rows[n] = append(rows[n], append(parts, "NULL")[min(n+1, len(parts))])
			}
		}
		definition := " (" + strings.Join(columns, ", ") + ") charset utf8mb4;"
		r := newRig(t, flavor.Shared(t).Database(t), "create table printed"+definition)
		script := "set sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'; create table parsed" + definition
		for _, row := range rows {
			script += "insert into printed values (" + strings.Join(row, ", ") + ");"
		}
		r.run(script + "insert into parsed select * from printed;")
		streamed := map[string][]change.Row{}
		r.each(func(record *change.Record, table *change.Table) {
			if record.Kind == change.Stale {
				t.Fatalf("%s is stale: %s", table, record.Text())
			}
			if record.Kind == change.Insert {
				streamed[table.Name] = append(streamed[table.Name], bytes.Clone(record.New))
			}
		})
		snapshot := must(r.capture.Source.Snapshot(t.Context()))
		defer snapshot.Close()
		for _, name := range []string{"printed", "parsed"} {
			loaded, _ := r.read(snapshot, name)
			if len(loaded) != len(rows) || len(streamed[name]) != len(rows) {
				t.Fatalf("%s: %d rows loaded and %d streamed, want %d", name, len(loaded), len(streamed[name]), len(rows))
			}
			for n, row := range loaded {
				cells := streamed[name][n].Cells(nil)
				for i, cell := range row.Cells(nil) {
					if !bytes.Equal(cell, cells[i]) {
						t.Errorf("%s, %s, value %d:\nloaded   %.300q\nstreamed %.300q", name, columns[i], n+1, cell, cells[i])
					}
				}
			}
		}
	})
}

func TestRowLargerThanAPacket(t *testing.T) {
	const size = 1<<24 + 100
	r := newRig(t, testdb.MariaDB.Private(t, "max-allowed-packet=64M").Database(t), "create table t (v longblob)")
	r.run(fmt.Sprintf("insert into t values (repeat('x', %d))", size))
	var streamed change.Row
	r.each(func(record *change.Record, _ *change.Table) {
		if record.Kind == change.Insert {
			streamed = bytes.Clone(record.New)
		}
	})
	snapshot := must(r.capture.Source.Snapshot(t.Context()))
	defer snapshot.Close()
	want := change.AppendCell(change.BeginRow(nil, 1), strings.Repeat("x", size))
	if loaded, _ := r.read(snapshot, "t"); !bytes.Equal(loaded[0], want) || !bytes.Equal(streamed, want) {
		t.Errorf("loaded %d and streamed %d bytes, want %d", len(loaded[0]), len(streamed), len(want))
	}
}
