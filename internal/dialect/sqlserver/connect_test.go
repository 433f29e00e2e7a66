package sqlserver

import (
	"fmt"
	"strings"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"

	"tailrace/internal/fault"
)

func TestConfig(t *testing.T) {
	for address, want := range map[string]string{
		"sqlserver://u:p%40+@db/shop":                                    "u:p@+ db:1433 /shop encrypt=1 trust=true",
		"mssql+pyodbc://u@db:99/shop?driver=ODBC+Driver+18":              "u: db:99 /shop encrypt=1 trust=true",
		"sqlserver://u@db/EXPRESS?database=shop&encrypt=disable":         "u: db:0 EXPRESS/shop encrypt=3 trust=false",
		"sqlserver://db/shop?instanceName=A&user=u&password=p&encrypt=1": "u:p db:0 A/shop encrypt=1 trust=false",
		"sqlserver://u@[::1]?databaseName=shop&hostNameInCertificate=db": "u: ::1:1433 /shop encrypt=1 trust=false",
		"sqlserver://u@db/shop?encrypt=true&TrustServerCertificate=yes":  "u: db:1433 /shop encrypt=1 trust=true",
	} {
		t.Setenv("SQLCMDPASSWORD", "")
		c, err := Config(address)
		got := fmt.Sprintf("%s:%s %s:%d %s/%s encrypt=%d trust=%t", c.User, c.Password, c.Host, c.Port, c.Instance, c.Database, c.Encryption, c.TrustServerCertificate)
		if err != nil || got != want {
			t.Errorf("%s gives %s, %v; want %s", address, got, err, want)
		}
	}
	for _, rest := range []string{"db", "db:x/shop", "db/shop?timezone=UTC", "db/shop?guid+conversion=true", "db/shop?encrypt=maybe", "db?database=a&databaseName=b"} {
		if _, err := Config("sqlserver://u:secret@" + rest); !fault.IsUsage(err) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", rest, err)
		}
	}
}

func TestClassifyKeepsValuesOut(t *testing.T) {
	for _, c := range []struct {
		sent           mssql.Error
		setting, table bool
	}{
		{mssql.Error{Number: 18456, Class: 14, Message: "Login failed for user 'u'."}, true, false},
		{mssql.Error{Number: 1205, Class: 13, Message: "Transaction was deadlocked."}, false, false},
		{mssql.Error{Number: 2627, Class: 14, Message: "Violation of PRIMARY KEY constraint 'pk'. The duplicate key value is (secret)."}, false, true},
		{mssql.Error{Number: 245, Class: 16, Message: "Conversion failed when converting the varchar value 'secret' to data type int."}, false, true},
		{mssql.Error{Number: 50000, Class: 16, Message: "secret"}, false, true},
	} {
		// The server ends many errors with one that says only that the statement was terminated.
		err := Classify(mssql.Error{Number: 3621, All: []mssql.Error{c.sent, {Number: 3621}}})
		if fault.IsSetting(err) != c.setting || fault.IsTable(err) != c.table || ErrorNumber(err) != c.sent.Number || strings.Contains(err.Error(), "secret") {
			t.Errorf("error %d became %v", c.sent.Number, err)
		}
	}
}

func TestLiteralKeepsABackslashBeforeALineBreak(t *testing.T) {
	if got := Literal("it's\\\n"); got != "N'it''s\\\\\n\n'" {
		t.Errorf("the literal is %q", got)
	}
}
