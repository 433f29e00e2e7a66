package sourcetest

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tailrace/capture"
	"tailrace/change"
)

// Subject is one way of capturing one kind of server.
type Subject struct {
	New func(capture.Options) capture.Source
	// Open makes an empty database.
	Open func(t *testing.T) Database
	// KnownByItsObjects says that only what the pipeline installed tells the database from another.
	KnownByItsObjects bool
	// Serial declares a key column that fills itself, for a source that streams no table without a key.
	Serial string
}

// Harness runs setup in a new database.
func (s Subject) Harness(t *testing.T, setup string) *Harness {
	t.Helper()
	h := NewHarness(t, s.New, s.Open(t))
	h.Run(setup)
	return h
}

func pipelineID() string {
	var id [6]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// shop is in SQL that every engine reads.
const shop = `
create table item (id int primary key, name varchar(20), qty int);
create table visit (n int, label varchar(20)%s);
insert into item values (1, 'a', 1), (2, 'b', null);
insert into visit (n, label) values (1, null), (1, null);
`

// Run checks what [capture.Source] promises.
func (s Subject) Run(t *testing.T) {
	setup := fmt.Sprintf(shop, strings.TrimSuffix(", "+s.Serial, ", "))
	for name, test := range map[string]func(*testing.T, *Harness){
		"streams unasked": testStreaming, "resumes": testResume, "new and dropped tables": testTables,
		"exact cut": testCut, "interrupted load": testResplit, "export": testExport, "teardown": s.testTeardown,
	} {
		t.Run(name, func(t *testing.T) { test(t, s.Harness(t, setup)) })
	}
}

func testStreaming(t *testing.T, h *Harness) {
	h.Start()
	h.Settle()
	h.Expect("item", "1|a|1", "2|b|NULL")
	h.Run("update item set id = 3, qty = 7 where id = 1; delete from item where id = 2; update visit set label = 'x'; insert into visit (n, label) values (2, '');")
	h.Await(func() bool { return len(h.Rows("visit")) == 3 })
	h.Expect("item", "3|a|7")
	h.expectVisits("1|x", "1|x", "2|")
	h.SettleInPlace()
}

func testResume(t *testing.T, h *Harness) {
	h.Start()
	h.Settle()
	h.Run("insert into visit (n, label) values (2, 'running');")
	h.WhileStopped("insert into visit (n, label) values (3, 'stopped'); delete from visit where n = 1;")
	h.CatchUp()
	h.expectVisits("2|running", "3|stopped")
	h.WhileStopped("update item set qty = 5;")
	h.CatchUp()
	h.expectVisits("2|running", "3|stopped")
	h.Expect("item", "1|a|5", "2|b|5")
	h.SettleInPlace()
}

func testTables(t *testing.T, h *Harness) {
	h.Options.Wants = func(_, table string) bool { return table != "unwanted" }
	h.Start()
	h.Settle()
	h.Run("create table later (id int primary key); insert into later values (1); create table unwanted (id int); drop table visit;")
	h.CatchUp()
	if h.Table("later") == nil || h.Table("unwanted") != nil || h.Table("visit") != nil {
		t.Fatalf("the catalog holds %v", h.replayed.Catalog.Sorted())
	}
	h.Settle()
	h.Run("insert into later values (2); insert into unwanted values (1);")
	h.CatchUp()
	h.Expect("later", "1", "2")
	h.Run("create table unasked (id int primary key);")
	h.Await(func() bool { return h.Table("unasked") != nil })
}

// testCut loads and compares under a writer. A keyless table shows a change that is repeated or lost.
func testCut(t *testing.T, h *Harness) {
	h.Start()
	h.CatchUp()
	var script strings.Builder
	for n := range 300 {
		fmt.Fprintf(&script, "begin; insert into visit (n, label) values (%d, 'w'); update item set qty = qty + 1 where id = 1; commit;\n", n)
	}
	stop, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			err := h.database.Script(script.String())
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
			}
			stopped <- err
			return
		}
	}()
	func() {
		defer func() { close(stop); h.check(<-stopped) }()
		h.Settle()
		for cuts := 0; cuts < 4; {
			rows := len(h.Rows("visit"))
			if h.SettleInPlace(); len(h.Rows("visit")) > rows || len(stopped) > 0 {
				cuts++
			}
		}
	}()
	h.SettleInPlace()
	h.Expect("item", fmt.Sprintf("1|a|%d", len(h.Rows("visit"))-1), "2|b|NULL")
}

