//go:build !cgo

package duckdb

import (
	"log/slog"

	"tailrace/internal/dialect"
)

// NewJobDatabase returns a database that cannot be opened.
func NewJobDatabase(func() (string, error), *slog.Logger) dialect.JobDatabase { return missing{} }

func (missing) JobSyntax() dialect.JobSyntax {
	return dialect.JobSyntax{Parameter: func(int, dialect.Value) string { return "?" }}
}
