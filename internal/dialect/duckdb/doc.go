// Package duckdb holds all that is known about DuckDB, which is a target only. It needs cgo.
package duckdb
