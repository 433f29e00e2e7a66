package conformance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tailrace/apply/fold"
	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/tdstest"
	"tailrace/subscribe"
)

// applying is the shared applier's session on the model, and a source table.
type applying struct {
	*fixture
	*model
	s      *staged.Session
	source *change.Table
}

func newApplying(t *testing.T) *applying {
	t.Parallel()
	m, f := newModel(t)
	target := staged.New(f.Database, "warehouse")
	_, _, err := target.Claim(f.ctx, "shop")
	f.must(err)
	m.expectSent(t, "CREATE TABLE [_tailrace].[_tailrace_subscribers]", "ADD PRIMARY KEY CLUSTERED ([id])", "BULK [_tailrace].[_tailrace_subscribers]")
	source := &change.Table{ID: 1, Schema: "public", Name: "item", Key: []int{0}, Identity: []int{0}}
	for i, column := range [][2]string{{"code", "text"}, {"note", "text"}, {"day", "date"}} {
		source.Columns = append(source.Columns, change.Column{ID: change.ColumnID(i + 1), Name: column[0], Type: change.Type{Kind: change.Kind(column[1]), Engine: "postgres"}})
	}
	return &applying{f, m, &staged.Session{Session: f.session, Target: target}, source}
}

func (a *applying) shadow(mode subscribe.Mode, name string, lines ...string) *staged.Layout {
	layout, err := a.s.PlanShaped(a.ctx, a.source, &subscribe.Shape{Mode: mode}, dialect.Name{Schema: "dbo", Table: "_tailrace_load_" + name})
	a.must(err)
	a.load(&layout.Table, a.parse(layout.Columns, lines...))
	return layout
}

// record takes the rows before and after, in which ABSENT stands for the note that was not sent.
func (a *applying) record(layout *staged.Layout, kind change.RecordKind, before, after string) *change.Record {
	row := func(line string) []byte {
		if line == "" {
			return nil
		}
		cells := change.Row(a.parse(layout.Columns, line)).Cells(nil)
		if strings.Contains(line, "ABSENT") {
			cells[1] = change.Absent
		}
		return appendRow(nil, cells...)
	}
	return &change.Record{Kind: kind, Table: a.source.ID, Old: row(before), New: row(after)}
}

const sameCode = "t.[code] = s.c0 COLLATE Latin1_General_100_BIN2 AND DATALENGTH(t.[code]) = DATALENGTH(s.c0)"

func TestSQLServerModelMirror(t *testing.T) {
	a := newApplying(t)
	name := a.s.NameOf(a.source, nil)
	layout, err := a.s.Publish(a.ctx, a.shadow("", "1"), nil, name)
	a.must(err)
	a.expectSent(t, "EXEC sys.sp_rename N'[dbo].[_tailrace_load_1]', N'item', N'OBJECT'")

	w := a.s.Writer(a.source, layout)
	for _, record := range []*change.Record{
		a.record(layout, change.Insert, "", "new|n|infinity"),
		a.record(layout, change.Delete, "a |NULL|NULL", ""),
		a.record(layout, change.Update, "", "a|whole|NULL"),
		a.record(layout, change.Update, "", "b|ABSENT|NULL"),
		a.record(layout, change.Update, "c|NULL|NULL", "moved|ABSENT|NULL"),
	} {
		a.must(w.Add(record))
	}
	a.transaction(func() {
		a.must(w.Flush(a.ctx, a.s, new(fold.Net)))
		a.must(a.s.Advance(a.ctx, 0, staged.Progress{Offset: 5}))
	})
	a.expectSent(t, "BEGIN TRANSACTION", "[[c moved <nil> <nil> 1]]", "INTO #_tailrace_moved FROM [dbo].[item] AS t",
		"[[a ] [c]]", "DELETE t FROM [dbo].[item] AS t JOIN #_tailrace_stage AS s ON "+sameCode,
		"[[a whole <nil>]]", "UPDATE t SET [note] = s.c1, [day] = s.c2 FROM", "CASE WHEN s.c3 = 1 THEN t.[note] ELSE s.c1 END",
		"SELECT * FROM #_tailrace_moved", "[[new n <nil>]]", "INSERT INTO [dbo].[item]",
		"BULK [_tailrace].[_tailrace_rejects] [[warehouse public.item code=new day infinity", "log_offset = 5", "COMMIT TRANSACTION")

	_, err = a.s.Publish(a.ctx, a.shadow("", "2"), layout, name)
	a.must(err)
	a.must(a.s.ForgetRejects(a.ctx, "public.item", time.Now()))
	a.must(a.s.SaveTables(a.ctx, []dialect.Name{name}, []staged.TableState{{Name: name}}))
	_, err = a.s.HolderOf(a.ctx, name)
	a.must(err)
	_, err = a.s.HasRows(a.ctx, name)
	a.must(err)
	a.expectSent(t, "sys.triggers", "DELETE FROM [dbo].[item];", "N'[code], [note], [day]') > 0) SET IDENTITY_INSERT [dbo].[item] ON;\nINSERT INTO [dbo].[item]",
		"SET IDENTITY_INSERT [dbo].[item] OFF", "SELECT TOP (1) 1 FROM [dbo].[item]")
}

