package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/jobs/spec"
)

const defaultWriters = 4

// writeStaged has several sessions fill a table that then takes the target's name, or is inserted into it.
func (t *target) writeStaged(ctx context.Context, into *sink) error {
	name, stage := t.table.Name, *t.table
	t.dropLeftStages(ctx, t.db)
	stage.Name.Table = t.stagePrefix() + strings.ToLower(rand.Text()[:12])
	if t.exists {
		stage.Key = nil
	}
	t.cleanups = append(t.cleanups, func() {
		if t.exists || !t.committed {
			t.dropStage(ctx, t.db, stage.Name)
		}
	})
	if into.writers, into.parallel = t.step.Writers, !t.db.syntax.OneSession; into.parallel {
		into.writers = cmp.Or(into.writers, defaultWriters)
	}
	into.drain = func(ctx context.Context, rows change.RowReader) error {
		return t.db.use(ctx, nil, func(s session) error { return s.Append(ctx, &stage, rows) })
	}
	into.finish = func(ctx context.Context) error {
		return t.db.use(ctx, nil, func(s session) error { return s.Index(ctx, &stage) })
	}
	publish := publisher{t.db, rankDDL, func(s session) error { return s.Rename(ctx, stage.Name, name.Table) }}
	if t.exists {
		publish = publisher{t.db, rankRows, func(s session) error {
			_, err := s.Exec(ctx, t.insertInto()+"SELECT "+dialect.Names(s, stage.Columns)+" FROM "+stage.Name.SQL(s))
			return err
		}}
	}
	if t.exists && t.mode == spec.Replace {
		// Later tables are emptied first, as they may refer to earlier ones.
		t.publishers = append(t.publishers, publisher{t.db, -1 - len(t.publishers), func(s session) error { return t.empty(ctx, s, name) }})
	}
	t.publishers = append(t.publishers, publish)
	return t.db.use(ctx, nil, func(s session) error { return s.Create(ctx, &stage) })
}

func (f *frame) dropStage(ctx context.Context, db *database, stage dialect.Name) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if err := db.use(ctx, nil, func(s session) error {
		_, err := s.Exec(ctx, "DROP TABLE IF EXISTS "+stage.SQL(s))
		return err
	}); err != nil {
		f.warn(fmt.Sprintf("the staging table %s is left until the next run: %v", stage, err))
	}
}

func (f *frame) stagePrefix() string { return dialect.OwnName("job", f.journal.id) + "_" }

// dropLeftStages removes those of a run that was killed. No other run of the job can be under way.
func (f *frame) dropLeftStages(ctx context.Context, db *database) {
	db.swept.Do(func() {
		var tables [][]string
		if err := db.use(ctx, nil, func(s session) (err error) {
			tables, err = s.Query(ctx, db.syntax.Tables)
			return err
		}); err != nil {
			f.warn(fmt.Sprintf("cannot look for staging tables that a killed run has left: %v", err))
		}
		for _, table := range tables {
			if strings.HasPrefix(table[1], f.stagePrefix()) {
				f.dropStage(ctx, db, dialect.Name{Schema: table[0], Table: table[1]})
			}
		}
	})
}
