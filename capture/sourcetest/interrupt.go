package sourcetest

import (
	"context"
	"errors"

	"tailrace/capture"
	"tailrace/change"
)

var errInterrupted = errors.New("the log refused a record")

// refusing is a log that stops capture at a record, and does not take it.
type refusing struct {
	capture.Writer
	refuses func(*change.Record) bool
	stop    func()
}

func (r refusing) Append(record *change.Record) error {
	if r.refuses(record) {
		r.stop()
		return errInterrupted
	}
	return r.Writer.Append(record)
}

// Interrupt runs SQL while capture is stopped, and then capture until it writes a record of that kind, which is lost.
func (h *Harness) Interrupt(script string, at change.RecordKind) {
	h.t.Helper()
	h.Stop()
	h.Run(script)
	ctx, cancel := context.WithTimeout(h.t.Context(), patience)
	defer cancel()
	log := refusing{h.log, func(record *change.Record) bool { return record.Kind == at }, cancel}
	if err := capture.Into(h.Source(), log).Run(ctx); !errors.Is(ctx.Err(), context.Canceled) {
		h.t.Fatalf("capture ended with %v", err)
	}
}
