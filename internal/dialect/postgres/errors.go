package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"tailrace/internal/fault"
	"tailrace/internal/silence"
)

// ServerError is an error that the server sent, without the row values it quoted.
type ServerError struct {
	Code    string
	Message string
}

func (e *ServerError) Error() string { return fmt.Sprintf("%s (SQLSTATE %s)", e.Message, e.Code) }

// remedies are for the errors that last until someone changes a password, right or setting.
var remedies = map[string]string{
	wrongPassword: "correct the user name or password",
	"28000":       "correct the user name, or allow the connection in pg_hba.conf",
	"3D000":       "create the database, or correct its name in the URL",
	"42501":       "grant the user that right",
	"25006":       "use a server and a user that can write",
}

// Classify marks an error as [fault.Setting] or [fault.Table] where it is one,
// and removes the row values that the server quoted. Call it before wrapping.
func Classify(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fault.Setting("%w: give the server's authority as sslrootcert in the URL", err)
	}
	if errors.Is(err, pgconn.ErrConnClosed) && !errors.Is(err, silence.ErrSilent) { // The driver has dropped the cause.
		return fmt.Errorf("%w: the server has gone, or %w", err, silence.ErrSilent)
	}
	sent, found := errors.AsType[*pgconn.PgError](err)
	if !found || len(sent.Code) != len("00000") {
		return fault.Unreachable(err)
	}
	plain := &ServerError{Code: sent.Code, Message: sent.Message}
	if remedy := remedies[sent.Code]; remedy != "" {
		return fault.Setting("%w: %s", plain, remedy)
	}
	switch sent.Code[:2] {
	case "22": // Data exceptions quote the value in the message; other classes do in the detail.
		if at := strings.IndexAny(sent.Message, `":0123456789`); at >= 0 {
			plain.Message = sent.Message[:at] + "…"
		}
	case "P0": // A trigger's own message can hold anything.
		plain.Message = "a trigger or function raised an error"
	case "0A", "21", "23", "27", "2B", "3F", "42", "44", "54":
	default:
		return plain
	}
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting {
		return fault.Setting("%w: correct the options in the URL", plain)
	}
	if sent.Code[:2] == "54" {
		return fault.PastLimit(plain)
	}
	return fault.Table("%w", plain)
}

// Code is the SQLSTATE of an error, classified or not, or "".
func Code(err error) string {
	if classified, found := errors.AsType[*ServerError](err); found {
		return classified.Code
	}
	if sent, found := errors.AsType[*pgconn.PgError](err); found {
		return sent.Code
	}
	return ""
}

// The SQLSTATEs that callers tell apart.
const (
	UndefinedTable  = "42P01"
	UndefinedColumn = "42703"
	UndefinedObject = "42704"
	NoPrivilege     = "42501"
	wrongPassword   = "28P01"
	uniqueViolation = "23505"
	duplicateSchema = "42P06"
)

// IsBusy reports whether a statement gave up waiting for a lock.
func IsBusy(err error) bool {
	const lockNotAvailable, deadlock = "55P03", "40P01"
	return Code(err) == lockNotAvailable || Code(err) == deadlock
}
