package contexts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"tailrace/config/secret"
	"tailrace/internal/fault"
)

const locatorPrefix = "TalendContext"

// Key returns the passphrase for ENC(...) values from the environment.
func Key() string { return cmp.Or(os.Getenv("TAILRACE_CONTEXT_KEY"), os.Getenv("ENCRYPTIONKEY")) }

// implicitFile ignores a lone FILEPATH, a name that other programs use too.
func implicitFile() string {
	if path := os.Getenv("TAILRACE_CONTEXT_FILE"); path != "" || os.Getenv("ENCRYPTIONKEY") == "" {
		return path
	}
	return os.Getenv("FILEPATH")
}

func (c *Context) loadImplicit(ctx context.Context) error {
	path := implicitFile()
	if path == "" {
		return nil
	}
	settings, err := readFile(path, Source{})
	if err != nil {
		return err
	}
	source, err := locate(settings)
	if err != nil {
		return fault.Usage("the context file %s: %w", path, err)
	}
	if settings, err = c.loader.readDatabase(ctx, source, filepath.Dir(path)); err != nil {
		return fmt.Errorf("follow the context file %s: %w", path, err)
	}
	return c.apply(settings)
}

// locate reads the TalendContext properties. Others in the file are some other program's.
func locate(settings []setting) (Source, error) {
	property := map[string]string{}
	for _, given := range settings {
		name, ours := strings.CutPrefix(given.name, locatorPrefix)
		if !ours {
			continue
		}
		text, err := secret.Decrypt(given.text, Key())
		if err != nil {
			return Source{}, fmt.Errorf("%s: %w", given.name, err)
		}
		if name != "Password" {
			text = strings.TrimSpace(text)
		}
		property[name] = text
	}
	source := Source{Table: property["TableName"], Env: property["Environment"]}
	if property["DbName"] == "" {
		return source, errors.New(locatorPrefix + "DbName is missing")
	}
	address := url.URL{Host: cmp.Or(property["Host"], "localhost"), Path: "/" + property["DbName"]}
	switch strings.ToLower(property["DbType"]) {
	case "sqlite":
		source.URL = "sqlite:" + property["DbName"]
		return source, nil
	case "postgres", "postgresql":
		address.Scheme = "postgres"
	case "mysql", "mariadb":
		address.Scheme = "mysql"
	case "mssql", "sqlserver":
		address.Scheme = "sqlserver"
	default:
		return source, errors.New(locatorPrefix + "DbType must be postgres, mysql, sqlserver or sqlite")
	}
	if port := property["Port"]; port != "" {
		address.Host = net.JoinHostPort(strings.Trim(address.Host, "[]"), port)
	}
	if user := property["User"]; user != "" {
		address.User = url.User(user)
	}
	address.RawQuery = fromJDBC(address.Scheme, property["AdditionalParams"]).Encode()
	source.URL, source.Password = address.String(), property["Password"]
	return source, nil
}
