package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"

	"tailrace/apply/events"
	"tailrace/change"
)

// receipt has the version of the last row that each table took, so that one which
// has been restored from an older backup is noticed. It is a part of the subscriber's progress.
type receipt struct {
	Newest  map[change.TableID]change.Offset `json:"newest"`
	changed bool
}

func readReceipt(stored json.RawMessage) (r receipt, err error) {
	if r.Newest = map[change.TableID]change.Offset{}; stored != nil {
		err = json.Unmarshal(stored, &r)
	}
	return r, err
}

// note takes 0 for a table that has been emptied.
func (r *receipt) note(table change.TableID, newest change.Offset) {
	r.Newest[table], r.changed = newest, true
}

// take returns nil if the receipt is as it was last taken.
func (r *receipt) take() (json.RawMessage, error) {
	if !r.changed {
		return nil, nil
	}
	r.changed = false
	return json.Marshal(r)
}

func (s *sink) requireNewest(ctx context.Context, t *table) error {
	newest := s.receipt.Newest[t.source.ID]
	if newest == 0 {
		return nil
	}
	found, err := s.run(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE _version >= %d LIMIT 1", quote(t.name), newest))
	if err == nil && len(found) == 0 {
		return fmt.Errorf("%w: the table lacks rows that it had taken, as after a restore", events.ErrReload)
	}
	return err
}
