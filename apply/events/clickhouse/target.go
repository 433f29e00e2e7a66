package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"tailrace/apply/events"
	"tailrace/change"
	"tailrace/internal/fault"
)

type target struct{ settings events.Settings }

// New makes the target of clickhouse://[USER:PASSWORD@]HOST[:PORT][/DATABASE][?OPTIONS].
func New(settings events.Settings) (events.Target, error) {
	_, err := newClient(settings)
	return &target{settings}, err
}

func (*target) Name(table *change.Table) string {
	if table.Schema == "" || table.InDefaultSchema {
		return table.Name
	}
	return table.Schema + "_" + table.Name
}

func (t *target) Ping(ctx context.Context) error {
	s, err := t.Open(ctx, nil)
	if err == nil {
		s.Close()
	}
	return err
}

func (t *target) Open(ctx context.Context, stored json.RawMessage) (events.Sink, error) {
	taken, err := readReceipt(stored)
	if err != nil {
		return nil, err
	}
	c, err := newClient(t.settings)
	if err != nil {
		return nil, err
	}
	output, err := c.run(ctx, "SELECT engine, uuid FROM system.databases WHERE name = currentDatabase() FORMAT TabSeparated")
	if err != nil {
		return nil, err
	}
	engine, id, _ := strings.Cut(strings.TrimSpace(string(output)), "\t")
	if engine != "Atomic" && engine != "Shared" {
		return nil, fault.Setting("the database %s has the engine %s, and Tailrace needs Atomic: create another", c.database, engine)
	}
	return &sink{target: t, client: c, receipt: taken, identity: "clickhouse " + id, tables: make(map[change.TableID]*table)}, nil
}

// existing has no columns if there is no such table.
type existing struct {
	comment     string
	mayHoldRows bool
	columns     []declaration
}

func (c *client) describe(ctx context.Context, name string) (found existing, err error) {
	output, err := c.run(ctx, fmt.Sprintf(`SELECT comment, toBool(ifNull(total_rows, 1) > 0) AS rows,
		(SELECT groupArray([name, type]) FROM system.columns WHERE database = currentDatabase() AND table = %[1]s) AS columns
		FROM system.tables WHERE database = currentDatabase() AND name = %[1]s FORMAT JSONEachRow`, literal(name)))
	var row struct {
		Comment string
		Rows    bool
		Columns [][2]string
	}
	if err == nil && len(output) > 0 {
		err = json.Unmarshal(output, &row)
	}
	if err != nil {
		return found, fmt.Errorf("describe %s: %w", name, err)
	}
	found = existing{comment: row.Comment, mayHoldRows: row.Rows}
	for _, column := range row.Columns {
		found.columns = append(found.columns, declaration{column[0], column[1]})
	}
	return found, nil
}

func (c *client) runAll(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := c.run(ctx, statement); err != nil {
			verb, _, _ := strings.Cut(statement, " ")
			return fmt.Errorf("%s a table: %w", strings.ToLower(verb), err)
		}
	}
	return nil
}
