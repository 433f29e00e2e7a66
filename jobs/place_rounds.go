package jobs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/subscribe"
)

// loopRounds are the names of all rounds of a running loop.
type loopRounds struct {
	path  string
	names map[string]bool
}

// knowingRounds returns a frame for a loop whose steps may read changes.
func (f *frame) knowingRounds(names map[string]bool) *frame {
	inner := *f
	inner.loops = append(slices.Clip(f.loops), loopRounds{whileRound.ReplaceAllString(f.path, ""), names})
	return &inner
}

// isGone reports whether a step's path leads through an item that an enclosing loop no longer has.
func (f *frame) isGone(path string) bool {
	return slices.ContainsFunc(f.loops, func(loop loopRounds) bool {
		rest, within := strings.CutPrefix(path, loop.path+"[")
		name, _, _ := strings.Cut(rest, "]")
		return within && !loop.names[name]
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