func testResplit(t *testing.T, h *Harness) {
	h.Run("create table pair (n decimal(5, 1), s varchar(9), v int, primary key (s, n)); insert into pair values (1, 'it''s', 1), (2, 'b', 2), (3, 'c', 3);")
	h.Start()
	h.Settle()
	table := h.Table("pair")
	first, err := h.capture.Source.Snapshot(t.Context())
	h.check(err)
	parts, err := first.Split(t.Context(), table)
	first.Close()
	h.check(err)
	var ranges []string
	for _, part := range parts {
		ranges = append(ranges, part.Range)
	}
	var identities change.Rows
	for _, cells := range h.mirrors[table.ID].all() {
		if !strings.Contains(string(cells[1]), "c") {
			identities = change.AppendPicked(identities, cells, table.Identity)
		}
	}

	h.Run("delete from pair where s = 'b';")
	h.CatchUp()
	second, err := h.capture.Source.Snapshot(t.Context())
	h.check(err)
	defer second.Close()
	resumer, resumes := second.(capture.Resumer)
	if !resumes {
		t.Fatal("the snapshot is no capture.Resumer")
	}
	parts, err = resumer.Resplit(t.Context(), table, ranges)
	h.check(err)
	rest, found := newMirror(table), newMirror(table)
	for _, part := range parts {
		h.check(part.Read(t.Context(), rest.load))
	}
	h.check(resumer.Lookup(t.Context(), table, identities, found.load))
	if want := h.Rows("pair"); len(parts) != len(ranges) || !slices.Equal(rest.texts(), want) || !slices.Equal(found.texts(), want[:1]) {
		t.Errorf("of %q the ranges hold %q, and the lookup found %q", want, rest.texts(), found.texts())
	}
}

func testExport(t *testing.T, h *Harness) {
	snapshot, catalog, err := h.Source().Export(t.Context())
	h.check(err)
	tables := catalog.Sorted()
	item := slices.IndexFunc(tables, func(table *change.Table) bool { return table.Name == "item" })
	if len(tables) != 2 || item < 0 || !slices.Equal(tables[item].Key, []int{0}) {
		snapshot.Close()
		t.Fatalf("the export holds %v", tables)
	}
	h.Run("delete from item where id = 1;")
	read, err := readTable(t.Context(), snapshot, tables[item])
	snapshot.Close()
	h.check(err)
	if got := read.texts(); !slices.Equal(got, []string{"1|a|1", "2|b|NULL"}) {
		t.Errorf("the export read %q", got)
	}
	plan, err := h.Source().Check(t.Context())
	h.check(errors.Join(append(plan.Problems, err)...))
	if len(plan.Tables) != 2 {
		t.Errorf("the plan holds %v", plan.Tables)
	}
	h.expectNothingInstalled()
	h.Start()
	h.CatchUp()
	if h.replayed.Catalog.Source != catalog.Source || catalog.Source == "" {
		t.Errorf("the export calls the database %q, and the stream %q", catalog.Source, h.replayed.Catalog.Source)
	}
}

func (s Subject) testTeardown(t *testing.T, h *Harness) {
	h.check(h.Source().Teardown(t.Context()))
	h.Start()
	h.Settle()
	h.Stop()
	for range 2 {
		h.check(h.Source().Teardown(t.Context()))
		h.expectNothingInstalled()
	}
	if s.KnownByItsObjects {
		h.ExpectOtherDatabase()
		h.expectNothingInstalled()
		return
	}
	// With its state kept, the pipeline has to notice that it may have missed changes.
	h.WhileStopped("update visit set n = 5; delete from item where id = 2;")
	h.Settle()
	h.expectVisits("5|NULL", "5|NULL")
	h.Expect("item", "1|a|1")
}

func (h *Harness) expectNothingInstalled() {
	h.t.Helper()
	installed, err := h.Source().Installed(h.t.Context())
	h.check(err)
	if len(installed) > 0 {
		h.t.Errorf("the source still has %q", installed)
	}
}

// expectVisits leaves out the Serial column.
func (h *Harness) expectVisits(want ...string) {
	h.t.Helper()
	got := h.Rows("visit")
	for i, row := range got {
		got[i] = strings.Join(strings.Split(row, "|")[:2], "|")
	}
	if !slices.Equal(got, want) {
		h.t.Fatalf("visit has %q, want %q", got, want)
	}
}
