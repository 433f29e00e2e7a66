package fault

import (
	"errors"
	"net"
	"slices"
	"strings"
)

type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// Error is one line, though a driver may give one for each attempt, and the same one with and without TLS.
func (u unreachable) Error() string {
	attempts := slices.Compact(strings.Split(u.error.Error(), "\n\t"))
	text := strings.Replace(strings.Join(attempts, "; "), ":; ", ": ", 1)
	return text + ": check that the server is running, and the host and port in the URL"
}

// Unreachable adds the remedy to a failure to find or dial a server, and returns other errors as they are.
// It adds no mark, since the server may come back.
func Unreachable(err error) error {
	_, explained := errors.AsType[unreachable](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	operation, found := errors.AsType[*net.OpError](err)
	if !explained && (unresolved || found && operation.Op == "dial") {
		return unreachable{err}
	}
	return err
}
