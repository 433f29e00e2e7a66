package triggertest

import (
	"slices"
	"strings"
	"testing"

	"tailrace/capture"
	"tailrace/capture/sourcetest"
	"tailrace/change"
)

// WholeRows checks that old rows are sent when they are asked for, and that this makes no change of columns reload.
func WholeRows(t *testing.T, create func(capture.Options) capture.Source, database sourcetest.Database) {
	p := Prepare(t, create, database)
	p.Run("create table whole (id int primary key, a int, b varchar(9)); insert into whole values (1, 1, 'x'), (2, 2, null), (3, 3, 'z'), (4, 4, 'w')")
	p.Start()
	p.Settle()
	p.Stop()
	p.Options.WholeRows = func(string, string) bool { return true }
	p.Play(Keeps("update whole set a = 0 where id = 4"))
	p.expectOldRows("update whole set a = 5 where id = 1; update whole set a = 6 where id = 1; delete from whole where id = 2; "+
		"update whole set id = 7 where id = 3; update whole set a = 8 where id = 7", "1|1|x", "2|2|NULL", "3|3|z")
	p.Play(Keeps("update whole set a = 9 where id = 1; alter table whole drop column a"))
	p.expectOldRows("delete from whole where id = 1", "1|x")
}

func (p *Pipeline) expectOldRows(script string, want ...string) {
	p.t.Helper()
	log := p.Capture().Log
	reader, err := log.Read(log.Head().Offset)
	if err != nil {
		p.t.Fatal(err)
	}
	defer reader.Close()
	p.Play(Keeps(script))
	var got []string
	for record, more := new(change.Record), true; more; {
		if more, err = reader.Next(record); err != nil {
			p.t.Fatal(err)
		}
		if more && (record.Kind == change.Update || record.Kind == change.Delete) {
			got = append(got, rowText(reader.Catalog().Tables[record.Table], record.Old))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		p.t.Errorf("the old rows are %q, want %q", got, want)
	}
}

func rowText(table *change.Table, row change.Row) string {
	if len(row) == 0 {
		return ""
	}
	var texts []string
	for i, cell := range row.Cells(nil) {
		switch {
		case cell.HasValue():
			texts = append(texts, string(change.AppendText(nil, table.Columns[i].Type.Kind, cell.Value())))
		case cell.IsNull():
			texts = append(texts, "NULL")
		}
	}
	return strings.Join(texts, "|")
}
