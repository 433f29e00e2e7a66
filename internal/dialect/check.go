package dialect

import (
	"context"

	"tailrace/internal/preflight"
)

// Checker is a further ability of the sessions of an engine that has a server.
type Checker interface {
	// Check reports on the connection and the settings, and on the rights that it
	// takes to create and write these tables, Tailrace's own among them. It changes nothing.
	Check(ctx context.Context, tables []Name) (preflight.Findings, error)
}
