package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"tailrace/internal/dialect/postgres"
)

// names names one pipeline's objects. Nothing in them needs quotes.
type names struct{ schema string }

// changes is the change table. A row with neither text stands for TRUNCATE, and
// one for relation 0 is a bookmark.
func (n names) changes() string { return n.schema + ".changes" }

// canary is an unlogged table, which a crash empties along with the users' own.
func (n names) canary() string { return n.schema + ".canary" }

// installed is what the database holds of this pipeline.
type installed struct {
	User                      string
	MayCreate, HasSchema      bool
	Exists, HasFunction       bool
	NeedsIdentityForPublisher bool

	triggers []*trigger
}

type trigger struct {
	Relation            uint32
	Schema, Table, Name string
	Owned, Always       bool
	// Stamp changes if the trigger is made again, disabled or enabled.
	Stamp string
	// Argument is the partition's attachment, if its rows were logged as the trigger was made.
	Argument string
}

func (t *trigger) drop() string {
	return "DROP TRIGGER IF EXISTS " + postgres.Quote(t.Name) + " ON " + postgres.Qualified(t.Schema, t.Table)
}

func (n names) readInstalled(ctx context.Context, conn *pgx.Conn) (*installed, error) {
	rows, err := postgres.Collect[installed](ctx, conn, `
		SELECT current_user, has_database_privilege(current_database(), 'CREATE'), n.oid IS NOT NULL, c.oid IS NOT NULL,
			EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid),
			c.relreplident IS DISTINCT FROM 'f' AND EXISTS (SELECT FROM pg_publication WHERE puballtables)
		FROM (SELECT) one LEFT JOIN pg_namespace n ON n.nspname = $1
		LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'changes'`, n.schema)
	if err != nil {
		return nil, err
	}
	rows[0].triggers, err = postgres.Collect[trigger](ctx, conn, `
		SELECT c.oid, n.nspname, c.relname, t.tgname, pg_has_role(c.relowner, 'USAGE'), t.tgenabled = 'A',
			concat(t.oid, '@', t.xmin), split_part(encode(t.tgargs, 'escape'), '\', 1)
		FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		JOIN pg_proc p ON p.oid = t.tgfoid JOIN pg_namespace own ON own.oid = p.pronamespace
		WHERE own.nspname = $1 ORDER BY c.oid, t.tgname`, n.schema)
	return rows[0], err
}

// survey is the wanted tables beside what is installed.
type survey struct {
	*installed
	tables     []*postgres.Relation
	triggersOn map[uint32][]*trigger
}

func (e *engine) survey(ctx context.Context, conn *pgx.Conn) (*survey, error) {
	own, err := e.readInstalled(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("list Tailrace's objects: %w", err)
	}
	s := &survey{installed: own, triggersOn: map[uint32][]*trigger{}}
	for _, trigger := range own.triggers {
		s.triggersOn[trigger.Relation] = append(s.triggersOn[trigger.Relation], trigger)
	}
	s.tables, err = postgres.ReadCatalog(ctx, conn, e.options.Wants)
	return s, err
}

// unfit says why triggers are of no use on a table, if so.
func (s *survey) unfit(table *postgres.Relation) string {
	if err := table.Unloadable(s.User); err != nil {
		return err.Error()
	}
	if slices.ContainsFunc(table.Leaves, func(leaf *postgres.Relation) bool { return leaf.Foreign }) {
		return fmt.Sprintf("%s has a foreign partition, whose rows change with no trigger firing", table)
	}
	if slices.ContainsFunc(table.Attributes, func(a *postgres.Attribute) bool { return a.Generated == "v" }) {
		return fmt.Sprintf("%s has a virtual generated column, which triggers cannot see: make it STORED, or use log capture", table)
	}
	return ""
}

// bareLeaves lists those that lack one of their two triggers, or on which one may not fire.
func (s *survey) bareLeaves(table *postgres.Relation) []*postgres.Relation {
	return slices.DeleteFunc(slices.Clone(table.Leaves), func(leaf *postgres.Relation) bool {
		on := s.triggersOn[leaf.OID]
		return len(on) == 2 && on[0].Always && on[1].Always
	})
}

