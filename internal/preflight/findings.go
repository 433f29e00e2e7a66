// Package preflight holds what the checks of all sources and targets share.
package preflight

import (
	"fmt"
	"strings"

	"tailrace/internal/fault"
)

// Findings are what a check has to say of one database.
type Findings struct {
	// Problems would stop the work or a table. Each names its fix.
	Problems []error
	// Warnings stop nothing, but are risks or surprises. Each names its fix, if it has one.
	Warnings []string
	// Notes are plain facts, such as how the connection is protected.
	Notes []string
}

// Require adds a problem of a setting or right, unless the condition is met.
func (f *Findings) Require(met bool, format string, args ...any) {
	if !met {
		f.Problems = append(f.Problems, fault.Setting(format, args...))
	}
}

// Warn adds a warning.
func (f *Findings) Warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// Note adds a note.
func (f *Findings) Note(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// Add appends other findings.
func (f *Findings) Add(other Findings) {
	f.Problems = append(f.Problems, other.Problems...)
	f.Warnings = append(f.Warnings, other.Warnings...)
	f.Notes = append(f.Notes, other.Notes...)
}

// Some lists the first few names, and counts the rest.
func Some(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
