package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tailrace/internal/oracle"
	"tailrace/internal/testdb"
)

// secret has characters that a URL must escape, and a core that shows in any spelling.
const secret = "hunter2x@/:#"

// newUser makes a user who may do anything in one database, and as much on the server as capture needs.
func newUser(t *testing.T, db *database, capture string) *database {
	t.Helper()
	user := db.hosted.As("user_"+db.hosted.Name, secret)
	statements := `CREATE ROLE %[1]s LOGIN PASSWORD '%[2]s'; ALTER DATABASE %[3]s OWNER TO %[1]s;`
	replication := "ALTER ROLE %[1]s REPLICATION;"
	if db.engine == mysql {
		statements = `CREATE USER %[1]s@'127.0.0.1' IDENTIFIED BY '%[2]s'; GRANT ALL ON %[3]s.* TO %[1]s@'127.0.0.1';`
		replication = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s@'127.0.0.1';"
	}
	if capture == byLog {
		statements += replication
	}
	if db.engine == mysql && capture == byTrigger {
		statements += "GRANT PROCESS ON *.* TO %[1]s@'127.0.0.1';" // to notice TRUNCATE
	}
	db.run(t, fmt.Sprintf(statements, user.User, secret, user.Name))
	return hosted(user)
}

func (p *pipeline) requireNoSecrets() {
	p.t.Helper()
	if strings.Contains(p.output(), "hunter2") {
		p.t.Error("a password was printed")
	}
	check(p.t, filepath.WalkDir(p.StateDir, func(path string, _ os.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), "hunter2") {
			p.t.Errorf("%s holds a password", path)
		}
		if os.IsNotExist(err) {
			return nil
		}
		return err
	}))
}

func TestNoSuperuserIsNeeded(t *testing.T) {
	forEach(t, serverKinds, func(t *testing.T, kind sourceKind) {
		admin := newSource(t, kind.flavor)
		if kind == mariaDBTrigger {
			// With a binlog, only this setting lets an ordinary user create triggers. Managed servers offer it.
			admin = hosted(kind.flavor.Private(t, "log-bin-trust-function-creators=1").Database(t))
		}
		source := newUser(t, admin, kind.capture)
		source.run(t, shopTable+"CREATE TABLE hit (n int); INSERT INTO hit VALUES (1);")
		p := newPipeline(t, source, kind.capture, newUser(t, newTarget(t, postgres), ""), newUser(t, newTarget(t, mysql), ""))
		p.expect(0, "check")
		p.start()
		p.converge()
		source.run(t, sell+"UPDATE hit SET n = 2; CREATE TABLE later (n int); INSERT INTO later VALUES (1);")
		p.converge()
		p.expect(0, "status")
		p.expect(0, "status", "--json")
		p.stop()
		p.once()
		p.requireNoSecrets()
		p.expect(0, "teardown", "--yes")
		p.requireNoSecrets()
	})
}

func TestKeylessTableThatMayNotBeAltered(t *testing.T) {
	forEach(t, []string{"alter_source", "not-the-owner"}, func(t *testing.T, obstacle string) {
		admin := newSource(t, testdb.Postgres)
		source := newUser(t, admin, byLog)
		source.run(t, shopTable+"CREATE TABLE hit (n int); INSERT INTO hit VALUES (1);")
		p := newPipeline(t, source, byLog, newTarget(t, sqlite))
		if obstacle == "alter_source" {
			p.Sources[0].AlterSource = new(false)
		} else {
			admin.run(t, "ALTER TABLE hit OWNER TO postgres; GRANT SELECT ON hit TO PUBLIC")
		}
		p.options[sqlite] = oracle.Options{Tables: []string{"item"}}
		p.start()
		p.converge()
		admin.run(t, sell+"UPDATE hit SET n = 2")
		p.converge()
		p.stop()
		check(t, admin.holds("SELECT count(*) FROM pg_class WHERE relname = 'hit' AND relreplident = 'd'", 1)())
		if !regexp.MustCompile(`ALTER TABLE (ONLY )?[\w".]*hit"? REPLICA IDENTITY FULL`).MatchString(p.output()) {
			t.Error("the statement for the table's owner was not printed so that it can be pasted")
		}

		advice := p.spawn("check", "--sql")
		p.awaitExit(advice)
		admin.run(t, advice.Stdout()+"UPDATE hit SET n = 3")
		clear(p.options)
		p.once()
		p.processes = nil
		admin.run(t, "UPDATE hit SET n = 4")
		p.once()
		p.requireNoReload()
	})
}