func TestSQLServerModelKeylessTable(t *testing.T) {
	a := newApplying(t)
	a.source.Key, a.source.Identity = nil, nil
	layout := a.shadow("", "1")
	w := a.s.Writer(a.source, layout)
	a.must(w.Add(a.record(layout, change.Delete, "a|NULL|NULL", "")))
	a.must(w.Flush(a.ctx, a.s, new(fold.Net)))
	a.expectSent(t, "CREATE INDEX [_tailrace_rows] ON [dbo].[_tailrace_load_1] ([day])", "[[a <nil> <nil> 1]]", "DELETE t FROM (SELECT digest, ROW_NUMBER()",
		"CONVERT(date, kept.[day])", "(SELECT kept.[day] INTERSECT SELECT s.c2)", "t.nth <= s.copies")
}

// oneChild shows a cascade the same layout for every table.
type oneChild struct {
	testing.TB
	layout *staged.Layout
}

func (c oneChild) Layout(change.TableID) *staged.Layout  { return c.layout }
func (c oneChild) Lost(_ change.TableID, reason string)  { c.Error(reason) }
func (oneChild) Blame(_ change.TableID, err error) error { return err }

func TestSQLServerModelCascadeAndPruning(t *testing.T) {
	a := newApplying(t)
	a.source.Columns[2].Type.Kind = change.Int32
	layout, child, links := a.shadow("", "1"), *a.source, staged.Links{}
	for parent := range change.TableID(2) {
		child.ID = parent + 2
		links[parent+1] = []staged.Link{{Child: new(child), ForeignKey: change.ForeignKey{Columns: []change.ColumnID{1}, ParentColumns: []change.ColumnID{1}, OnUpdate: change.Follow}}}
	}
	record := a.record(layout, change.Cascade, "a|NULL|NULL", "a |NULL|NULL")
	cascade := staged.NewCascade(links, a.source, record)
	cascade.Add(record)
	a.must(cascade.Run(a.ctx, a.s, oneChild{t, layout}))
	a.expectSent(t, "[[a a ]]", "INTO #_tailrace_cascade_0", "NOT (s.n1 = s.o1 COLLATE Latin1_General_100_BIN2 AND DATALENGTH", "JOIN #_tailrace_cascade_0 AS s")

	w, five := a.s.Writer(a.source, layout), change.AppendInt(nil, change.Int32, 5)
	a.must(w.Prune(a.ctx, a.s, change.Pruning{Column: 3, From: five, Below: change.Null}))
	a.must(w.Prune(a.ctx, a.s, change.Pruning{Column: 3, Values: []change.Cell{five, change.Null}}))
	a.expectSent(t, "t.[day] >= s.c0", "[[5] [<nil>]]", "t.[day] IS NULL AND s.c0 IS NULL")
}

