package contexts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"tailrace/change"
	"tailrace/internal/dialect"
)

var propertyEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "\f", `\f`)

func propertyLine(name, text string) string {
	if text = propertyEscapes.Replace(text); strings.HasPrefix(text, " ") {
		text = `\` + text
	}
	return name + "=" + text + "\n"
}

// Dump prints a key=value line for each variable, as in a properties file. Secrets are masked.
func (c *Context) Dump(w io.Writer) error {
	for _, value := range c.Values() {
		if _, err := io.WriteString(w, propertyLine(value.Name, value.String())); err != nil {
			return err
		}
	}
	return nil
}

// stored keeps a secret that came encrypted, so that the dump can be loaded again.
func (v Value) stored() string { return cmp.Or(v.sealed, v.String()) }

// DumpFile replaces a file with the variables, in the format that its name would be read in.
func (c *Context) DumpFile(path string) error {
	var content bytes.Buffer
	delimited := csv.NewWriter(&content)
	if strings.EqualFold(filepath.Ext(path), ".tsv") {
		delimited.Comma = '\t'
	}
	records := [][]string{{"key", "value"}}
	for _, value := range c.Values() {
		records = append(records, []string{value.Name, value.stored()})
	}
	if !isDelimited(path) {
		for _, record := range records[1:] {
			content.WriteString(propertyLine(record[0], record[1]))
		}
	} else if err := delimited.WriteAll(records); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, content.Bytes(), 0o600); err != nil {
		return fmt.Errorf("write the context to %s: %w", path, err)
	}
	return nil
}

// DumpTable writes the variables to a table's rows of one environment, in one
// transaction, and creates the table if need be. Other rows stay. So does the
// row of a masked secret, since the mask would destroy it.
func (c *Context) DumpTable(ctx context.Context, to Source, dir string) error {
	var keys, rows []byte
	for _, value := range c.Values() {
		if value.stored() != Mask {
			keys = change.AppendCell(change.AppendCell(change.BeginRow(keys, 2), value.Name), to.Env)
			rows = change.AppendCell(change.AppendCell(change.AppendCell(change.BeginRow(rows, 3), value.Name), to.Env), value.stored())
		}
	}
	address := Address{URL: to.URL, Password: to.Password, Dir: dir, Create: true}
	err := c.loader.withSession(ctx, address, func(syntax dialect.Syntax, session dialect.Session) error {
		table, err := ensureTable(ctx, session, to.tableName())
		if err != nil || len(rows) == 0 {
			return err
		}
		if err := session.Begin(ctx); err != nil {
			return err
		}
		on := fmt.Sprintf("t.%[1]s = s.%[1]s AND COALESCE(t.%[2]s, '') = s.%[2]s", syntax.Quote("key"), syntax.Quote("env"))
		remove := func(relation string) string { return syntax.DeleteJoined(table.Name.SQL(syntax), relation, on) }
		if _, err := session.ExecStaged(ctx, table.Columns[:2], keys, remove); err != nil {
			return err
		}
		if err := session.Append(ctx, table, change.Rows(rows).Reader()); err != nil {
			return err
		}
		return session.Commit(ctx)
	})
	if err != nil {
		return fmt.Errorf("write the context to the table %s: %w", to.tableName(), err)
	}
	return nil
}

func ensureTable(ctx context.Context, session dialect.Session, name dialect.Name) (*dialect.Table, error) {
	table := &dialect.Table{Name: name}
	for _, column := range []string{"key", "env", "value"} {
		text := change.Type{Kind: change.Text}
		declared, err := session.Declare(ctx, text, column != "value")
		if err != nil {
			return nil, err
		}
		table.Columns = append(table.Columns, dialect.Column{Name: column, Type: text, SQL: declared})
	}
	existing, err := session.Describe(ctx, name)
	if err != nil {
		return nil, err
	} else if existing == nil {
		return table, session.Create(ctx, table)
	}
	// Staged text must have the table's collation, to be compared with it and checked against its code page.
	for _, column := range existing.Columns {
		at := slices.IndexFunc(table.Columns, func(c dialect.Column) bool { return strings.EqualFold(c.Name, column.Name) })
		if at >= 0 && strings.Contains(column.SQL, " COLLATE ") {
			table.Columns[at].SQL = column.SQL
		}
	}
	return table, nil
}

// Withheld names the secrets that a file or table does not get, because they did not come encrypted.
func (c *Context) Withheld() []string {
	var names []string
	for _, value := range c.Values() {
		if value.stored() == Mask {
			names = append(names, value.Name)
		}
	}
	return names
}
