// Package sqlserver holds all that is known about SQL Server 2016 and later:
// addresses, errors, the catalog, types, reading tables, and writing them as a target.
package sqlserver

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"

	"tailrace/internal/fault"
)

// Engine is the name of SQL Server in [change.Type].
const Engine = "sqlserver"

// Unproven is what users are told before they rely on this engine.
const Unproven = "SQL Server support has not yet been run against a real server, only against a model of one: " +
	"compare the result with `tailrace verify` before you rely on it"

// loginTimeout bounds the exchange that follows the dial.
const loginTimeout = 30 * time.Second

const instanceOption = "instance"

// optionNames maps each spelling of a URL option, in lower case and without
// separators, to the driver's. The driver's options that alter values, such as
// its time zone and its order of GUID bytes, are left out on purpose.
var optionNames = map[string]string{
	"database": msdsn.Database, "databasename": msdsn.Database, "initialcatalog": msdsn.Database,
	"instance": instanceOption, "instancename": instanceOption,
	"user": msdsn.UserID, "userid": msdsn.UserID, "username": msdsn.UserID, "password": msdsn.Password,
	"encrypt": msdsn.Encrypt, "trustservercertificate": msdsn.TrustServerCertificate, "tlsmin": msdsn.TLSMin,
	"certificate": msdsn.Certificate, "servercertificate": msdsn.ServerCertificate, "hostnameincertificate": msdsn.HostNameInCertificate,
	"dialtimeout": msdsn.DialTimeout, "connecttimeout": msdsn.DialTimeout, "connectiontimeout": msdsn.DialTimeout, "logintimeout": msdsn.DialTimeout,
	"appname": msdsn.AppName, "applicationname": msdsn.AppName, "applicationintent": msdsn.ApplicationIntent,
	"failoverpartner": msdsn.FailoverPartner, "failoverport": msdsn.FailOverPort, "multisubnetfailover": msdsn.MultiSubnetFailover,
	"packetsize": msdsn.PacketSize, "keepalive": msdsn.KeepAlive,
	// SQLAlchemy names an ODBC driver, which is not needed.
	"driver": "",
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// Config turns a URL into the driver's settings. Its errors never quote the URL.
// The path names the database, or the instance if an option names the database.
// Without options all traffic is encrypted, and the server's certificate is not checked.
func Config(address string) (msdsn.Config, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Opaque != "" {
		return msdsn.Config{}, fault.Usage("the SQL Server URL is malformed: write sqlserver://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode special characters")
	}
	options, err := urlOptions(parsed.RawQuery)
	if err != nil {
		return msdsn.Config{}, err
	}
	instance, path := options.Get(instanceOption), strings.Trim(parsed.Path, "/")
	if options.Del(instanceOption); options.Has(msdsn.Database) {
		instance = cmp.Or(instance, path)
	}
	fallBack := func(name, value string) { options.Set(name, cmp.Or(options.Get(name), value)) }
	if fallBack(msdsn.Database, path); options.Get(msdsn.Database) == "" {
		return msdsn.Config{}, fault.Usage("the SQL Server URL names no database: write sqlserver://USER@HOST/DATABASE")
	}
	password, _ := parsed.User.Password()
	options.Set(msdsn.UserID, cmp.Or(parsed.User.Username(), options.Get(msdsn.UserID), os.Getenv("SQLCMDUSER")))
	options.Set(msdsn.Password, cmp.Or(password, options.Get(msdsn.Password), os.Getenv("SQLCMDPASSWORD")))
	if !options.Has(msdsn.Encrypt) && !options.Has(msdsn.Certificate) && !options.Has(msdsn.HostNameInCertificate) {
		fallBack(msdsn.TrustServerCertificate, "true")
	}
	fallBack(msdsn.Encrypt, "true")
	fallBack(msdsn.AppName, "tailrace")
	fallBack(msdsn.PacketSize, "16383")
	// The driver would otherwise repeat a statement on a new connection.
	options.Set(msdsn.DisableRetry, "true")

	plain := url.URL{Scheme: Engine, Host: cmp.Or(parsed.Hostname(), "localhost"), Path: instance, RawQuery: options.Encode()}
	if instance == "" || parsed.Port() != "" {
		plain.Host, plain.Path = net.JoinHostPort(plain.Host, cmp.Or(parsed.Port(), "1433")), ""
	}
	config, err := msdsn.Parse(plain.String())
	if err != nil {
		return config, fault.Usage("the SQL Server URL has a wrong option: %w", err)
	}
	return config, nil
}

func urlOptions(rawQuery string) (url.Values, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, fault.Usage("the SQL Server URL's options are malformed: join them with &, and percent-encode special characters")
	}
	options := url.Values{}
	for spelling, values := range query {
		name, known := optionNames[separators.Replace(strings.ToLower(spelling))]
		switch {
		case !known:
			return nil, fault.Usage("the SQL Server URL has the unknown option %q: use database, instance, encrypt, "+
				"trustServerCertificate, certificate, hostNameInCertificate, connectTimeout or applicationIntent", spelling)
		case options.Has(name) || len(values) > 1:
			return nil, fault.Usage("the SQL Server URL gives %s twice: keep one", name)
		case name != "":
			options[name] = values
		}
	}
	return options, nil
}

// Open makes a pool that reads the URL anew for each connection. It does not connect.
func Open(address func() (string, error)) *sql.DB { return sql.OpenDB(connector(address)) }

type connector func() (string, error)

func (connector) Driver() driver.Driver { return &mssql.Driver{} }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	address, err := c()
	if err != nil {
		return nil, err
	}
	config, err := Config(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, config.DialTimeout+loginTimeout)
	defer cancel()
	conn, err := watchedConnector(config).Connect(ctx)
	if err != nil {
		return nil, Classify(err)
	}
	return conn, nil
}

// Quote makes a name safe in SQL.
func Quote(identifier string) string { return "[" + strings.ReplaceAll(identifier, "]", "]]") + "]" }

// continuations keep a backslash before a line break, which the server would drop from a literal.
var continuations = strings.NewReplacer("'", "''", "\\\n", "\\\\\n\n", "\\\r\n", "\\\\\r\n\r\n")

// Literal makes text safe in SQL.
func Literal(text string) string { return "N'" + continuations.Replace(text) + "'" }
