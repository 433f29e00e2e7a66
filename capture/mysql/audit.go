package mysql

import (
	"context"
	"slices"

	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/internal/fault"
)

// audit holds the server's own definitions. The server logs DDL before it lets
// anyone see the result. So once the stream has passed the place where the binlog
// ended after they were read, they hold for each table that no DDL named on the way.
//
// That is how tables are first learnt, and how the definitions recover from DDL
// that was not understood or not logged.
type audit struct {
	// live has nil for a table that does not exist.
	live     schema.Schema
	outdated map[schema.Name]bool
}

// outdate reports whether the audit covers any of the tables.
func (a *audit) outdate(names []schema.Name) (covered bool) {
	for _, name := range names {
		if _, read := a.live[name]; read {
			a.outdated[name], covered = true, true
		}
	}
	return covered
}

func (s *stream) beginAudit(ctx context.Context) (*audit, error) {
	names, err := s.control.Tables(ctx, s.source.options.Wants)
	if err != nil {
		return nil, err
	}
	// A listing can miss a table that is being swapped, but asking for it by name waits.
	for name := range s.schema {
		if s.wants(name) {
			names = append(names, name)
		}
	}
	a := &audit{live: schema.Schema{}, outdated: map[schema.Name]bool{}}
	return a, s.control.DescribeFamilies(ctx, names, func(name schema.Name, table *schema.Table, err error) error {
		switch a.live[name] = table; {
		case client.IsBusy(err):
			a.outdated[name] = true
			s.source.doubt.Store(true)
		case fault.IsSetting(err) && !s.wants(name): // An ancestor that this user may not see.
		default:
			return err
		}
		return nil
	})
}

func (s *stream) finishAudit(a *audit) error {
	var miscascaded []schema.Name
	for name, live := range a.live {
		known := s.schema[name]
		switch {
		case a.outdated[name]:
			continue
		case live == nil:
			delete(s.schema, name)
			continue
		case known == nil:
		case known.Lost != "":
			live.Succeed(known)
			live.Rewritten = known.Lost
		default:
			live.Succeed(known)
			if !live.SameColumns(known) || live.Engine != known.Engine || !slices.Equal(live.Identity(), known.Identity()) {
				live.Rewritten = "its definition changed in a way that the binlog did not show"
			}
		}
		if !live.SameActions(known) {
			miscascaded = append(miscascaded, name)
		}
		s.schema[name] = live
	}
	const reason = "a foreign key that the binlog did not show may have changed its rows"
	stale := map[change.TableID]string{}
	for _, name := range miscascaded {
		for _, id := range append(s.schema.Descendants(name), s.schema[name].ID) {
			stale[id] = reason
		}
	}
	return s.define(stale)
}
