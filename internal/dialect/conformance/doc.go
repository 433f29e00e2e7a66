// Package conformance holds the tests that every SQL target has to pass.
package conformance
