package clickhouse

import (
	"context"
	"strings"

	"tailrace/change"
	"tailrace/internal/preflight"
)

const neededRights = "SELECT, INSERT, ALTER, CREATE TABLE, DROP TABLE, TRUNCATE"

func (t *target) Check(ctx context.Context, tables []*change.Table) (preflight.Findings, error) {
	findings, err := t.settings.Inspect()
	if err != nil {
		return findings, err
	}
	findings.Fallbacks(tables, func(table *change.Table, at int) bool { return newColumn(table.Columns[at], false).base == "String" })
	c, err := newClient(t.settings)
	if err != nil {
		return findings, err
	}
	rights := neededRights + " ON " + quote(c.database) + ".*"
	if granted, err := c.run(ctx, "CHECK GRANT "+rights); err != nil {
		findings.Warn("the user's rights are unknown, since the server does not answer CHECK GRANT: it needs %s", rights)
	} else {
		findings.Require(strings.TrimSpace(string(granted)) != "0", "the user lacks rights: run GRANT %s TO %s", rights, quote(c.user))
	}
	return findings, nil
}
