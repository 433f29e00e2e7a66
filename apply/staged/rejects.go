package staged

import (
	"context"
	"time"

	"tailrace/internal/dialect"
)

// ForgetRejects removes a table's rejects, but for those of the load begun at the given time, which all bear that time.
func (s *Session) ForgetRejects(ctx context.Context, table string, loadBegan time.Time) error {
	if s.hadRejects == nil {
		rows, err := s.Query(ctx, s.AnyRow(s.rejects.Name.SQL(s)))
		if err != nil {
			return err
		}
		s.hadRejects = new(len(rows) > 0)
	}
	if !*s.hadRejects {
		return nil
	}
	columns := s.rejects.Pick([]int{0, 1, len(s.rejects.Columns) - 1})
	staged := dialect.StageColumns(columns)
	on := s.equal(columns[:2], staged) + " AND t.rejected_at <> s." + staged[2].Name
	row := appendMoment(textRow(len(columns), s.subscriber, table), loadBegan.UnixMicro())
	_, err := s.ExecStaged(ctx, staged, row, func(relation string) string { return s.DeleteJoined(s.rejects.Name.SQL(s), relation, on) })
	return err
}

// renameRejects has a table's rejects follow its change of name, and counts them.
func (s *Session) renameRejects(ctx context.Context, from, to string) (int64, error) {
	columns := s.rejects.Pick([]int{0, 1, 1})
	staged := dialect.StageColumns(columns)
	return s.ExecStaged(ctx, staged, textRow(len(columns), s.subscriber, from, to), func(relation string) string {
		set := []dialect.Assignment{{Column: s.Quote(columns[2].Name), Value: "s." + staged[2].Name}}
		return s.UpdateJoined(s.rejects.Name.SQL(s), relation, s.equal(columns[:2], staged), set)
	})
}
