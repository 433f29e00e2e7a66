// Package mysql holds all that is known about MySQL and MariaDB: addresses,
// errors, the catalog, types, reading tables, and writing them as a target.
package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"

	"tailrace/internal/fault"
)

// Engine is the name of MySQL and MariaDB in [change.Type].
const Engine = "mysql"

const defaultConnectTimeout = 15 * time.Second

// optionNames maps each spelling of a URL option, in lower case and without
// dashes and underscores, to the one that the docs use.
var optionNames = map[string]string{
	"sslmode": "ssl-mode", "tls": "ssl-mode", "ssl": "ssl-mode", "usessl": "ssl-mode",
	"sslca": "ssl-ca", "sslrootcert": "ssl-ca", "sslcert": "ssl-cert", "sslkey": "ssl-key",
	"socket": "socket", "unixsocket": "socket",
	"connecttimeout": "connect-timeout", "timeout": "connect-timeout",
	"readtimeout": "read-timeout", "writetimeout": "write-timeout",
	"user": "user", "password": "password",
	"allowcleartextpasswords": "enable-cleartext-plugin", "enablecleartextplugin": "enable-cleartext-plugin",
	// Text is always exchanged as utf8mb4, and times are always read as UTC.
	"charset": "", "parsetime": "", "loc": "",
}

// Config turns a mysql:// or mariadb:// URL into the driver's settings. Its
// errors never quote the URL. Sessions use utf8mb4 and UTC.
func Config(resolve func() (string, error)) (*driver.Config, error) {
	address, err := resolve()
	if err != nil {
		return nil, err
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Opaque != "" {
		return nil, fault.Usage("the MySQL URL is malformed: write mysql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode special characters")
	}
	options, err := urlOptions(parsed.RawQuery)
	if err != nil {
		return nil, err
	}
	config := driver.NewConfig()
	config.Logger = &driver.NopLogger{}
	config.Collation = "utf8mb4_general_ci"
	// A server may overrule the character set of the login, as init_connect often does.
	config.Params = map[string]string{
		"time_zone": "'+00:00'", "character_set_client": "utf8mb4", "character_set_results": "utf8mb4", "collation_connection": config.Collation,
	}
	password, _ := parsed.User.Password()
	config.User = cmp.Or(parsed.User.Username(), options["user"], os.Getenv("USER"))
	config.Passwd = cmp.Or(password, options["password"], os.Getenv("MYSQL_PWD"))
	config.AllowCleartextPasswords, _ = strconv.ParseBool(options["enable-cleartext-plugin"])
	if config.DBName = strings.TrimPrefix(parsed.Path, "/"); config.DBName == "" {
		return nil, fault.Usage("the MySQL URL names no database: write mysql://USER@HOST/DATABASE")
	}
	host := cmp.Or(parsed.Hostname(), "localhost")
	config.Net, config.Addr = "tcp", net.JoinHostPort(host, cmp.Or(parsed.Port(), "3306"))
	if socket := options["socket"]; socket != "" {
		config.Net, config.Addr = "unix", socket
	}
	config.Timeout = fault.Patience(defaultConnectTimeout)
	for name, timeout := range map[string]*time.Duration{
		"connect-timeout": &config.Timeout, "read-timeout": &config.ReadTimeout, "write-timeout": &config.WriteTimeout,
	} {
		text, given := options[name]
		if !given {
			continue
		}
		if _, err := strconv.Atoi(text); err == nil {
			text += "s"
		}
		if *timeout, err = time.ParseDuration(text); err != nil || *timeout < 0 {
			return nil, fault.Usage("the MySQL URL's %s is no duration: write it as 10 or 10s", name)
		}
	}
	return config, configureTLS(config, host, options)
}

func urlOptions(rawQuery string) (map[string]string, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, fault.Usage("the MySQL URL's options are malformed: percent-encode special characters")
	}
	options := map[string]string{}
	for spelling, values := range query {
		name, known := optionNames[plainSpelling(spelling)]
		if !known {
			return nil, fault.Usage("the MySQL URL has the unknown option %q: use ssl-mode, ssl-ca, ssl-cert, ssl-key, "+
				"socket, connect-timeout, read-timeout, write-timeout or enable-cleartext-plugin", spelling)
		}
		if earlier, given := options[name]; given && name != "" && earlier != values[0] {
			return nil, fault.Usage("the MySQL URL gives %s twice: keep one", name)
		}
		options[name] = values[len(values)-1]
	}
	return options, nil
}

func plainSpelling(word string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(word))
}

func configureTLS(config *driver.Config, host string, options map[string]string) error {
	mode := plainSpelling(options["ssl-mode"])
	if options["ssl-ca"] != "" && (mode == "" || mode == "required" || mode == "require") {
		mode = "verifyca"
	}
	if mode == "disabled" || mode == "disable" || mode == "false" || mode == "" && config.Net == "unix" {
		return nil
	}
	config.TLS = &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if path := options["ssl-ca"]; path != "" {
		authorities, err := os.ReadFile(path)
		if err != nil {
			return fault.Setting("read the MySQL URL's ssl-ca: %w", err)
		}
		if config.TLS.RootCAs = x509.NewCertPool(); !config.TLS.RootCAs.AppendCertsFromPEM(authorities) {
			return fault.Setting("%s holds no certificate: give ssl-ca a PEM file", path)
		}
	}
	if options["ssl-cert"] != "" || options["ssl-key"] != "" {
		pair, err := tls.LoadX509KeyPair(options["ssl-cert"], options["ssl-key"])
		if err != nil {
			return fault.Setting("read the MySQL URL's ssl-cert and ssl-key: %w", err)
		}
		config.TLS.Certificates = []tls.Certificate{pair}
	}
	switch mode {
	case "", "preferred", "prefer":
		config.TLS.InsecureSkipVerify, config.AllowFallbackToPlaintext = true, true
	case "required", "require", "skipverify":
		config.TLS.InsecureSkipVerify = true
	case "verifyca":
		config.TLS.InsecureSkipVerify, config.TLS.VerifyConnection = true, chainVerifier(config.TLS.RootCAs)
	case "verifyidentity", "verifyfull", "true":
	default:
		return fault.Usage("the MySQL URL's ssl-mode is unknown: use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
	}
	return nil
}

// chainVerifier checks who signed the server's certificate, but not whom it names.
func chainVerifier(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return errors.New("the server sent no certificate")
		}
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}

// Quote makes a name safe in SQL.
func Quote(identifier string) string {
	return "`" + strings.ReplaceAll(identifier, "`", "``") + "`"
}

// Literal makes text a constant that means the same under any sql_mode.
func Literal(text string) string { return fmt.Sprintf("_utf8mb4 x'%x'", text) }
