package mysql

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/capture"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/internal/fault"
)

var errBlind = fault.Setting("TRUNCATE fires no trigger, and noticing it needs the right PROCESS: grant that, or %s", capture.RemedySetup)

// installed is what the database holds of this pipeline, and how InnoDB stores its tables.
type installed struct {
	hasChanges, hasFunction bool
	triggers                map[string]installedTrigger
	// storage holds, by [storageKey], InnoDB's ids, which change when it is truncated or rebuilt.
	storage map[string]string
	// blind says that the user may not see those.
	blind bool
	// alterations holds, likewise, something that changes whenever a column is dropped without a rebuild.
	alterations map[string]string
	// unsettled is this very second, if a table was altered in it, since a second alteration might then not show.
	unsettled string
}

type installedTrigger struct{ table, created string }

// stateFunction runs stateSQL with an administrator's rights. Only the set-up script makes it.
func (n names) stateFunction() string { return n.prefix + "state" }

// triggersSQL and stateSQL give lines of a kind, a table's name in hex, and two words.
func (n names) triggersSQL() string {
	return fmt.Sprintf(`IFNULL((SELECT GROUP_CONCAT('trigger ', HEX(EVENT_OBJECT_TABLE), ' ', TRIGGER_NAME, ' ', CREATED + 0, '\n' SEPARATOR '')
  FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = DATABASE() AND LEFT(TRIGGER_NAME, %d) = '%s'), '')`, len(n.prefix), n.prefix)
}

func (n names) stateSQL(server *client.Server) string {
	catalog, name, versions := "INNODB_SYS_TABLES", "NAME", "0"
	if server.MariaDB {
		name = mariaDBStorageName
	} else if server.AtLeast(8, 0) {
		catalog, versions = "INNODB_TABLES", "0 /*!80029 + TOTAL_ROW_VERSIONS */"
	}
	return fmt.Sprintf(`CONCAT(CAST(%s AS BINARY), CAST(IFNULL((SELECT GROUP_CONCAT('storage ', HEX(%s), ' ', TABLE_ID, ' ', %s, '\n' ORDER BY TABLE_ID SEPARATOR '')
  FROM information_schema.%s WHERE LOWER(NAME) LIKE x'%x'), '') AS BINARY))`, n.triggersSQL(), name, versions, catalog, storagePattern(server.Database))
}

func (n names) readInstalled(ctx context.Context, conn *client.Conn) (*installed, error) {
	own := &installed{triggers: map[string]installedTrigger{}, storage: map[string]string{}, alterations: map[string]string{}}
	if err := n.readObjects(ctx, conn, own); err != nil {
		return nil, fmt.Errorf("list Tailrace's objects: %w", err)
	}
	expression := n.stateSQL(&conn.Server)
	if own.hasFunction {
		expression = n.stateFunction() + "()"
	}
	state, err := conn.QueryRow(ctx, "SELECT "+expression)
	if own.blind = mysql.ErrorNumber(err) == wire.ER_SPECIFIC_ACCESS_DENIED_ERROR; own.blind {
		state, err = conn.QueryRow(ctx, "SELECT "+n.triggersSQL())
	}
	if err != nil {
		return nil, fmt.Errorf("list the triggers: %w", err)
	}
	for line := range strings.Lines(state[0]) {
		words := strings.Fields(line)
		if len(words) != 4 {
			continue
		}
		name, _ := hex.DecodeString(words[1]) // The server wrote it.
		if words[0] == "trigger" {
			own.triggers[words[2]] = installedTrigger{conn.Server.Name("", string(name)).Table, words[3]}
		} else if table, ours := storedTable(&conn.Server, string(name)); ours {
			own.storage[table] += words[2] + " "
			own.alterations[table] += " " + words[3]
		}
	}
	return own, nil
}

func (n names) readObjects(ctx context.Context, conn *client.Conn, own *installed) error {
	steps := []client.Step{{
		SQL: fmt.Sprintf(`SELECT
			(SELECT COUNT(*) FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '%s'),
			(SELECT COUNT(*) FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE() AND ROUTINE_NAME = '%s')`, n.changes(), n.stateFunction()),
		Row: func(found [][]byte) error {
			own.hasChanges, own.hasFunction = string(found[0]) != "0", string(found[1]) != "0"
			return nil
		},
	}}
	var tables [][]string
	if conn.Server.MariaDB {
		steps = append(steps, client.Keep(`SELECT TABLE_NAME, CREATE_TIME, CREATE_TIME = NOW() FROM information_schema.TABLES
			WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME NOT LIKE '\\_tailrace%'`, &tables))
	}
	err := conn.Run(ctx, steps...)
	for _, table := range tables {
		if own.alterations[storageKey(&conn.Server, table[0])] = table[1]; table[2] == "1" {
			own.unsettled = table[1]
		}
	}
	return err
}

// survey is the wanted tables beside what is installed.
type survey struct {
	*installed
	tables []*tracked
}

func (e *engine) survey(ctx context.Context, conn *client.Conn) (*survey, error) {
	wanted, err := conn.Tables(ctx, e.options.Wants)
	if err != nil {
		return nil, err
	}
	all, err := describe(ctx, conn, wanted)
	if err != nil {
		return nil, err
	}
	s := &survey{}
	if s.installed, err = e.readInstalled(ctx, conn); err != nil {
		return nil, err
	}
	var digests []client.Step
	for _, name := range wanted {
		if all[name] == nil {
			continue
		}
		table, key := e.track(all[name], all), storageKey(&conn.Server, name.Table)
		table.storage, table.alteration = s.storage[key], s.alterations[key]
		if s.tables = append(s.tables, table); e.options.WantsWholeRows("", name.Table) {
			e.addImager(table)
		}
		if slices.ContainsFunc(all[name].Columns, func(c schema.Column) bool { return c.Generated }) {
			digests = append(digests, client.Step{
				SQL: fmt.Sprintf(`SELECT SHA2(GROUP_CONCAT(GENERATION_EXPRESSION ORDER BY ORDINAL_POSITION), 256) FROM information_schema.COLUMNS
					WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = %s AND GENERATION_EXPRESSION <> ''`, mysql.Literal(name.Table)),
				Row: func(fields [][]byte) error { table.expressions = string(fields[0]); return nil },
			})
		}
	}
	if err := conn.Run(ctx, digests...); err != nil {
		return nil, fmt.Errorf("read the generated columns: %w", err)
	}
	// Other tables do not matter, and one that is altered all the time must not hold up a poll.
	s.storage, s.alterations = nil, nil
	return s, nil
}

// describe reads the wanted tables, and those of their ancestors that it may.
func describe(ctx context.Context, conn *client.Conn, wanted []schema.Name) (schema.Schema, error) {
	all := schema.Schema{}
	return all, conn.DescribeFamilies(ctx, wanted, func(name schema.Name, table *schema.Table, err error) error {
		if table != nil {
			all[name] = table
		} else if fault.IsSetting(err) && !slices.Contains(wanted, name) {
			return nil
		}
		return err
	})
}

// missing lists those of the triggers that are not in place.
func (s *survey) missing(wanted []trigger) []trigger {
	return slices.DeleteFunc(slices.Clone(wanted), func(t trigger) bool { return s.triggers[t.name].table == t.table })
}

// surplus returns the statements that drop the triggers which no table needs.
func (s *survey) surplus() (statements []string) {
	unwanted := maps.Clone(s.triggers)
	for _, table := range s.tables {
		for _, t := range table.withImager() {
			delete(unwanted, t.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		statements = append(statements, dropTrigger(name))
	}
	return statements
}