func TestSQLServerModelTableModes(t *testing.T) {
	const at = "1970-01-01 00:00:02 +0000 +0000"
	for mode, sent := range map[subscribe.Mode][]string{
		subscribe.SoftDelete: {"[[b " + at + "]]", "UPDATE t SET [_deleted_at] = s.c1", "[[a new <nil> <nil>]]"},
		subscribe.History:    {"t.[_valid_from] = s.c1", "UPDATE t SET [_valid_to] = s.c1", sameCode, "[[a new <nil> " + at + " <nil>]]"},
		subscribe.Changelog:  {"INTO #_tailrace_found", "SELECT * FROM #_tailrace_found", "[[a new <nil> update 7 " + at + "]]", "DELETE t FROM [dbo].[_tailrace_load_1]"},
	} {
		t.Run(string(mode), func(t *testing.T) {
			a := newApplying(t)
			name := a.s.NameOf(a.source, nil)
			layout, err := a.s.PublishJournal(a.ctx, &staged.Reload{Shadow: a.shadow(mode, "1"), Name: name})
			a.must(err)
			a.expectSent(t, "CREATE TABLE [dbo].[item]", "s.* FROM #_tailrace_stage AS s CROSS JOIN [dbo].[_tailrace_load_1] AS t")

			w, stamp := a.s.Writer(a.source, layout), staged.Stamp{Offset: 7, Committed: 2e6, At: 2e6, Continued: true}
			a.must(w.Note(a.record(layout, change.Update, "", "a|new|NULL"), stamp, false))
			a.must(w.Note(a.record(layout, change.Delete, "b|NULL|NULL", ""), stamp, true))
			a.answer("SELECT * FROM #_tailrace_found", result("bigint"))
			a.must(w.Flush(a.ctx, a.s, new(fold.Net)))
			a.expectSent(t, sent...)

			wider := *a.source
			wider.Columns = append(slices.Clone(wider.Columns), change.Column{ID: 4, Name: "n", Type: change.Type{Kind: change.Int64}, Fill: change.Row(appendRow(nil, number(9)))})
			_, err = a.s.Reshape(a.ctx, layout, "public.item", &wider, layout.Shape, name)
			a.must(err)
			a.expectSent(t, "ADD [n] bigint NULL", "[[9]]", "UPDATE t SET [n] = s.")
		})
	}
}

// A snapshot on another connection compares the rows. It would wait for ever behind this transaction's DDL on the table.
func TestSQLServerModelReloadsATableThatKeepsItsPast(t *testing.T) {
	for mode, sent := range map[subscribe.Mode][]string{
		subscribe.SoftDelete: {"UPDATE t SET [_deleted_at] = s.c1", "[[new <nil> <nil> <nil>]]"},
		subscribe.History:    {"UPDATE t SET [_valid_to] = s.c1", "[[new <nil> <nil> 1970-01-01"},
		subscribe.Changelog:  {"[gone <nil> <nil> delete 0 "},
	} {
		t.Run(string(mode), func(t *testing.T) {
			a := newApplying(t)
			name := a.s.NameOf(a.source, nil)
			previous, err := a.s.PublishJournal(a.ctx, &staged.Reload{Shadow: a.shadow(mode, "1", "same|NULL|NULL", "gone|NULL|NULL"), Name: name})
			a.must(err)
			a.hold(name, []tdstest.Value{"same"}, []tdstest.Value{"gone"})
			reload := &staged.Reload{Shadow: a.shadow(mode, "2", "same|NULL|NULL", "new|NULL|NULL"), Previous: previous, Name: name, Stamp: staged.Stamp{At: 2e6}}
			a.expectSent(t)
			a.transaction(func() {
				_, err = a.s.PublishJournal(a.ctx, reload)
				a.must(err)
			})
			all := a.expectSent(t, append([]string{"LEVEL SNAPSHOT", "FROM [dbo].[_tailrace_load_2]\n"}, sent...)...)
			if before, _, _ := strings.Cut(all, "LEVEL SNAPSHOT"); strings.Contains(all, "same") || strings.Contains(before, "CREATE") || strings.Contains(before, "ALTER") {
				t.Errorf("sent:\n%s", all)
			}
		})
	}
}

func TestSQLServerModelEvicts(t *testing.T) {
	a := newApplying(t)
	name := a.s.NameOf(a.source, nil)
	a.answer("SELECT t.slot", result(strings.Repeat("nvarchar(max) ", 4), []tdstest.Value{a.s.Slot(name), "other", "reports", "shop"}))
	holder, err := a.s.HolderOf(a.ctx, name)
	a.must(err)
	a.must(a.s.Evict(a.ctx, holder, name))
	a.expectSent(t, "SET owner = '' WHERE id = 'other'", "DELETE FROM [_tailrace].[_tailrace_tables] WHERE subscriber_id = 'other'")
}