func TestRowLevelSecurityNeverGivesAPartialTable(t *testing.T) {
	forEach(t, []string{byLog, byTrigger}, func(t *testing.T, capture string) {
		source, target := newUser(t, newSource(t, testdb.Postgres), capture), newTarget(t, postgres)
		source.run(t, shopTable+`ALTER TABLE item ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
			CREATE POLICY few ON item USING (id = 1)`)
		p := newPipeline(t, source, capture, target)
		p.requireMention(p.expect(1, "run", "--once"), "item", "row-level security")
		p.requireMention(p.expect(1, "load", source.url, target.url), "item", "row-level security")
		check(t, target.holds("SELECT count(*) FROM pg_tables WHERE tablename = 'item'", 0)())
	})
}

func TestWrongPasswordStopsTheStart(t *testing.T) {
	forEach(t, serverKinds, func(t *testing.T, kind sourceKind) {
		source := newUser(t, newShop(t, kind.flavor), kind.capture)
		target := newUser(t, newTarget(t, source.engine), "")
		wrong := func(db *database) *database { return hosted(db.hosted.As(db.hosted.User, secret+"typo")) }
		for _, p := range []*pipeline{
			newPipeline(t, wrong(source), kind.capture, target),
			newPipeline(t, newShop(t, kind.flavor), kind.capture, wrong(target)),
		} {
			p.requireMention(p.expect(1, "run"), "password")
			p.expect(1, "check")
			p.requireNoSecrets()
		}
	})
}

func TestChangedPasswordHoldsUpOnlyItsUser(t *testing.T) {
	t.Parallel()
	sourceAdmin, targetAdmin, bystander := newSource(t, testdb.Postgres), newTarget(t, postgres), newTarget(t, sqlite)
	source, target := newUser(t, sourceAdmin, byLog), newUser(t, targetAdmin, "")
	source.run(t, shopTable)
	p := newPipeline(t, sourceAdmin, byLog, targetAdmin, bystander)

	passwordFile := func(db *database) string { return filepath.Join(p.Dir, db.hosted.User) }
	tellTailrace := func(db *database, password string) {
		check(t, os.WriteFile(passwordFile(db), []byte(password+"\n"), 0o600))
	}
	rotate := func(db *database) {
		sourceAdmin.run(t, fmt.Sprintf(`ALTER ROLE %s PASSWORD 'hunter2new';
			SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = '%[1]s'`, db.hosted.User))
	}
	p.Sources[0].URL, p.Sources[0].PasswordFile = source.hosted.As(source.hosted.User, "").URL(), passwordFile(source)
	p.Subscribers[0].URL, p.Subscribers[0].PasswordFile = target.hosted.As(target.hosted.User, "").URL(), passwordFile(target)
	tellTailrace(source, secret)
	tellTailrace(target, secret)
	p.start()
	p.converge()

	rotate(target)
	sourceAdmin.run(t, sell)
	p.converge(bystander)
	p.awaitError(postgres, "password")
	tellTailrace(target, "hunter2new")
	p.converge()

	rotate(source)
	sourceAdmin.run(t, sell)
	p.awaitError("source", "password")
	tellTailrace(source, "hunter2new")
	p.converge()
	p.stop()
	p.requireNoSecrets()
	p.requireNoReload()
}
