package relay

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/jobs/load"
)

// Server lends snapshots. Any goroutine may use it.
type Server struct {
	// Log is the id of the log, and Take returns a snapshot with the last Commit that it sees, or else 0.
	Log    string
	Take   func(context.Context) (capture.Snapshot, change.Offset, error)
	Limits *load.Limits
	// Hidden lists the positions of a table's columns that must not leave this process.
	Hidden func(*change.Table) []int

	mu    sync.Mutex
	loans map[string]*loan
}

// loan is a snapshot that a caller holds.
type loan struct {
	capture.Snapshot
	held  context.Context
	users sync.WaitGroup
	// parts are numbered by their positions. The server's lock guards them.
	parts []lentPart
}

type lentPart struct {
	capture.Part
	table *change.Table
}

var errGone = errors.New("the source's daemon no longer has the snapshot")

// Handle is a [Call].
func (s *Server) Handle(ctx context.Context, encoded []byte, reply func([]byte) error) error {
	var r request
	if err := json.Unmarshal(encoded, &r); err != nil {
		return fmt.Errorf("read a request for a snapshot: %w", err)
	} else if r.Do == hold {
		return s.hold(ctx, reply)
	}
	s.mu.Lock()
	l := s.loans[r.Snapshot]
	if l != nil {
		l.users.Add(1)
		defer l.users.Done()
	}
	s.mu.Unlock()
	if l == nil {
		return errGone
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.held, cancel)()
	err := s.use(ctx, l, &r, reply)
	if errors.Is(err, capture.ErrTableChanged) {
		return reply(nil)
	} else if err != nil && l.held.Err() != nil {
		return errGone
	}
	return err
}

func (s *Server) hold(ctx context.Context, reply func([]byte) error) error {
	taken, cut, err := s.Take(ctx)
	if err != nil {
		return err
	}
	defer taken.Close()
	ctx, cancel := context.WithCancel(ctx)
	l, about := &loan{Snapshot: taken, held: ctx}, held{Snapshot: rand.Text(), Log: s.Log, Cut: cut}
	_, about.Resumes = taken.(capture.Resumer)
	s.mu.Lock()
	if s.loans == nil {
		s.loans = make(map[string]*loan)
	}
	s.loans[about.Snapshot] = l
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		delete(s.loans, about.Snapshot)
		s.mu.Unlock()
		cancel()
		l.users.Wait()
	}()
	if err := replyJSON(about, reply); err != nil {
		return err
	}
	<-ctx.Done()
	return errGone
}

func replyJSON[Reply held | []part](content Reply, reply func([]byte) error) error {
	encoded, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return reply(encoded)
}

func (s *Server) use(ctx context.Context, l *loan, r *request, reply func([]byte) error) (err error) {
	var parts []capture.Part
	s.mu.Lock()
	lent := l.parts
	s.mu.Unlock()
	switch resumer, resumes := l.Snapshot.(capture.Resumer); {
	case r.Do == read && r.Part >= 0 && r.Part < len(lent):
		p := lent[r.Part]
		return s.Limits.WithConnection(ctx, func() error { return p.Read(ctx, s.sender(ctx, p.table, reply)) })
	case r.Do == lookup && resumes && r.Table != nil:
		return s.Limits.WithConnection(ctx, func() error { return resumer.Lookup(ctx, r.Table, r.Identities, s.sender(ctx, r.Table, reply)) })
	case r.Do == resplit && resumes && r.Table != nil:
		parts, err = resumer.Resplit(ctx, r.Table, r.Ranges)
	case r.Do == split && r.Table != nil:
		parts, err = l.Split(ctx, r.Table)
	default:
		return errors.New("the source's daemon does not know this request: run one version of Tailrace on all hosts")
	}
	if err != nil {
		return err
	}
	var listed []part
	s.mu.Lock()
	for _, p := range parts {
		listed, l.parts = append(listed, part{len(l.parts), p.Range, p.EstimatedRows}), append(l.parts, lentPart{p, r.Table})
	}
	s.mu.Unlock()
	return replyJSON(listed, reply)
}

// sender passes on a table's rows at the source's pace, with NULL for what is hidden.
func (s *Server) sender(ctx context.Context, table *change.Table, reply func([]byte) error) func(change.Rows) error {
	hidden := s.Hidden(table)
	var blanked change.Rows
	var cells []change.Cell
	return func(rows change.Rows) error {
		if len(rows) == 0 {
			return nil
		} else if err := s.Limits.PaceRows(ctx, rows); err != nil {
			return err
		} else if len(hidden) == 0 {
			return reply(rows)
		}
		blanked = blanked[:0]
		for row := range rows.All() {
			cells = row.Cells(cells)
			for _, at := range hidden {
				cells[at] = change.Null
			}
			blanked = change.BeginRow(blanked, len(cells))
			for _, cell := range cells {
				blanked = append(blanked, cell...)
			}
		}
		return reply(blanked)
	}
}
