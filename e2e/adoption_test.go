package e2e

import (
	"testing"

	"tailrace/internal/testdb"
)

// ledger is a schema whose foreign key, trigger and identity column all act on writes.
const ledger = `CREATE TABLE payer (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, writes int);
	CREATE TABLE bill (id int PRIMARY KEY, payer int REFERENCES payer ON DELETE CASCADE);
	CREATE FUNCTION count_write() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.writes := NEW.writes + 1; RETURN NEW; END';
	CREATE TRIGGER count_write BEFORE INSERT OR UPDATE ON payer FOR EACH ROW EXECUTE FUNCTION count_write();
	INSERT INTO payer (writes) VALUES (0), (0); INSERT INTO bill VALUES (1, 1), (2, 2);`

const notesOnPayers = "CREATE TABLE note (payer int REFERENCES payer ON DELETE CASCADE); INSERT INTO note VALUES (1);"

func TestAdoptedKeysAndTriggersDoNotActAgain(t *testing.T) {
	t.Parallel()
	source, target := newSource(t, testdb.Postgres), newTarget(t, postgres)
	source.run(t, ledger)
	target.run(t, ledger+notesOnPayers)
	p := newPipeline(t, source, byLog, target)
	p.Subscribers[0].More = map[string]string{"adopt": "true"}
	p.expect(0, "run", "--once")
	source.run(t, "UPDATE payer SET writes = 10 WHERE id = 1; DELETE FROM payer WHERE id = 2")
	for _, command := range [][]string{{"run", "--once"}, {"reload", "payer"}} {
		p.expect(0, command...)
		check(t, target.holds("SELECT sum(writes) FROM payer", 11)())
		check(t, target.holds("SELECT count(*) FROM bill", 1)())
		check(t, target.holds("SELECT count(*) FROM note", 1)())
	}
	p.requireNoReload()
}

func TestReloadRefusesWhatItCannotKeepFromActing(t *testing.T) {
	t.Parallel()
	source, target := newSource(t, testdb.Postgres), newUser(t, newTarget(t, postgres), "")
	source.run(t, ledger)
	target.run(t, ledger+notesOnPayers+"ALTER TABLE bill DROP CONSTRAINT bill_payer_fkey")
	p := newPipeline(t, source, byLog, target)
	p.Subscribers[0].More = map[string]string{"adopt": "true"}
	p.requireMention(p.expect(1, "run", "--once"), "note_payer_fkey", "session_replication_role")
	check(t, target.holds("SELECT count(*) FROM note", 1)())
	target.run(t, "DROP TABLE note")
	p.requireMention(p.expect(1, "run", "--once"), "trigger count_write")
	target.run(t, "DROP TRIGGER count_write ON payer")
	p.once()
}

func TestVerifyTakesWholeNumbersInASQLiteDecimalColumn(t *testing.T) {
	t.Parallel()
	source := newSource(t, sqliteFile)
	source.run(t, "CREATE TABLE item (id integer PRIMARY KEY, price NUMERIC(10,2)); INSERT INTO item VALUES (1, 0.99), (2, 2.00)")
	target := newTarget(t, sqlite)
	p := newPipeline(t, source, byTrigger, target)
	p.once()
	p.expect(0, "verify")
	target.run(t, "UPDATE item SET price = 3 WHERE id = 2")
	p.requireMention(p.expect(1, "verify"), "1 changed")
}
