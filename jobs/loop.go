package jobs

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"

	"tailrace/change"
	"tailrace/internal/spool"
	"tailrace/jobs/formula"
)

// forEach tells rounds apart by their items, so that a resumed loop goes on rightly although its list has changed.
func (f *frame) forEach(ctx context.Context, round func(*frame) error) error {
	loop, seen := f.step.ForEach, map[uint64]int{}
	visit := func(content []byte, items map[string]formula.Value) error {
		digest := xxhash.Sum64(content)
		seen[digest]++
		inner := f.with(items)
		inner.path += fmt.Sprintf("[%016x.%d]", digest, seen[digest])
		return round(inner)
	}
	if loop.Rows != nil {
		return f.forEachRow(ctx, visit)
	}
	items, err := f.loopItems()
	for i := 0; i < len(items) && err == nil; i++ {
		err = visit([]byte(items[i]), map[string]formula.Value{loop.As: formula.Text(items[i])})
	}
	return err
}

func (f *frame) loopItems() (items []string, err error) {
	loop := f.step.ForEach
	if loop.Files.Given() {
		glob, err := f.text(loop.Files)
		if err != nil {
			return nil, err
		}
		if !filepath.IsAbs(glob) {
			glob = filepath.Join(escapeGlob(f.spec.Resolve(".")), glob)
		}
		items, err = filepath.Glob(glob)
		return items, f.at(loop.Files.Line, err)
	}
	whole, err := f.texts(loop.In...)
	if loop.Split == "" {
		return whole, err
	}
	for item := range strings.SplitSeq(strings.Join(whole, loop.Split), loop.Split) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items, err
}

var escapeGlob = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace

// forEachRow reads all rows first, so that the rounds are free to change where they came from.
func (f *frame) forEachRow(ctx context.Context, visit func([]byte, map[string]formula.Value) error) error {
	loop := f.step.ForEach
	kept := spool.New(f.caches.budget)
	defer kept.Close()
	var columns []change.Column
	if err := f.read(ctx, loop.Rows, func(in *stream) error {
		columns = in.table.Columns
		return in.reader(ctx)(kept.Append)
	}); err != nil {
		return err
	}
	return kept.Read(func(rows change.Rows) error {
		for row := range rows.All() {
			items := make(map[string]formula.Value, len(columns))
			for i, cell := range row.Cells(nil) {
				items[loop.As+"."+columns[i].Name] = formula.Of(columns[i].Type.Kind, cell)
			}
			if err := visit(row, items); err != nil {
				return err
			}
		}
		return nil
	})
}
