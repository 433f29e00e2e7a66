package mysql

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"tailrace/internal/fault"
	"tailrace/internal/silence"
)

// ServerError is an error that the server sent, without the row values it quoted.
type ServerError struct {
	Number  uint16
	Message string
}

func (e *ServerError) Error() string { return fmt.Sprintf("%s (MySQL error %d)", e.Message, e.Number) }

// remedies are for the errors that last until someone changes a password, right or setting.
var remedies = map[uint16]string{
	1044: "grant the user rights on the database",
	1045: "correct the user name or password",
	1049: "create the database, or correct its name in the URL",
	1130: "create the user for this host",
	1142: "grant the user that right",
	1143: "grant the user that right",
	1227: "grant the user that right",
	1251: "give the user a password plugin such as caching_sha2_password or mysql_native_password",
	1290: "change that option at the server, or use a server that can be written",
	1381: "start the server with log_bin",
	1419: "set log_bin_trust_function_creators=1 at the server",
	1698: "correct the user name or password",
	1820: "renew the user's password",
	1862: "renew the user's password",
	3118: "unlock the account",
	3159: "add ssl-mode=REQUIRED to the URL",
	4151: "unlock the account",
}

// tableErrors concern one table, its definition or its rows, beyond SQLSTATE classes 22, 23 and 42.
var tableErrors = map[uint16]bool{
	1005: true, 1153: true, 1265: true, 1267: true, 1270: true, 1271: true, 1300: true, 1301: true, 1364: true, 1366: true,
	1442: true, 1526: true, 1644: true, 1709: true, 1846: true, 3105: true, 3819: true, 3854: true, 3988: true,
}

// namingErrors are the table errors whose messages quote only names.
var namingErrors = map[uint16]bool{
	1005: true, 1048: true, 1050: true, 1051: true, 1054: true, 1059: true, 1060: true, 1061: true, 1091: true, 1103: true,
	1146: true, 1153: true, 1166: true, 1170: true, 1264: true, 1265: true, 1364: true, 1406: true, 3105: true, 3819: true,
}

// limitErrors are about a table that the server cannot hold.
var limitErrors = map[uint16]string{
	1070: "the key has too many columns", 1071: "the key is too long", 1117: "the table has too many columns", 1118: "the table's rows are too wide",
}

// busyErrors are in SQLSTATE class 42 but pass by themselves.
var busyErrors = map[uint16]bool{1203: true, 1226: true}

// Classify marks an error as [fault.Setting] or [fault.Table] where it is one,
// and removes the row values that the server quoted. Call it before wrapping.
func Classify(err error) error {
	number, state, message := serverParts(err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fault.Setting("%w: give the server's authority as ssl-ca in the URL", err)
	}
	switch {
	case errors.Is(err, driver.ErrNoTLS):
		return fault.Setting("%w: turn TLS on at the server, or set ssl-mode=PREFERRED", err)
	case errors.Is(err, driver.ErrCleartextPassword):
		return fault.Setting("the user's plugin needs the password in clear: add enable-cleartext-plugin=true to the URL, and use TLS")
	case errors.Is(err, driver.ErrUnknownPlugin), errors.Is(err, driver.ErrOldPassword):
		return fault.Setting("%w: %s", err, remedies[1251])
	case errors.Is(err, driver.ErrInvalidConn) && !errors.Is(err, silence.ErrSilent): // The driver has dropped the cause.
		return fmt.Errorf("%w: the server has gone, or %w", err, silence.ErrSilent)
	case number == 0:
		return fault.Unreachable(err)
	case remedies[number] != "":
		return fault.Setting("%w: %s", &ServerError{number, message}, remedies[number])
	case busyErrors[number]:
		return &ServerError{number, message}
	case limitErrors[number] != "":
		return fault.PastLimit(&ServerError{number, limitErrors[number]})
	case number == 1005 && strings.Contains(message, "errno: 185"): // MariaDB's InnoDB
		return fault.PastLimit(&ServerError{number, limitErrors[1117]})
	case namingErrors[number]:
		return fault.Table("%w", &ServerError{number, message})
	case number == 1644: // A trigger's own message can hold anything.
		return fault.Table("%w", &ServerError{number, "a trigger refused the change"})
	case tableErrors[number] || strings.HasPrefix(state, "22") || strings.HasPrefix(state, "23") || strings.HasPrefix(state, "42"):
		return fault.Table("%w", &ServerError{number, withoutValues(message)})
	case number == 1236, number == 1684: // These quote only positions and names.
		return &ServerError{number, message}
	default:
		return &ServerError{number, withoutValues(message)}
	}
}

// ErrorNumber is the server's number for an error, classified or not, or 0.
func ErrorNumber(err error) uint16 {
	if classified, found := errors.AsType[*ServerError](err); found {
		return classified.Number
	}
	number, _, _ := serverParts(err)
	return number
}

func serverParts(err error) (number uint16, state, message string) {
	if e, found := errors.AsType[*driver.MySQLError](err); found {
		return e.Number, string(e.SQLState[:]), e.Message
	}
	if e, found := errors.AsType[*wire.MyError](err); found {
		return e.Code, e.State, e.Message
	}
	return 0, "", ""
}

// withoutValues cuts a message where a value could start. Values may hold quotes, so nothing after that is safe.
func withoutValues(message string) string {
	for i := 1; i < len(message); i++ {
		if message[i-1] == ' ' && strings.ContainsRune(`'"(`, rune(message[i])) {
			return message[:i] + "…"
		}
	}
	if before, _, found := strings.Cut(message, "for value "); found {
		return before + "for a value"
	}
	return message
}
