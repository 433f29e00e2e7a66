package apply

import (
	"errors"

	"tailrace/apply/staged"
	"tailrace/change"
	"tailrace/publish"
)

// clock tells when the transaction that is being read was committed, which the log says only at its end.
type clock struct {
	scout *publish.Reader
	stamp staged.Stamp
}

// longestScouting is how many records the scout passes over rather than start afresh.
const longestScouting = 1 << 14

func (c *clock) close() {
	if c.scout != nil {
		c.scout.Close()
		c.scout = nil
	}
}

// stamp returns that of the record that was just read.
func (r *replay) stamp() (staged.Stamp, error) {
	c, at := &r.clock, r.reader.Offset()
	if c.scout == nil || c.scout.Offset() < at {
		committed, err := r.scoutCommit()
		if errors.Is(err, publish.ErrNotRetained) {
			c.close()
			committed, err = r.scoutCommit()
		}
		if err != nil {
			return staged.Stamp{}, err
		}
		c.stamp = r.tick(committed)
	}
	c.stamp.Offset = at
	return c.stamp, nil
}

func (r *replay) scoutCommit() (committed int64, err error) {
	c, at := &r.clock, r.reader.Offset()
	if c.scout == nil || c.scout.Offset()+longestScouting < at {
		c.close()
		if c.scout, err = r.Log.Read(r.reader.Checkpoint().Offset); err != nil {
			return 0, err
		}
	}
	var record change.Record
	for record.Kind != change.Commit || c.scout.Offset() < at {
		if more, err := c.scout.Next(&record); err != nil {
			return 0, err
		} else if !more {
			return 0, errors.New("the log ends within a transaction")
		}
	}
	return record.Time().UnixMicro(), nil
}

// tick gives a commit a time after all earlier ones, however coarse or unsteady the source's clock.
func (s *state) tick(committed int64) staged.Stamp {
	s.latest = max(committed, s.latest+1)
	return staged.Stamp{Committed: committed, At: s.latest}
}
