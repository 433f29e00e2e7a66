package clickhouse

import (
	"context"
	"encoding/json"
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
	taken := receipt{Versions: make(map[change.TableID]*versions)}
	if err := events.ReadReceipt(stored, &taken); err != nil {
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
