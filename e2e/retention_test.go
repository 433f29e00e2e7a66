package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

// fill commits a megabyte at a time that does not compress, and is deleted again so that a reload is quick.
func fill(t *testing.T, source *database, megabytes int) {
	t.Helper()
	source.run(t, fmt.Sprintf(`DO $$ DECLARE noise bytea; BEGIN
		SELECT string_agg(sha512(g::text::bytea), '') INTO noise FROM generate_series(1, 16384) g;
		FOR i IN 1..%d LOOP INSERT INTO bulk VALUES (i, noise); DELETE FROM bulk; COMMIT; END LOOP; END $$`, megabytes))
}

func TestFullLogDropsAMirrorAndWaitsForAConsumer(t *testing.T) {
	t.Parallel()
	source, server := newShop(t, testdb.Postgres), testdb.Postgres.Private(t)
	source.run(t, `CREATE TABLE bulk (id int PRIMARY KEY, content bytea)`)
	p := newPipeline(t, source, byLog, hosted(server.Database(t)))
	p.Subscribe("mailer", "pull:")
	p.Subscribers[1].Tables = "[item]"
	p.Sources[0].More = map[string]string{"max_log_size": "8MB"}
	p.once()
	fill(t, source, 50)
	p.requireMention(p.expect(1, "run", "--once"), "max_log_size", "mailer", "on_full")

	p.start()
	shows := func(words string) func() error {
		return func() error {
			if output := p.expect(0, "status"); !strings.Contains(output, words) {
				return errors.New(output)
			}
			return nil
		}
	}
	p.eventually(shows("Tailrace is running"))
	p.eventually(shows("until subscriber mailer catches up"))
	p.expect(0, "tail", "--subscriber", "mailer", "--once", "--keep")
	p.eventually(shows("growing for subscriber mailer"))
	p.stop()

	// Once it is out of the config it holds nothing, and nor does a mirror that is down.
	pull := p.Subscribers[1]
	p.Subscribers = p.Subscribers[:1]
	p.start()
	p.converge()
	server.Crash()
	source.run(t, sell)
	fill(t, source, 50)
	p.eventually(source.holds(`SELECT count(*) FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn >= '`+currentLSN(t, source)+`'`, 1))
	check(t, server.Start())
	p.converge()
	p.requireMention(p.daemon.Output(), "the log does not hold")
	p.stop()

	p.Subscribers = append(p.Subscribers, pull)
	p.requireMention(p.expect(0, "tail", "--subscriber", "mailer", "--once"), `"op":"stale"`)
}

func currentLSN(t *testing.T, source *database) (lsn string) {
	t.Helper()
	check(t, source.scan(`SELECT pg_current_wal_lsn()::text`, &lsn))
	return lsn
}
