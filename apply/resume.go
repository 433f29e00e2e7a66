package apply

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"tailrace/apply/staged"
	"tailrace/internal/fault"
	"tailrace/publish"
)

// resume reads the target's state and makes it agree with the log and with what the target holds.
func (a *Applier) resume(ctx context.Context) (err error) {
	head := a.Log.Head()
	for ; head.Catalog.Source == ""; head = a.Log.Head() {
		if err := a.Log.Wait(ctx, head.Offset); err != nil {
			return err
		}
	}
	if err := a.refuseRestore(ctx); err != nil {
		return err
	} else if err := a.claim(ctx, head.Catalog.Source); err != nil {
		return err
	}
	reader, lost, err := a.openLog()
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			a.rollback()
			reader.Close()
		}
	}()
	a.at = reader.Checkpoint()
	a.live = a.newReplay(reader, func(t *Table) *Copy { return &t.Visible }, a.redefine)
	if err := a.reconcile(ctx, lost); err != nil {
		return err
	}
	if err := a.commit(ctx); err != nil {
		return err
	}
	clear(a.faults)
	if a.distrust = ""; a.sighted == nil {
		return nil
	}
	return a.sight(ctx)
}

func (a *Applier) claim(ctx context.Context, source string) error {
	progress, details, err := a.Target.Claim(ctx, source)
	if err != nil {
		return err
	}
	a.state = &state{progress: progress, latest: progress.Latest, stored: make(map[*Table]Table, len(details)), altered: true}
	for _, detail := range details {
		table := new(Table)
		if err := json.Unmarshal(detail, table); err != nil {
			return fault.Setting("a row of _tailrace_tables at the target is damaged: delete it, and run with --adopt: %w", err)
		}
		a.tables, a.stored[table] = append(a.tables, table), *table
	}
	a.index()
	return nil
}

// openLog reads on from the target's offset. If it cannot, it starts at the head and says why.
func (a *Applier) openLog() (reader *publish.Reader, lost string, err error) {
	lost = a.distrust
	if a.progress.Log != a.Log.ID() {
		lost = "the target was not following this state directory's log"
	}
	if lost == "" {
		reader, err = a.Log.Read(a.progress.Offset)
		switch {
		case errors.Is(err, publish.ErrNotRetained) && !errors.Is(err, publish.ErrDamaged):
			lost = "the log does not hold the target's offset"
		case err != nil || bytes.Equal(reader.Checkpoint().Position, a.progress.Position):
			return reader, "", err
		default:
			reader.Close()
			lost = "the log is not the one that the target was following"
		}
	}
	reader, err = a.Log.Read(a.Log.Head().Offset)
	return reader, lost, err
}

func (a *Applier) reconcile(ctx context.Context, lost string) error {
	catalog := a.at.Catalog
	for _, table := range slices.Clone(a.tables) {
		if source := catalog.Tables[table.ID]; table.ID != 0 && (lost != "" || source == nil || !a.Wants(source)) {
			table.AfterGap = table.AfterGap || lost != ""
			if err := a.retire(ctx, table, lost); err != nil {
				return err
			}
		}
	}
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	census, err := session.Census(ctx)
	if err != nil {
		return err
	}
	for _, source := range catalog.Sorted() {
		switch table := a.byID[source.ID]; {
		case table == nil && a.Wants(source):
			a.admit(source, nil, catalog)
		case table == nil:
		case a.moved(table, source):
			a.Logger.Warn("a table now goes elsewhere; what it had stays where it is", "table", source.String(), "kept", table.Target.String())
			known := table.Known
			err = a.retire(ctx, table, "")
			a.admit(source, known, catalog)
		default:
			if err = a.reshapeRules(ctx, table, source, source.Columns); err == nil {
				err = a.inspect(ctx, table, census)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inspect notices what others did to a table while no applier was watching.
func (a *Applier) inspect(ctx context.Context, table *Table, census staged.Census) error {
	session, err := a.begin(ctx)
	if err != nil {
		return err
	}
	if err := a.finishRename(ctx, table); err != nil {
		return err
	}
	if table.Visible.current() {
		if exists, err := session.Exists(ctx, census, table.Target); err != nil {
			return err
		} else if !exists {
			table.Visible.lose(droppedAtTarget, 0)
		} else if reason := a.faults[table.ID]; reason != "" {
			table.Visible.lose(reason, 0)
		} else if table.Altering {
			table.Visible.lose("a change to its definition was interrupted", 0)
		}
	}
	if table.LacksColumns && !a.IgnoresNewColumns {
		table.Visible.lose("it now takes the columns that were ignored", 0)
		table.LacksColumns, table.Filled, table.Partial = false, false, nil
	}
	table.Altering = false
	if table.Filled {
		table.Filled, err = session.Exists(ctx, census, table.Shadow.Layout.Name)
	} else if table.Shadow.Stale != "" {
		err = a.discardShadow(ctx, table)
	}
	return err
}
