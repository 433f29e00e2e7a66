//go:build cgo

package demo

import _ "github.com/duckdb/duckdb-go/v2" // The comparison reads the warehouse through DuckDB's own driver.
