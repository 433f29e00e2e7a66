package jobs

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"tailrace/change"
	"tailrace/jobs/formula"
)

// round is one item of a loop. Its name is made of the item, and so is the same in the next run.
type round struct {
	Name  string       `json:"name"`
	Items []assignment `json:"items"`
}

// loopRecord is written to the journal, since the rounds may change the rows or files that they came from.
type loopRecord struct {
	Path   string  `json:"step"`
	Rounds []round `json:"rounds"`
}

func (f *frame) forEach(ctx context.Context, run func(*frame) error) error {
	rounds, err := f.rounds(ctx)
	if err == nil && f.journal != nil && len(rounds) > 0 && f.step.ForEach.In == nil {
		err = f.journal.beginLoop(&loopRecord{f.path, rounds})
	}
	for i := 0; i < len(rounds) && err == nil; i++ {
		items := map[string]formula.Value{}
		for _, item := range rounds[i].Items {
			items[item.Name] = formula.Of(item.Kind, item.Cell)
		}
		inner := f.with(items)
		inner.path += "[" + rounds[i].Name + "]"
		err = run(inner)
	}
	return err
}

// rounds gives a loop that was begun the same rows again, or the files that it has begun and those that are there now.
func (f *frame) rounds(ctx context.Context) ([]round, error) {
	loop, seen := f.step.ForEach, map[uint64]int{}
	earlier, begun := f.journal.earlierRounds(f.path)
	if loop.Rows != nil && len(begun) > 0 {
		return earlier, nil
	}
	rounds := slices.DeleteFunc(slices.Clone(earlier), func(r round) bool { return !begun[r.Name] })
	add := func(content []byte, items ...assignment) {
		digest := xxhash.Sum64(content)
		seen[digest]++
		if name := fmt.Sprintf("%016x.%d", digest, seen[digest]); !begun[name] {
			rounds = append(rounds, round{name, items})
		}
	}
	if loop.Rows != nil {
		err := f.loopRows(ctx, add)
		return rounds, err
	}
	items, err := f.loopItems()
	for _, item := range items {
		add([]byte(item), assignment{loop.As, change.Text, change.AppendCell(nil, item)})
	}
	return rounds, err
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

func (f *frame) loopRows(ctx context.Context, add func([]byte, ...assignment)) error {
	loop := f.step.ForEach
	return f.read(ctx, loop.Rows, func(in *stream) error {
		return in.reader(ctx)(func(rows change.Rows) error {
			for row := range slices.Clone(rows).All() {
				items := make([]assignment, len(in.table.Columns))
				for i, cell := range row.Cells(nil) {
					items[i] = assignment{loop.As + "." + in.table.Columns[i].Name, in.table.Columns[i].Type.Kind, cell}
				}
				add(row, items...)
			}
			return nil
		})
	})
}
