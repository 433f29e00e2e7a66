package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/spec"
)

// destination is where a copy puts one table, as the step finds it.
type destination struct {
	source   *change.Table
	db       *database
	name     dialect.Name
	existing *dialect.Table
	// occupied is set only where rows stand in the way.
	occupied bool
}

// makeRoom empties the tables that are replaced, each before those that it may refer to.
// It refuses one that holds rows unless the job says what to do about them.
func (c copier) makeRoom(ctx context.Context, tables []*change.Table) error {
	if !c.to.Database.Given() || c.preview != nil {
		return nil
	}
	destinations := make([]destination, len(tables))
	for i, table := range tables {
		if err := c.about(table, func() error { return c.locate(&destinations[i], table) }); err != nil {
			return err
		}
	}
	looking, lookCtx := errgroup.WithContext(ctx)
	looking.SetLimit(defaultWriters)
	for i := range destinations {
		looking.Go(func() error { return c.lookAt(lookCtx, &destinations[i]) })
	}
	if err := looking.Wait(); err != nil {
		return err
	}
	c.described = map[string]*dialect.Table{}
	for _, to := range slices.Backward(destinations) {
		c.described[to.db.tableKey(to.name)] = to.existing
		if !to.occupied {
			continue
		} else if c.to.Mode == "" {
			return fmt.Errorf("copy %s: the table %s holds rows: set mode to insert, upsert or replace", to.source, to.name)
		} else if err := c.within(ctx, to.db, func(s session) error { return c.empty(ctx, s, to.name) }); err != nil {
			return fmt.Errorf("copy %s: %w", to.source, err)
		}
	}
	return nil
}

func (c copier) locate(to *destination, source *change.Table) (err error) {
	to.source = source
	if to.db, err = c.database(c.to.Database); err != nil {
		return err
	}
	if to.name, err = c.targetName(to.db, c.to, source); err != nil {
		return err
	}
	if from, _ := c.database(c.from.Database); from == to.db && strings.EqualFold(to.name.Table, source.Name) &&
		(to.name.Schema == source.Schema || to.name.Schema == "" && source.InDefaultSchema) {
		return errors.New("the table would be copied onto itself: give `to` another table, such as old_${table}")
	}
	return nil
}

func (c copier) lookAt(ctx context.Context, to *destination) error {
	inTheWay := c.step.CommitEvery == 0 && (c.to.Mode == "" || c.to.Mode == spec.Replace && c.step.Writers <= 1)
	if err := to.db.use(ctx, c.transactionIn(to.db), func(s session) (err error) {
		if to.existing, err = s.typed(ctx, to.name); err != nil || to.existing == nil || !inTheWay {
			return err
		}
		rows, err := s.Query(ctx, s.AnyRow(to.name.SQL(s)))
		to.occupied = len(rows) > 0
		return err
	}); err != nil {
		return fmt.Errorf("copy %s: %w", to.source, err)
	}
	return nil
}
