// Package relay lends a source's snapshots to a subscriber that runs elsewhere.
// Only the process that captures a source can tell where in the log a snapshot is.
package relay

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"tailrace/capture"
	"tailrace/change"
)

// Call has a [Server] handle a request, and passes on each reply, which is valid only during that call.
type Call func(ctx context.Context, request []byte, receive func([]byte) error) error

// The things that a request can ask for. An empty reply says that the table has changed.
const (
	// hold is answered with a held, and lasts as long as the snapshot.
	hold = "hold"
	// split and resplit are answered with a list of parts, read and lookup with rows.
	split, resplit, read, lookup = "split", "resplit", "read", "lookup"
)

type request struct {
	Do         string        `json:"do"`
	Snapshot   string        `json:"snapshot,omitempty"`
	Table      *change.Table `json:"table,omitempty"`
	Ranges     []string      `json:"ranges,omitempty"`
	Part       int           `json:"part,omitempty"`
	Identities []byte        `json:"identities,omitempty"`
}

type held struct {
	Snapshot string `json:"snapshot"`
	Log      string `json:"log"`
	// Cut is the last Commit that it sees, or 0 if it lags the log.
	Cut     change.Offset `json:"cut"`
	Resumes bool          `json:"resumes"`
}

type part struct {
	Number        int    `json:"number"`
	Range         string `json:"range"`
	EstimatedRows int64  `json:"estimated_rows"`
}

func (call Call) ask(ctx context.Context, r request, receive func([]byte) error) error {
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return call(ctx, encoded, func(reply []byte) error {
		if len(reply) == 0 {
			return capture.ErrTableChanged
		}
		return receive(reply)
	})
}

type snapshot struct {
	held
	call    Call
	release context.CancelFunc
	holding sync.WaitGroup
}

// Snapshot takes one of the source whose log has that id. It is a [capture.Placed].
func (call Call) Snapshot(ctx context.Context, log string) (capture.Snapshot, error) {
	s, outcome := &snapshot{call: call}, make(chan error, 2)
	holding, release := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, release)()
	s.release = release
	s.holding.Go(func() {
		outcome <- errors.Join(call.ask(holding, request{Do: hold}, func(reply []byte) error {
			outcome <- json.Unmarshal(reply, &s.held)
			return nil
		}), ctx.Err())
	})
	err := <-outcome
	if err == nil && s.Log != log {
		err = errors.New("the source has begun another log")
	}
	if err != nil {
		s.Close()
		return nil, err
	} else if s.Resumes {
		return resumer{s}, nil
	}
	return s, nil
}

func (s *snapshot) Sees(commit change.Offset) bool { return commit <= s.Cut }

func (*snapshot) Contains(change.Position) bool { return false }

func (s *snapshot) Close() {
	s.release()
	s.holding.Wait()
}

func (s *snapshot) Split(ctx context.Context, table *change.Table) ([]capture.Part, error) {
	return s.parts(ctx, request{Do: split, Snapshot: s.Snapshot, Table: table})
}

func (s *snapshot) parts(ctx context.Context, r request) (parts []capture.Part, err error) {
	var listed []part
	err = s.call.ask(ctx, r, func(reply []byte) error { return json.Unmarshal(reply, &listed) })
	for _, p := range listed {
		parts = append(parts, capture.Part{Range: p.Range, EstimatedRows: p.EstimatedRows, Read: func(ctx context.Context, emit func(change.Rows) error) error {
			return s.rows(ctx, request{Do: read, Snapshot: s.Snapshot, Part: p.Number}, emit)
		}})
	}
	return parts, err
}

func (s *snapshot) rows(ctx context.Context, r request, emit func(change.Rows) error) error {
	return s.call.ask(ctx, r, func(reply []byte) error { return emit(reply) })
}

type resumer struct{ *snapshot }

func (s resumer) Resplit(ctx context.Context, table *change.Table, ranges []string) ([]capture.Part, error) {
	return s.parts(ctx, request{Do: resplit, Snapshot: s.Snapshot, Table: table, Ranges: ranges})
}

func (s resumer) Lookup(ctx context.Context, table *change.Table, identities change.Rows, emit func(change.Rows) error) error {
	return s.rows(ctx, request{Do: lookup, Snapshot: s.Snapshot, Table: table, Identities: identities}, emit)
}
