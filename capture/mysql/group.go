package mysql

import (
	"bytes"
	"context"
	"time"

	"tailrace/capture/mysql/binlog"
	"tailrace/change"
)

// group is the transaction, or the lone statement, that is being read.
type group struct {
	binlog.Group
	open  bool
	start place
	// wrote says that the feed has records of it.
	wrote bool
	// redefines says that it holds DDL on a table that matters.
	redefines bool
	// undoes says that some of its rows were rolled back, so that it has to be read again.
	undoes bool
	stale  map[change.TableID]string
	// witness is nil unless a snapshot was being located when it began.
	witness *witness
}

// verb is a statement that only steers a transaction.
type verb int

const (
	noVerb verb = iota
	verbBegin
	verbCommit
	verbRollback
	verbSavepoint
	verbRollbackTo
	verbXAStart
	verbXAEnd
	verbXACommit
	verbXARollback
)

// verbs are spelt as the server logs them. Those that end in a space take an argument.
var verbs = [...]string{
	verbBegin: "BEGIN", verbCommit: "COMMIT", verbRollback: "ROLLBACK", verbSavepoint: "SAVEPOINT ", verbRollbackTo: "ROLLBACK TO ",
	verbXAStart: "XA START ", verbXAEnd: "XA END ", verbXACommit: "XA COMMIT ", verbXARollback: "XA ROLLBACK ",
}

func verbOf(event *binlog.Event) (v verb, argument []byte) {
	if event.Type != binlog.Query {
		return noVerb, nil
	}
	statement, _ := event.Statement() // Whoever applies a malformed one reports it.
	for v, spelling := range verbs {
		argument, found := bytes.CutPrefix(statement.SQL, []byte(spelling))
		if found && spelling != "" && (len(argument) == 0 || spelling[len(spelling)-1] == ' ') {
			return verb(v), argument
		}
	}
	return noVerb, nil
}

// frame finds where groups begin and end, and passes on what lies between.
func (s *stream) frame(ctx context.Context, event *binlog.Event) error {
	switch event.Type {
	case binlog.Idle:
		if !s.group.open {
			s.at.offset = s.offset
		}
		return nil
	case binlog.Rotate, binlog.Format:
		return s.changeFile(event)
	case binlog.Begin:
		return s.begin(event)
	case binlog.Payload:
		return event.Unpack(func(inner *binlog.Event) error { return s.frame(ctx, inner) })
	case binlog.Commit:
		return s.commit(ctx, event)
	case binlog.Prepare:
		return s.prepare(ctx, event)
	default:
		return s.frameContent(ctx, event)
	}
}

func (s *stream) frameContent(ctx context.Context, event *binlog.Event) error {
	g := &s.group
	g.open = true
	switch v, argument := verbOf(event); v {
	case verbBegin, verbXAStart:
		g.Open, g.XA = true, v == verbXAStart
		return nil
	case verbCommit, verbRollback:
		g.undoes = g.undoes || v == verbRollback
		return s.commit(ctx, event)
	case verbXACommit, verbXARollback:
		return s.decide(ctx, event, string(argument), v == verbXACommit)
	case verbRollbackTo:
		g.undoes = true
	default:
	}
	switch {
	case g.XA:
		s.held.add(event)
		return nil
	case g.undoes:
		return nil
	}
	if err := s.apply(ctx, event, false); err != nil || g.Open {
		return err
	}
	return s.commit(ctx, event)
}

func (s *stream) changeFile(event *binlog.Event) error {
	if err := s.abandon(); err != nil {
		return err
	}
	if event.Type == binlog.Format {
		s.at.Created = max(event.Seconds, 1)
	} else if file, offset := event.Rotation(); file != s.at.File {
		s.at.File, s.at.Created, s.offset = file, 0, offset
	}
	s.at.offset, s.at.rest = s.offset, nil
	return nil
}

// abandon drops a group that has no end. A server that crashed has rolled it back.
func (s *stream) abandon() error {
	wrote := s.group.wrote
	s.group.witness.spoil()
	s.group = group{}
	if s.held.take(); !wrote {
		return nil
	}
	return s.feed.Rollback()
}

func (s *stream) begin(event *binlog.Event) (err error) {
	if err := s.abandon(); err != nil {
		return err
	}
	if len(s.bindings) > bindingLimit {
		clear(s.bindings)
	}
	s.group.open, s.group.start = true, place{s.at.File, s.offset - event.Size()}
	s.group.witness = s.source.witness.Load()
	s.group.witness.begin(s)
	s.group.Group, err = event.Group()
	return err
}

func (s *stream) commit(ctx context.Context, last *binlog.Event) error {
	if s.group.undoes || s.group.XA {
		if err := s.replay(ctx, s.group.start, s.held.take()); err != nil {
			return err
		}
	}
	return s.end(last)
}

// end moves the position past the group, and commits what it wrote.
func (s *stream) end(last *binlog.Event) error {
	if s.at.offset = s.offset; s.at.Untriggered != nil && s.at.place().reached(*s.at.Untriggered) {
		s.at.Untriggered, s.at.rest = nil, nil
	}
	if read := s.at.GTIDs; read != nil && s.group.Number != 0 {
		changed, err := read.add(s.group.Group)
		if err != nil {
			return err
		}
		if changed {
			s.at.rest = nil
		}
	} else if read != nil && s.group.start != (place{}) {
		s.at.GTIDs, s.at.rest = nil, nil
	}
	g := s.group
	s.group = group{}
	g.witness.end(s.at.place())
	switch {
	case g.redefines:
		if err := s.feed.Rollback(); err != nil {
			return err
		}
		return s.define(g.stale)
	case g.wrote:
		committed := time.Unix(int64(last.Seconds), 0)
		s.source.Confirm(committed)
		return s.feed.Commit(s.position(), committed)
	default:
		return nil
	}
}

// stale marks tables, once in each group.
func (s *stream) stale(reason string, tables ...change.TableID) error {
	g := &s.group
	for _, id := range tables {
		if id == 0 || g.stale[id] != "" {
			continue
		}
		if g.stale == nil {
			g.stale = map[change.TableID]string{}
		}
		g.stale[id], g.wrote = reason, true
		g.witness.stale(id)
		if err := s.feed.Stale(id, reason); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) staleAll(reason string) error {
	for _, table := range s.feed.Catalog().Sorted() {
		if err := s.stale(reason, table.ID); err != nil {
			return err
		}
	}
	return nil
}
