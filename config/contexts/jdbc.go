package contexts

import (
	"net/url"
	"slices"
	"strings"
)

var jdbcNames = map[string]string{
	"postgres currentSchema":   "search_path",
	"postgres ApplicationName": "application_name",
	"postgres connectTimeout":  "connect_timeout",
	"mysql sslMode":            "ssl-mode",
}

// jdbcOnly are the parameters that tune a Java driver and mean nothing to a read of text.
var jdbcOnly = []string{
	"allowMultiQueries", "allowPublicKeyRetrieval", "autoReconnect", "characterEncoding", "connectTimeout", "loginTimeout",
	"noDatetimeStringSync", "prepareThreshold", "reWriteBatchedInserts", "rewriteBatchedStatements", "serverTimezone",
	"selectMethod", "sendStringParametersAsUnicode", "socketTimeout", "stringtype", "tcpKeepAlive", "tinyInt1isBit", "useCursorFetch", "useLegacyDatetimeCode",
	"useUnicode", "zeroDateTimeBehavior",
}

// fromJDBC translates a JDBC driver's parameters. Those it does not know are left for the engine to judge.
func fromJDBC(scheme, written string) url.Values {
	parameters := url.Values{}
	for _, pair := range strings.FieldsFunc(written, func(r rune) bool { return r == '&' || r == ';' || r == '?' }) {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if unescaped, err := url.PathUnescape(value); err == nil {
			value = unescaped
		}
		if ours, renamed := jdbcNames[scheme+" "+name]; renamed {
			parameters.Set(ours, value)
		} else if name != "" && !slices.Contains(jdbcOnly, name) {
			parameters.Set(name, value)
		}
	}
	// Of the older switches for TLS the strictest that is set decides, unless a mode is named.
	imply := func(name, setting, mode, value string) {
		if strings.EqualFold(parameters.Get(name), setting) {
			if parameters.Del(name); mode != "" && !parameters.Has(mode) {
				parameters.Set(mode, value)
			}
		}
	}
	switch scheme {
	case "postgres":
		imply("ssl", "true", "sslmode", "verify-full")
		imply("ssl", "false", "", "")
	case "mysql":
		imply("verifyServerCertificate", "true", "ssl-mode", "VERIFY_CA")
		imply("requireSSL", "true", "ssl-mode", "REQUIRED")
		imply("useSSL", "true", "ssl-mode", "REQUIRED")
		imply("useSSL", "false", "ssl-mode", "DISABLED")
		imply("verifyServerCertificate", "false", "", "")
		imply("requireSSL", "false", "", "")
	case "sqlserver": // jTDS checks the certificate only with ssl=authenticate.
		imply("ssl", "authenticate", "encrypt", "true")
		imply("ssl", "require", "", "")
		imply("ssl", "request", "", "")
		imply("ssl", "off", "encrypt", "disable")
	}
	return parameters
}
