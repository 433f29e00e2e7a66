package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	pg "tailrace/internal/dialect/postgres"
)

const (
	// quietLockSQL is for locks that hold up no reader or writer. It outlasts the
	// second after which autovacuum gives way.
	quietLockSQL = "SET LOCAL lock_timeout = '1500ms'"
	// briefLockSQL is for locks that the application queues behind.
	briefLockSQL = "SET LOCAL lock_timeout = '200ms'"

	firstRetry, longestRetry = 250 * time.Millisecond, 30 * time.Second
)

// setback is a failed attempt to change how a relation is published.
type setback struct {
	reason string
	busy   bool
	pause  time.Duration
	retry  time.Time
}

// publish brings the publication in line with the catalog as far as it can, and
// returns the catalog as it then is.
func (s *session) publish(ctx context.Context, slotExists bool) (*survey, error) {
	const attempts = 4
	for attempt := 1; ; attempt++ {
		found, err := s.takeSurvey(ctx, s.control)
		if err != nil {
			return nil, err
		}
		if !found.publication.exists && slotExists {
			return nil, lostHistory("the publication was dropped")
		}
		if statement := s.publicationSQL(found); statement != "" {
			if _, err := s.control.Exec(ctx, statement); err != nil {
				return nil, fmt.Errorf("set up the publication: %w, or %s", pg.Classify(err), capture.RemedySetup)
			}
			continue
		}
		if attempt >= attempts {
			return found, nil
		}
		if acted, err := s.carryOut(ctx, found, slotExists); err != nil || !acted {
			return found, err
		}
	}
}

func (s *session) carryOut(ctx context.Context, found *survey, slotExists bool) (acted bool, err error) {
	s.retryDue = time.Time{}
	attempt := func(relation uint32, act func() error) {
		if err == nil && time.Now().After(s.setbacks[relation].retry) {
			acted, err = true, s.noteOutcome(relation, pg.Classify(act()))
		}
		if last, failed := s.setbacks[relation]; failed && (s.retryDue.IsZero() || last.retry.Before(s.retryDue)) {
			s.retryDue = last.retry
		}
	}
	known := found.publication
	keep := map[uint32]bool{}
	for _, table := range found.tables {
		plan := s.planTable(found, table)
		for _, leaf := range table.Leaves {
			keep[leaf.OID] = true
		}
		if plan.obstacle == "" {
			newcomers := s.newcomers(found, plan, slotExists)
			if len(plan.add)+len(plan.widen) > 0 {
				attempt(table.OID, func() error { return s.publishTable(ctx, plan, known, newcomers, slotExists) })
			}
		}
		// Leaving the publication needs no lock that a busy table would deny.
		if _, failed := s.setbacks[table.OID]; failed || plan.obstacle != "" {
			for _, leaf := range plan.unsafe {
				keep[leaf.OID] = known.members[leaf.OID] == nil
			}
		}
	}
	for _, relation := range known.touched() {
		if !keep[relation] && known.owned {
			// The complement keeps this apart from a setback in publishing the same relation.
			attempt(^relation, func() error { return s.release(ctx, s.control, known, relation) })
		}
	}
	return acted, err
}

// noteOutcome backs off from a relation that the server refuses to change, and returns any other error.
func (s *session) noteOutcome(relation uint32, err error) error {
	if _, refused := errors.AsType[*pg.ServerError](err); !refused || s.control.IsClosed() {
		delete(s.setbacks, relation)
		return err
	}
	pause := min(max(2*s.setbacks[relation].pause, firstRetry), longestRetry)
	s.setbacks[relation] = setback{reason: err.Error(), busy: pg.IsBusy(err), pause: pause, retry: time.Now().Add(pause)}
	return nil
}

func (s *session) publishTable(ctx context.Context, plan *tablePlan, known *publication, newcomers []*pg.Relation, slotExists bool) error {
	priors := maps.Clone(known.priors)
	script := slices.Concat([]string{
		// Markers are flushed, and with them all that came before.
		"SET LOCAL synchronous_commit = off", "SET LOCAL idle_in_transaction_session_timeout = " + pg.Literal(pg.LockLease),
		quietLockSQL, "LOCK TABLE " + listLeaves(slices.Concat(plan.add, plan.widen)) + " IN SHARE UPDATE EXCLUSIVE MODE", briefLockSQL,
	}, s.statements(plan, known, priors, slotExists))
	publish := func(pgx.Tx) error {
		if _, err := s.control.Exec(ctx, strings.Join(script, "; ")); err != nil {
			return err
		}
		return s.admit(ctx, newcomers)
	}
	var err error
	if len(newcomers) == 0 {
		err = publish(nil) // One query is one transaction.
	} else {
		err = pgx.BeginFunc(ctx, s.control, publish)
	}
	if err != nil {
		return err
	}
	known.priors = priors
	for _, leaf := range plan.widen {
		s.options.Logger.Info("set REPLICA IDENTITY FULL so that updates and deletes can be followed; teardown puts it back", "table", leaf.String())
	}
	return nil
}

// touched lists the relations that are published or whose identity was replaced.
func (p *publication) touched() []uint32 {
	relations := slices.AppendSeq(slices.Collect(maps.Keys(p.members)), maps.Keys(p.priors))
	slices.Sort(relations)
	return slices.Compact(relations)
}

// releasedSQL finds a relation's name, and whether it is FULL for Tailrace's sake alone.
const releasedSQL = `
SELECT c.oid::regclass::text,
	c.relreplident = 'f' AND NOT EXISTS (
		SELECT FROM pg_publication_tables t JOIN pg_namespace n ON n.nspname = t.schemaname
		JOIN pg_class p ON p.relnamespace = n.oid AND p.relname = t.tablename
		WHERE t.pubname <> $2 AND (p.oid = c.oid OR p.oid IN (SELECT relid FROM pg_partition_ancestors(c.oid)))),
	EXISTS (SELECT FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid WHERE x.indrelid = c.oid AND i.relname = $3)
FROM pg_class c WHERE c.oid = $1`

// release takes a relation out of the publication, and then puts its identity back.
func (src *Source) release(ctx context.Context, conn *pgx.Conn, known *publication, relation uint32) error {
	prior, noted := known.priors[relation]
	var name string
	var restore, hasIndex bool
	err := conn.QueryRow(ctx, releasedSQL, relation, src.name, prior.Index).Scan(&name, &restore, &hasIndex)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	run := func(script ...string) error {
		_, err := conn.Exec(ctx, strings.Join(script, "; ")) // One query is one transaction.
		return err
	}
	if name != "" && known.members[relation] != nil {
		if err := run(quietLockSQL, src.alterPublication("DROP TABLE ONLY "+name)); err != nil {
			return err
		}
		delete(known.members, relation)
	}
	if !noted {
		return nil
	}
	priors := maps.Clone(known.priors)
	delete(priors, relation)
	script := []string{src.noteSQL(priors)}
	if restore {
		identity := "DEFAULT"
		if prior.Kind == "n" {
			identity = "NOTHING"
		} else if hasIndex {
			identity = "USING INDEX " + pg.Quote(prior.Index)
		}
		script = append(script, quietLockSQL, "LOCK TABLE ONLY "+name+" IN SHARE UPDATE EXCLUSIVE MODE",
			briefLockSQL, "ALTER TABLE ONLY "+name+" REPLICA IDENTITY "+identity)
	}
	if err := run(script...); err != nil {
		return fmt.Errorf("put back the replica identity of %s: %w", name, pg.Classify(err))
	}
	known.priors = priors
	return nil
}
