// Package clickhouse keeps ReplacingMergeTree tables equal to a source's, over ClickHouse's HTTP interface.
package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"tailrace/apply/events"
	"tailrace/internal/fault"
)

const (
	requestTimeout = 5 * time.Minute
	// maxRequests is how many tables take rows at once.
	maxRequests = 8
)

type client struct {
	http                     http.Client
	address                  url.URL
	database, user, password string
}

func newClient(settings events.Settings) (*client, error) {
	address, err := settings.Address()
	if err != nil {
		return nil, err
	}
	secure, scheme, port := address.TLS(), "http", "8123"
	if secure != nil {
		scheme, port = "https", "8443"
	}
	c := &client{
		http:     http.Client{Transport: &http.Transport{TLSClientConfig: secure, MaxIdleConnsPerHost: maxRequests, IdleConnTimeout: 2 * time.Second}, Timeout: fault.Patience(requestTimeout)},
		address:  url.URL{Scheme: scheme, Host: net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port)), Path: "/"},
		database: cmp.Or(strings.Trim(address.Path, "/"), "default"), user: cmp.Or(address.User.Username(), "default"),
	}
	c.password, _ = address.User.Password()
	return c, address.Err()
}

// run returns a statement's output.
func (c *client) run(ctx context.Context, statement string) ([]byte, error) {
	return c.post(ctx, []byte(statement), nil)
}

// runAll names a statement that fails by its verb.
func (c *client) runAll(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.run(ctx, statement); err != nil {
			verb, _, _ := strings.Cut(statement, " ")
			return fmt.Errorf("%s a table: %w", strings.ToLower(verb), err)
		}
	}
	return nil
}

// query matches the columns of a SELECT with the fields of Row by name.
func query[Row any](ctx context.Context, c *client, statement string) (rows []Row, err error) {
	output, err := c.run(ctx, statement+" SETTINGS output_format_json_quote_64bit_integers = 0 FORMAT JSONEachRow")
	for decoder := json.NewDecoder(bytes.NewReader(output)); err == nil && decoder.More(); {
		rows = append(rows, *new(Row))
		err = decoder.Decode(&rows[len(rows)-1])
	}
	return rows, err
}

// post sends a statement, followed by rows in its format.
func (c *client) post(ctx context.Context, statement, rows []byte) ([]byte, error) {
	address := c.address
	// Otherwise an error may come after the status, and an insert be acknowledged before it is stored.
	address.RawQuery = url.Values{"database": {c.database}, "wait_end_of_query": {"1"}, "async_insert": {"0"}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), io.MultiReader(bytes.NewReader(statement), bytes.NewReader(rows)))
	if err != nil {
		return nil, err
	}
	request.ContentLength = int64(len(statement) + len(rows))
	request.SetBasicAuth(c.user, c.password)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("reach ClickHouse's HTTP port: %w", err)
	}
	defer response.Body.Close()
	output, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusOK {
		return output, err
	}
	return nil, refusal(response.StatusCode, output)
}

var exception = regexp.MustCompile(`(?s)^Code: (\d+)(?:.*\(([A-Z][A-Z_]+)\))?`)

// refusal leaves out the server's message, which may quote rows.
func refusal(status int, output []byte) error {
	found := exception.FindSubmatch(output)
	if found == nil {
		return fmt.Errorf("the answer, status %d, is not ClickHouse's: give its HTTP port, usually 8123 or with tls=true 8443", status)
	}
	const unknownSetting = "115"
	const unknownDatabase, readOnly, unknownUser, wrongPassword, needsPassword, accessDenied, authenticationFailed = "81", "164", "192", "193", "194", "497", "516"
	err := fmt.Errorf("ClickHouse answers with code %s %s", found[1], found[2])
	switch string(found[1]) {
	case unknownSetting:
		return fault.Setting("%w: the server is too old for Tailrace", err)
	case unknownDatabase:
		return fault.Setting("%w: create the database", err)
	case readOnly, accessDenied:
		return fault.Setting("%w: grant the user %s on the database", err, neededRights)
	case unknownUser, wrongPassword, needsPassword, authenticationFailed:
		return fault.Setting("%w: correct the user or password", err)
	default:
		return fmt.Errorf("%w; its query log has the message", err)
	}
}

var escaper = strings.NewReplacer(`\`, `\\`, "`", "\\`", `'`, `\'`)

func quote(name string) string { return "`" + escaper.Replace(name) + "`" }

func literal(text string) string { return "'" + escaper.Replace(text) + "'" }