// unwanted lists the triggers on tables that are no longer captured.
func (s *survey) unwanted() []*trigger {
	wanted := map[uint32]bool{}
	for _, table := range s.tables {
		for _, leaf := range table.Leaves {
			wanted[leaf.OID] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(s.triggers), func(t *trigger) bool { return wanted[t.Relation] })
}

// baseSQL takes the schema and the user. The sequence of the log's positions orders a
// row against a TRUNCATE of its table.
const baseSQL = `CREATE SCHEMA IF NOT EXISTS %[1]s;
CREATE TABLE IF NOT EXISTS %[1]s.changes (
  xid pg_catalog.xid8 NOT NULL DEFAULT pg_catalog.pg_current_xact_id(),
  lsn pg_catalog.pg_lsn NOT NULL DEFAULT pg_catalog.pg_current_wal_insert_lsn(),
  relation pg_catalog.oid NOT NULL, old_row text, new_row text);
CREATE INDEX IF NOT EXISTS changes_xid ON %[1]s.changes (xid);
CREATE UNLOGGED TABLE IF NOT EXISTS %[1]s.canary (token uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid());
CREATE OR REPLACE FUNCTION %[1]s.log() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
  SET search_path = pg_catalog, pg_temp SET datestyle = 'ISO, MDY' SET intervalstyle = postgres SET timezone = 'UTC'
  SET extra_float_digits = 3 SET bytea_output = hex SET lc_monetary = 'C'
AS $$BEGIN
  INSERT INTO %[1]s.changes (relation, old_row, new_row) VALUES (TG_RELID, textin(record_out(OLD)), textin(record_out(NEW))); RETURN NULL; END$$;
REVOKE ALL ON FUNCTION %[1]s.log() FROM PUBLIC;
GRANT USAGE ON SCHEMA %[1]s TO %[2]s;
GRANT SELECT, INSERT, DELETE ON %[1]s.changes, %[1]s.canary TO %[2]s`

// baseSetup returns the statements that make what all tables share.
func (n names) baseSetup(s *survey) (statements []string) {
	if !s.Exists || !s.HasFunction {
		statements = strings.Split(fmt.Sprintf(baseSQL, n.schema, postgres.Quote(s.User)), ";\n")
	}
	if s.NeedsIdentityForPublisher {
		// Without one, a publication of all tables forbids the purge.
		statements = append(statements, "ALTER TABLE "+n.changes()+" REPLICA IDENTITY FULL")
	}
	return statements
}

// leafSetup returns the statements that give a leaf its triggers. With seed, they
// log its rows as inserted, so that a new partition costs no reload of its table.
func (n names) leafSetup(leaf *postgres.Relation, seed bool) []string {
	argument := ""
	if seed {
		argument = postgres.Literal(leaf.Attachment)
	}
	statements := []string{
		fmt.Sprintf("CREATE OR REPLACE TRIGGER %[1]s_rows AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION %[1]s.log(%[3]s)",
			n.schema, leaf.SQL(), argument),
		fmt.Sprintf("CREATE OR REPLACE TRIGGER %[1]s_truncate BEFORE TRUNCATE ON %s EXECUTE FUNCTION %[1]s.log()", n.schema, leaf.SQL()),
		// A plain trigger sleeps under session_replication_role = replica.
		fmt.Sprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s_rows, ENABLE ALWAYS TRIGGER %[2]s_truncate", leaf.SQL(), n.schema),
	}
	if seed {
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (relation, new_row) SELECT tableoid, textin(record_out(t.*)) FROM %s t",
			n.changes(), leaf.Rows()))
	}
	return statements
}

// run runs statements as one transaction.
func run(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	_, err := conn.Exec(ctx, strings.Join(statements, ";\n"))
	return postgres.Classify(err)
}

// transactionsPerTrip bounds what is sent again after each that fails.
const transactionsPerTrip = 100

// runEach is run for many transactions, without a round trip for each. It passes each failure
// to failed, and goes on with the next transaction unless that returns an error.
func runEach(ctx context.Context, conn *pgx.Conn, transactions [][]string, failed func(transaction int, err error) error) error {
	for at := 0; at < len(transactions); {
		script := ""
		for _, statements := range transactions[at:min(at+transactionsPerTrip, len(transactions))] {
			script += "BEGIN;\n" + strings.Join(statements, ";\n") + ";\nCOMMIT;\n"
		}
		results, err := conn.PgConn().Exec(ctx, script).ReadAll()
		for _, result := range results {
			if result.CommandTag.String() == "COMMIT" {
				at++
			}
		}
		if err == nil {
			continue
		} else if at == len(transactions) {
			return postgres.Classify(err)
		}
		if err := errors.Join(failed(at, postgres.Classify(err)), run(ctx, conn, "ROLLBACK")); err != nil {
			return err
		}
		at++
	}
	return nil
}
