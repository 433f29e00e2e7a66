// Package fault sorts errors by what can be done about them. An error with no
// mark, such as a lost connection, is retried.
package fault

import (
	"errors"
	"fmt"
)

type class int

const (
	setting class = iota
	table
	usage
)

type marked struct {
	error
	class class
}

func (m marked) Unwrap() error { return m.error }

func is(err error, c class) bool {
	m, found := errors.AsType[marked](err)
	return found && m.class == c
}

// Setting formats an error that lasts until someone changes a password, right or
// setting. At start-up it stops the program. The text names the fix.
func Setting(format string, args ...any) error { return marked{fmt.Errorf(format, args...), setting} }

// IsSetting reports whether err came from [Setting].
func IsSetting(err error) bool { return is(err, setting) }

// Table formats an error that concerns one table and will recur if the same
// statement is tried again. The other tables go on.
func Table(format string, args ...any) error { return marked{fmt.Errorf(format, args...), table} }

// PastLimit is [Table] for a server's refusal of a row, key or table that is too large for it.
func PastLimit(refusal error) error {
	return Table("%w: that is a limit of the server, so leave columns out with `exclude`, or the table with `tables`", refusal)
}

// IsTable reports whether err came from [Table].
func IsTable(err error) bool { return is(err, table) }

// Usage formats an error in the command line or the config, which exits with 2.
func Usage(format string, args ...any) error { return marked{fmt.Errorf(format, args...), usage} }

// IsUsage reports whether err came from [Usage].
func IsUsage(err error) bool { return is(err, usage) }
