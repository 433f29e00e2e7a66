package parquet

import (
	"context"

	"tailrace/change"
	"tailrace/internal/preflight"
	"tailrace/jobs/format"
)

// Check leaves out the rights on a bucket, which only a write puts to the test.
func (t *target) Check(_ context.Context, tables []*change.Table) (findings preflight.Findings, err error) {
	l, err := t.layout()
	switch store := l.store.(type) {
	case directory:
		findings.Directory(string(store))
	case *bucket:
		endpoint, protection := store.client.EndpointURL(), preflight.Plain
		if endpoint.Scheme == "https" {
			protection = preflight.Verified
		}
		findings.Connection(endpoint.Host, protection, "give an endpoint that starts with https://")
	}
	findings.Fallbacks(tables, func(table *change.Table, at int) bool { return format.IsParquetText(table.Columns[at].Type) })
	return findings, err
}
