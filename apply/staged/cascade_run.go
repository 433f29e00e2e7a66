package staged

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// maxCascadeDepth is past what InnoDB allows, so it is only met if the target has gone wrong.
const maxCascadeDepth = 32

// Children gives a cascade its view of the tables at the target.
type Children interface {
	// Layout is nil for a table that the cascade must leave alone.
	Layout(child change.TableID) *Layout
	// Lost says that the cascade may have changed the table in a way that cannot be followed.
	Lost(child change.TableID, reason string)
	// Blame ties an error to a table.
	Blame(child change.TableID, err error) error
}

// runner runs a statement around a relation s, which holds for each referenced
// column the old value in "o" and its id, and the new one in "n" and its id.
type runner func(statement func(relation string) string) (int64, error)

func oldValue(id change.ColumnID) string { return "o" + strconv.Itoa(int(id)) }
func newValue(id change.ColumnID) string { return "n" + strconv.Itoa(int(id)) }

// Run does to the children what the source's foreign keys did.
func (c *Cascade) Run(ctx context.Context, s *Session, children Children) error {
	var columns []dialect.Column
	for _, at := range c.positions {
		column := c.Parent.Columns[at]
		sql, err := s.Declare(ctx, column.Type, true)
		if err != nil {
			return err
		}
		columns = append(columns,
			dialect.Column{Name: oldValue(column.ID), Type: column.Type, SQL: sql},
			dialect.Column{Name: newValue(column.ID), Type: column.Type, SQL: sql})
	}
	if !s.holdsAll(columns, c.rows) {
		for _, child := range c.Reaches {
			children.Lost(child, "a foreign key acted on a value that the target cannot hold")
		}
		return nil
	}
	walk := cascadeWalk{s, c.links, children}
	return walk.level(ctx, 0, c.Parent.ID, c.deletes, nil, func(statement func(string) string) (int64, error) {
		return s.ExecStaged(ctx, columns, c.rows, statement)
	})
}

type cascadeWalk struct {
	s        *Session
	links    Links
	children Children
}

// level follows the foreign keys to a parent whose rows were deleted, or changed
// in the given columns (nil for any).
func (w cascadeWalk) level(ctx context.Context, depth int, parent change.TableID, deleted bool, changed []change.ColumnID, run runner) error {
	for _, link := range w.links[parent] {
		action := link.OnUpdate
		if deleted {
			action = link.OnDelete
		}
		if action == "" || changed != nil && !overlap(changed, link.ParentColumns) {
			continue
		}
		layout := w.children.Layout(link.Child.ID)
		if layout == nil {
			for _, id := range w.links.Descendants(link.Child.ID) {
				w.children.Lost(id, "a foreign key acted on it through "+link.Child.String()+", which the target does not have current")
			}
		} else if slices.ContainsFunc(w.links.referenced(link.Child.ID), func(id change.ColumnID) bool { return !slices.Contains(layout.IDs, id) }) {
			for _, id := range append(w.links.Descendants(link.Child.ID), link.Child.ID) {
				w.children.Lost(id, "a foreign key acted through a column of "+link.Child.String()+" that the target does not take")
			}
		} else if err := w.follow(ctx, depth, link, layout, deleted, action, run); err != nil {
			return w.children.Blame(link.Child.ID, err)
		}
	}
	return nil
}

func overlap(a, b []change.ColumnID) bool {
	return slices.ContainsFunc(a, func(id change.ColumnID) bool { return slices.Contains(b, id) })
}

func (w cascadeWalk) follow(ctx context.Context, depth int, link Link, layout *Layout, parentDeleted bool, action change.Action, run runner) error {
	if depth == maxCascadeDepth {
		return fault.Table("a cascade is more than %d levels deep", maxCascadeDepth)
	}
	s, table := w.s, layout.Name.SQL(w.s)
	columnOf := func(id change.ColumnID) dialect.Column { return layout.Columns[slices.Index(layout.IDs, id)] }
	column := func(id change.ColumnID) string { return s.Quote(columnOf(id).Name) }
	on := dialect.Join(link.Columns, " AND ", func(i int, id change.ColumnID) string {
		return s.Equal(columnOf(id), "t."+column(id), "s."+oldValue(link.ParentColumns[i]))
	})
	if !parentDeleted {
		on += " AND (" + dialect.Join(link.ParentColumns, " OR ", func(i int, id change.ColumnID) string {
			return "s." + newValue(id) + " IS NULL OR NOT (" + s.Equal(columnOf(link.Columns[i]), "s."+newValue(id), "s."+oldValue(id)) + ")"
		}) + ")"
	}
	deletes := parentDeleted && action == change.Follow
	set := make([]dialect.Assignment, len(link.Columns))
	for i, id := range link.Columns {
		set[i] = dialect.Assignment{Column: column(id), Value: "s." + newValue(link.ParentColumns[i])}
		if action == change.SetNull {
			set[i].Value = "NULL"
		}
	}
	act := func(relation string) string {
		if deletes {
			return s.DeleteJoined(table, relation, on)
		}
		return s.UpdateJoined(table, relation, on, set)
	}
	referenced := w.links.referenced(link.Child.ID)
	if len(referenced) == 0 || !deletes && !overlap(referenced, link.Columns) {
		_, err := run(act)
		return err
	}

	// The child is a parent too, so the values of its rows are noted before they go.
	noted := change.OwnPrefix + "_cascade_" + strconv.Itoa(depth)
	values := dialect.Join(referenced, ", ", func(_ int, id change.ColumnID) string {
		value := "t." + column(id)
		if i := slices.Index(link.Columns, id); i >= 0 && action == change.SetNull {
			value = "NULLIF(" + value + ", " + value + ")" // a NULL of the column's type
		} else if i >= 0 {
			value = set[i].Value
		}
		return "t." + column(id) + " AS " + oldValue(id) + ", " + value + " AS " + newValue(id)
	})
	if _, err := s.Exec(ctx, s.DropTemporary(noted)); err != nil {
		return err
	}
	if _, err := run(func(relation string) string {
		return s.CreateTemporary(noted, values, fmt.Sprintf("%s AS t JOIN %s ON %s", table, relation, on))
	}); err != nil {
		return err
	}
	if matched, err := run(act); matched == 0 || err != nil {
		return err
	}
	changed := link.Columns
	if deletes {
		changed = nil
	}
	return w.level(ctx, depth+1, link.Child.ID, deletes, changed, func(statement func(string) string) (int64, error) {
		return s.Exec(ctx, statement(s.Temporary(noted)+" AS s"))
	})
}
