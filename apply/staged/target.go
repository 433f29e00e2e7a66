package staged

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"tailrace/internal/dialect"
	"tailrace/subscribe"
)

// Target is a SQL database as one subscriber sees it.
type Target struct {
	dialect.Database
	// Rules shape the tables. They are set before any use.
	Rules      subscribe.Rules
	subscriber string
	// owner tells this process's applier from any other. Owners sort by when they started.
	owner string

	// These are set by the first Claim.
	id, defaultSchema            string
	subscribers, tables, rejects *dialect.Table
}

// New does not connect.
func New(database dialect.Database, subscriber string) *Target {
	return &Target{Database: database, subscriber: subscriber, owner: fmt.Sprintf("%019d%s", time.Now().UnixNano(), rand.Text())}
}

// Subscriber is the name that was given to [New].
func (t *Target) Subscriber() string { return t.subscriber }

// Session is a connection to the target.
type Session struct {
	dialect.Session
	*Target
	// holders has the tables of other subscribers by slot, once they have been asked for.
	holders map[string]*Holder
	// hadRejects is nil until asked for. Rejects that come later are newer than any load that this session publishes.
	hadRejects *bool
	// blame is set during [Session.Ahead].
	blame func(error) error
}

// Open lends a session until its Release.
func (t *Target) Open(ctx context.Context) (*Session, error) {
	session, err := t.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &Session{Session: session, Target: t}, nil
}

// Begin is Open with a transaction.
func (t *Target) Begin(ctx context.Context) (*Session, error) {
	session, err := t.Open(ctx)
	if err != nil {
		return nil, err
	}
	if err := session.Session.Begin(ctx); err != nil {
		session.Release()
		return nil, err
	}
	return session, nil
}

func (s *Session) execf(ctx context.Context, format string, args ...any) error {
	_, err := s.Exec(ctx, fmt.Sprintf(format, args...))
	return err
}

// Drop removes one of Tailrace's own tables, if it exists.
func (s *Session) Drop(ctx context.Context, name dialect.Name) error {
	return s.execf(ctx, "DROP TABLE IF EXISTS %s", name.SQL(s))
}

// Empty deletes a table's rows. Unlike TRUNCATE that lets readers go on and can be rolled back.
func (s *Session) Empty(ctx context.Context, name dialect.Name) error {
	return s.execf(ctx, "DELETE FROM %s", name.SQL(s))
}

// HasRows is false for a table that does not exist.
func (s *Session) HasRows(ctx context.Context, name dialect.Name) (bool, error) {
	if table, err := s.Describe(ctx, name); table == nil {
		return false, err
	}
	rows, err := s.Query(ctx, s.AnyRow(name.SQL(s)))
	return len(rows) > 0, err
}

// equal is the condition that columns of t equal the staged columns of s, in order.
func (s *Session) equal(columns, staged []dialect.Column) string {
	return dialect.Join(columns, " AND ", func(i int, column dialect.Column) string {
		return s.Equal(column, "t."+s.Quote(column.Name), "s."+staged[i].Name)
	})
}
