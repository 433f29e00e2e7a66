//go:build !cgo

package duckdb

import (
	"context"
	"log/slog"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

var errMissing = fault.Setting("this build of Tailrace has no DuckDB: build it with CGO_ENABLED=1 and a C compiler")

type missing struct{ dialect.Standard }

// NewTarget returns a target that cannot be opened.
func NewTarget(func() (string, error), *slog.Logger) dialect.Database { return missing{} }

func (missing) Traits() dialect.Traits                             { return dialect.Traits{} }
func (missing) Fits(change.Type) func([]byte) bool                 { return nil }
func (missing) Acquire(context.Context) (dialect.Session, error)   { return nil, errMissing }
func (missing) Snapshot(context.Context) (dialect.Snapshot, error) { return nil, errMissing }
func (missing) Close() error                                       { return nil }
