package sqlserver

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	mssql "github.com/microsoft/go-mssqldb"

	"tailrace/internal/fault"
)

// ServerError is an error that the server sent, without the row values it quoted.
type ServerError struct {
	// Number is that of the first of the server's messages, which names the cause.
	Number  int32
	Message string
}

func (e *ServerError) Error() string {
	return fmt.Sprintf("%s (SQL Server error %d)", e.Message, e.Number)
}

// Errors that callers tell apart.
const (
	UnknownColumn     = 207
	UnknownObject     = 208
	Deadlock          = 1205
	LockTimeout       = 1222
	SnapshotForbidden = 3952
	ChangedByDDL      = 3961
)

const grantRemedy = "grant the user that right"

// remedies are for the errors that last until someone changes a password, right or setting.
var remedies = map[int32]string{
	229: grantRemedy, 230: grantRemedy, 262: grantRemedy, 297: grantRemedy, 300: grantRemedy, 15247: grantRemedy,
	916:               "create a user for the login in that database",
	2760:              "create the schema, or grant the user ALTER on it",
	3906:              "use a database that can be written",
	SnapshotForbidden: "run ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON",
	4060:              "correct the database's name in the URL, or create a user for the login in it",
	4063:              "correct the database's name in the URL, or create a user for the login in it",
	18452:             "use a SQL Server login",
	18456:             "correct the user name or password",
	18470:             "enable the login",
	18486:             "unlock the login",
	18487:             "renew the login's password",
	18488:             "renew the login's password",
}

// passingErrors go by themselves: locks, lack of space or memory, failovers, and Azure's throttling.
var passingErrors = []int32{
	0, 596, 601, 701, 921, 922, 927, 942, 952, 976, 978, 983, 1101, 1105, 1204, Deadlock, LockTimeout, 3956, 3957, 3958, 3960, ChangedByDDL,
	3966, 4221, 5061, 6005, 8645, 8651, 9002, 10928, 10929, 18401, 40197, 40501, 40613, 49918, 49919, 49920,
}

// namingErrors are the table errors whose messages quote only names.
var namingErrors = []int32{
	UnknownColumn, UnknownObject, 206, 257, 271, 272, 273, 334, 511, 515, 544, 547, 1088, 1701, 1702, 1750, 1919, 1946,
	2705, 2714, 3701, 3726, 4712, 4902, 4922, 5011, 5069, 5074, 8102, 8111, 8115, 8152, 15151,
}

const (
	// A message of this severity blames the statement or its data.
	leastUserSeverity, mostUserSeverity = 11, 16
	// The messages of Change Tracking and change data capture quote only names.
	firstCaptureError, lastCaptureError = 22100, 22999
	firstUserDefinedError               = 50000
)

// Classify marks an error as [fault.Setting] or [fault.Table] where it is one,
// and removes the row values that the server quoted. Call it before wrapping.
func Classify(err error) error {
	sent, found := errors.AsType[mssql.Error](err)
	if !found {
		return classifyTransport(err)
	}
	if len(sent.All) > 0 {
		sent = sent.All[0]
	}
	number := sent.Number
	clean := &ServerError{number, strings.TrimSuffix(sent.Message, ".")}
	switch {
	case remedies[number] != "":
		return fault.Setting("%w: %s", clean, remedies[number])
	case slices.Contains(passingErrors, number):
		return clean
	case number >= firstUserDefinedError:
		clean.Message = "a trigger or procedure raised an error"
	case !slices.Contains(namingErrors, number) && (number < firstCaptureError || number > lastCaptureError):
		clean.Message = withoutValues(clean.Message)
	}
	if sent.Class < leastUserSeverity || sent.Class > mostUserSeverity {
		return clean
	}
	return fault.Table("%w", clean)
}

// classifyTransport goes by text, since the driver does not wrap these errors.
func classifyTransport(err error) error {
	switch {
	case err == nil || fault.IsSetting(err):
		return err
	case strings.Contains(err.Error(), "x509: "):
		return fault.Setting("%w: give the server's authority as certificate=FILE.pem in the URL, or add trustServerCertificate=true", err)
	case strings.Contains(err.Error(), "server does not support encryption"):
		return fault.Setting("%w: turn TLS on at the server, or add encrypt=disable to the URL", err)
	default:
		return err
	}
}

// ErrorNumber is the server's number for an error, classified or not, or 0.
func ErrorNumber(err error) int32 {
	if classified, found := errors.AsType[*ServerError](Classify(err)); found {
		return classified.Number
	}
	return 0
}

// withoutValues cuts a message where a value could start. Values may hold quotes, so nothing after that is safe.
func withoutValues(message string) string {
	if at := strings.IndexAny(message, `'"(=:0123456789`); at >= 0 {
		return message[:at] + "…"
	}
	return message
}
