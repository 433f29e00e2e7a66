package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"tailrace/change"
	"tailrace/jobs/formula"
)

// round is one item of a loop. Its name is made of the item, and so is the same in the next run.
type round struct {
	Name string `json:"name"`
	Item []byte `json:"item"`
}

// loopRecord is written to the journal, since the rounds may move the files that they came from.
type loopRecord struct {
	Path   string  `json:"step"`
	Rounds []round `json:"rounds"`
}

// roundNames counts the items that it has named, by their digest.
type roundNames map[uint64]int

func (seen roundNames) next(item []byte) string {
	digest := xxhash.Sum64(item)
	seen[digest]++
	return fmt.Sprintf("%016x.%d", digest, seen[digest])
}

func (f *frame) inRound(name string, items map[string]formula.Value) *frame {
	inner := f.with(items)
	inner.path += "[" + name + "]"
	return inner
}

// forEach gives a loop that was begun the files that it has begun, and then those that are there now.
func (f *frame) forEach(ctx context.Context, run func(*frame) error) error {
	loop, names := f.step.ForEach, roundNames{}
	if loop.Rows != nil {
		return f.forEachRow(ctx, run)
	}
	earlier, begun := f.journal.earlierRounds(f.path)
	rounds := slices.DeleteFunc(slices.Clone(earlier), func(r round) bool { return !begun[r.Name] })
	items, err := f.loopItems()
	for _, item := range items {
		if name := names.next([]byte(item)); !begun[name] {
			rounds = append(rounds, round{name, []byte(item)})
		}
	}
	if err == nil && f.journal != nil && len(rounds) > 0 && loop.In == nil {
		err = f.journal.beginLoop(&loopRecord{f.path, rounds})
	}
	if err != nil {
		return err
	}
	inner, err := f.knowingRounds(func(meet func(string)) error {
		for _, r := range rounds {
			meet(r.Name)
		}
		return nil
	})
	for i := 0; i < len(rounds) && err == nil; i++ {
		err = run(inner.inRound(rounds[i].Name, map[string]formula.Value{loop.As: formula.Text(string(rounds[i].Item))}))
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
func (f *frame) forEachRow(ctx context.Context, run func(*frame) error) error {
	kept, names := &caches{budget: f.caches.budget, named: map[string]*cache{}}, roundNames{}
	defer kept.close()
	if err := f.keepLoopRows(ctx, kept); err != nil {
		return err
	}
	all := kept.named[f.path]
	inner, err := f.knowingRows(all)
	if err != nil {
		return err
	}
	return all.read(func(rows change.Rows) error {
		for row := range rows.All() {
			items := make(map[string]formula.Value, len(all.columns))
			for i, cell := range row.Cells(nil) {
				items[f.step.ForEach.As+"."+all.columns[i].Name] = formula.Of(all.columns[i].Type.Kind, cell)
			}
			if err := run(inner.inRound(names.next(row), items)); err != nil {
				return err
			}
		}
		return nil
	})
}

// knowingRows is [frame.knowingRounds] for rows.
func (f *frame) knowingRows(all *cache) (*frame, error) {
	return f.knowingRounds(func(meet func(string)) error {
		seen := roundNames{}
		return all.read(func(rows change.Rows) error {
			for row := range rows.All() {
				meet(seen.next(row))
			}
			return nil
		})
	})
}

// keepLoopRows gives a loop that was begun the same rows again. They may be many or secret, and so stay out of the journal.
func (f *frame) keepLoopRows(ctx context.Context, kept *caches) error {
	if _, begun := f.journal.earlierRounds(f.path); len(begun) > 0 {
		file, err := os.Open(f.journal.loopFile(f.path))
		if err == nil {
			err = errors.Join(kept.restore(file), file.Close())
		}
		if err != nil || kept.named[f.path] == nil {
			return errors.Join(errors.New("the rows that the loop began with are lost: run the job from its start"), err)
		}
		return nil
	}
	rows, empty := newSegment(kept.budget), true
	kept.named[f.path] = &cache{segments: []*segment{rows}}
	if err := f.read(ctx, f.step.ForEach.Rows, func(in *stream) error {
		kept.named[f.path].columns = in.table.Columns
		return in.reader(ctx)(func(more change.Rows) error {
			empty = empty && len(more) == 0
			return rows.Append(more)
		})
	}); err != nil || f.journal == nil || empty {
		return err
	}
	if err := kept.save(f.journal.loopFile(f.path)); err != nil {
		return err
	}
	return f.journal.beginLoop(&loopRecord{f.path, []round{}})
}
