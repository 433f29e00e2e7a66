package jobs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/jobs/spec"
	"tailrace/subscribe"
)

// knowingRounds returns a frame for a loop. Only if its steps read changes does it have the rounds named ahead.
// They add to those that the loop had in earlier rounds of a while.
func (f *frame) knowingRounds(nameAll func(meet func(name string)) error) (*frame, error) {
	if !readsChanges(f.spec, []*spec.Step{f.step}) {
		return f, nil
	}
	inner, loop := *f, whileRound.ReplaceAllString(f.path, "")
	inner.loops = append(slices.Clip(f.loops), loop)
	return &inner, nameAll(func(name string) { f.metRounds.Store(loop+"["+name+"]", true) })
}

// isGone reports whether a step's path leads through an item that an enclosing loop has not had in this run.
func (f *frame) isGone(path string) bool {
	return slices.ContainsFunc(f.loops, func(loop string) bool {
		rest, within := strings.CutPrefix(path, loop+"[")
		name, _, _ := strings.Cut(rest, "]")
		_, met := f.metRounds.Load(loop + "[" + name + "]")
		return within && !met
	})
}

// roundsAhead has, by their paths, the rounds of a step that have given its tables changes which are not yet consumed.
type roundsAhead struct {
	Log     string                   `json:"log"`
	Offsets map[string]change.Offset `json:"offsets"`
}

// mindRounds refuses an item that has no place while another that is ahead has gone: the two may be one, which has changed.
// The subject is what the step reads and writes.
func (d *delivery) mindRounds(ctx context.Context, s session, path string, subject []string, consumed, until subscribe.Place) error {
	var ahead roundsAhead
	row, err := d.openProgress(ctx, s, &ahead, append([]string{"rounds", loopRound.ReplaceAllString(path, "")}, subject...)...)
	if err != nil {
		return err
	}
	if ahead.Log != until.Log {
		ahead = roundsAhead{until.Log, map[string]change.Offset{}}
	}
	maps.DeleteFunc(ahead.Offsets, func(_ string, offset change.Offset) bool { return offset <= consumed.Offset })
	if _, known := ahead.Offsets[path]; !known && slices.ContainsFunc(slices.Collect(maps.Keys(ahead.Offsets)), d.isGone) {
		return fmt.Errorf("a failed run has written changes for an item that the loop no longer has, and if this is that item with other values, it would get them twice: "+
			"restore the item, or take out what was written for it and run DELETE FROM %s; a loop is safe from this if it selects only columns that stay the same", row.where(s))
	}
	ahead.Offsets[path] = until.Offset
	return row.store(ctx, s, ahead)
}
