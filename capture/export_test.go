package capture

import (
	"context"
	"io"
	"testing"

	"tailrace/change"
	"tailrace/internal/fault"
)

type brokenSnapshot struct{ Snapshot }

func (brokenSnapshot) Split(context.Context, *change.Table) ([]Part, error) {
	return []Part{{Read: func(context.Context, func(change.Rows) error) error { return io.ErrUnexpectedEOF }}}, nil
}

func TestLostExportIsNotRetried(t *testing.T) {
	parts, err := frozenSnapshot{brokenSnapshot{}}.Split(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := parts[0].Read(t.Context(), nil); !fault.IsSetting(err) {
		t.Fatalf("a lost connection gives %v, which would be retried for ever", err)
	}
}
