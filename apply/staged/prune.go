package staged

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

var errUnprunable = fault.Table("a partition's rows went, and the target cannot tell which those are")

// Prune deletes the rows of a partition. Nothing may await Flush.
func (w *Writer) Prune(ctx context.Context, s *Session, pruning change.Pruning) error {
	at := slices.Index(w.Layout.IDs, pruning.Column)
	if at < 0 {
		return errUnprunable
	}
	column := w.Layout.Columns[at]
	if err := w.checkComparable(ctx, s, column, pruning); err != nil {
		return err
	}
	name, cells := "t."+s.Quote(column.Name), pruning.Values
	var conditions []string
	if len(cells) == 0 {
		cells = []change.Cell{pruning.From, pruning.Below}
		conditions = []string{name + " IS NOT NULL"}
		for i, operator := range [...]string{">=", "<"} {
			if cells[i].HasValue() {
				conditions = append(conditions, fmt.Sprintf("%s %s s.c%d", name, operator, i))
			}
		}
	}
	var rows change.Rows
	columns := dialect.StageColumns([]dialect.Column{column, column})
	if len(conditions) > 0 {
		rows = change.AppendPicked(nil, cells, []int{0, 1})
	} else {
		columns, conditions = columns[:1], []string{s.Equal(column, name, "s.c0")}
		for i, cell := range cells {
			if rows = change.AppendPicked(rows, cells, []int{i}); cell.IsNull() {
				conditions[0] = fmt.Sprintf("(%s OR %s IS NULL AND s.c0 IS NULL)", s.Equal(column, name, "s.c0"), name)
			}
		}
	}
	if !s.holdsAll(columns, rows) {
		return errUnprunable
	}
	_, err := s.ExecStaged(ctx, columns, rows, func(relation string) string {
		return s.DeleteJoined(w.table(s), relation, strings.Join(conditions, " AND "))
	})
	return err
}

// checkComparable refuses a column whose values the target might order or equate otherwise than the source.
func (w *Writer) checkComparable(ctx context.Context, s *Session, column dialect.Column, pruning change.Pruning) error {
	if exact, err := s.Declare(ctx, column.Type, true); err != nil {
		return err
	} else if exact != column.SQL {
		return errUnprunable
	}
	if s.Fits(column.Type) != nil {
		if rejects, err := s.renameRejects(ctx, w.Source.String(), w.Source.String()); err != nil {
			return err
		} else if rejects > 0 {
			return errUnprunable
		}
	}
	kind := column.Type.Kind
	text, err := s.Declare(ctx, textType, false)
	if err != nil || column.SQL != text || len(pruning.Values) > 0 {
		return err
	}
	// Moments that are stored as text sort rightly only in the years 1 to 9999.
	for _, bound := range [...]change.Cell{pruning.From, pruning.Below} {
		if !bound.HasValue() {
			continue
		}
		if printed := string(change.AppendText(nil, kind, bound.Value())); strings.Index(printed, "-") != 4 || strings.HasSuffix(printed, "BC") {
			return errUnprunable
		}
	}
	odd, err := s.Query(ctx, s.AnyRow(fmt.Sprintf("%s WHERE %s LIKE '%%BC' OR substring(%[2]s, 5, 1) BETWEEN '0' AND '9'", w.table(s), s.Quote(column.Name))))
	if len(odd) > 0 {
		return errUnprunable
	}
	return err
}
