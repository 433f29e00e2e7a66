package mysql

import (
	"context"
	"fmt"
	"strings"

	"tailrace/internal/dialect"
	"tailrace/internal/preflight"
)

// Query runs a statement on either kind of connection, and returns a small result as text.
type Query func(ctx context.Context, sql string) ([][]string, error)

// Settings are the server's global variables.
type Settings map[string]string

// ReadSettings reads them all.
func ReadSettings(ctx context.Context, query Query) (Settings, error) {
	rows, err := query(ctx, "SHOW GLOBAL VARIABLES")
	if err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	settings := make(Settings, len(rows))
	for _, row := range rows {
		settings[row[0]] = row[1]
	}
	return settings, nil
}

// Host knows a managed service by where it installs the server, or by how it marks the version.
func (s Settings) Host() preflight.Host {
	switch {
	case s["aurora_version"] != "" || strings.Contains(s["basedir"], "/rdsdbbin/oscar"):
		return preflight.Aurora
	case strings.Contains(s["basedir"], "/rdsdbbin/"):
		return preflight.RDS
	case strings.Contains(s["version"], "-google"):
		return preflight.CloudSQL
	default:
		return preflight.OwnServer
	}
}

// Set says how to change a variable that needs no restart.
func (s Settings) Set(name, value string) string {
	return s.Host().Set(name, value, fmt.Sprintf("run SET GLOBAL %s = %s, and add that to the server's option file", name, value))
}

// Inspect reports on the server and the connection.
func Inspect(ctx context.Context, url func() (string, error), query Query, findings *preflight.Findings) (Settings, error) {
	config, err := Config(url)
	if err != nil {
		return nil, err
	}
	settings, err := ReadSettings(ctx, query)
	if err != nil {
		return nil, err
	}
	cipher, err := query(ctx, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")
	if err != nil {
		return nil, err
	}
	protection := preflight.Encrypted
	switch {
	case config.TLS == nil, config.AllowFallbackToPlaintext && (len(cipher) == 0 || cipher[0][1] == ""):
		protection = preflight.Plain
	case !config.TLS.InsecureSkipVerify:
		protection = preflight.Verified
	case config.TLS.VerifyConnection != nil:
		protection = preflight.Signed
	}
	findings.Server("version "+settings["version"], settings.Host())
	findings.Connection(config.Addr, protection, "add ssl-mode=VERIFY_IDENTITY to the URL, and ssl-ca=FILE if the system does not know the authority")
	return settings, nil
}

// Check implements [dialect.Checker].
func (s *targetSession) Check(ctx context.Context, _ []dialect.Name) (findings preflight.Findings, err error) {
	settings, err := Inspect(ctx, s.url, s.Query, &findings)
	if err != nil {
		return findings, err
	}
	rights, err := ReadRights(ctx, s.Query)
	if err != nil {
		return findings, err
	}
	grant := rights.Grant("SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "INDEX", "CREATE TEMPORARY TABLES")
	findings.Require(grant == "", "the user lacks rights: run %s", grant)
	findings.Require(settings["read_only"] == "OFF" && settings["innodb_read_only"] != "ON", "the target is read-only: give the address of the server that takes writes")
	findings.Require(settings["sql_require_primary_key"] != "ON", "sql_require_primary_key forbids tables that Tailrace needs: %s", settings.Set("sql_require_primary_key", "OFF"))
	findings.Require(!strings.HasPrefix(settings["version"], "5.7.") || settings["enforce_gtid_consistency"] != "ON",
		"MySQL 5.7 with enforce_gtid_consistency allows no temporary table in a transaction: turn it off, or upgrade")
	if settings["innodb_flush_log_at_trx_commit"] != "1" {
		findings.Warn("a power cut can lose what the target has committed: %s", settings.Set("innodb_flush_log_at_trx_commit", "1"))
	}
	if !s.conn.localInfile {
		findings.Warn("loads use INSERT, which is slower than LOAD DATA: %s", settings.Set("local_infile", "1"))
	}
	return findings, nil
}
