package duckdb

// The driver exports all of DuckDB's symbols for the sake of extensions, of which
// Tailrace loads none. Their table would take 6 MB of memory in every process.

// #cgo LDFLAGS: -Wl,--no-export-dynamic
import "C"
