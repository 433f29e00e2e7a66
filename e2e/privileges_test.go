package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

// documented returns the SQL under a heading of docs/privileges.md, for one user and database.
func documented(t *testing.T, heading string, user *testdb.Database) string {
	t.Helper()
	page, err := os.ReadFile("../docs/privileges.md")
	check(t, err)
	block := regexp.MustCompile("(?s)\n#+ " + heading + "\n.*?```sql\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/privileges.md has no SQL under %q", heading)
	}
	return regexp.MustCompile(`\b(cdc|loader|shop|warehouse)\b`).ReplaceAllStringFunc(string(block[1]), func(name string) string {
		if name == "cdc" || name == "loader" {
			return user.User
		}
		return user.Name
	})
}

// bareUser may connect over TLS, and has no right that can be taken away.
func bareUser(t *testing.T, admin *database, certificate string) *database {
	t.Helper()
	user := hosted(admin.hosted.As("user_"+admin.hosted.Name, secret))
	if admin.engine == postgres {
		admin.run(t, "CREATE ROLE "+user.hosted.User+" LOGIN PASSWORD '"+secret+"'; REVOKE ALL ON DATABASE "+admin.hosted.Name+" FROM PUBLIC;"+
			"REVOKE ALL ON SCHEMA public FROM PUBLIC;")
		user.url += "?sslmode=verify-full&sslrootcert=" + certificate
	} else {
		admin.run(t, "CREATE USER "+user.hosted.User+" IDENTIFIED BY '"+secret+"' REQUIRE SSL;")
		user.url += "?ssl-mode=VERIFY_IDENTITY&ssl-ca=" + certificate
	}
	return user
}

func serversWithRoles() []testdb.Flavor {
	if testdb.All() {
		return []testdb.Flavor{testdb.Postgres, testdb.MariaDB, testdb.MySQL84}
	}
	return []testdb.Flavor{testdb.Postgres, testdb.MariaDB}
}

func TestLeastPrivilegesOverTLS(t *testing.T) {
	forEach(t, serversWithRoles(), func(t *testing.T, flavor testdb.Flavor) {
		server, certificate := flavor.Secure(t)
		for _, capture := range []string{byLog, byTrigger} {
			t.Run(capture, func(t *testing.T) {
				t.Parallel()
				syncWithLeastPrivileges(t, server, certificate, capture)
			})
		}
	})
}

func syncWithLeastPrivileges(t *testing.T, server *testdb.Server, certificate, capture string) {
	source, target := hosted(server.Database(t)), hosted(server.Database(t))
	source.run(t, shopTable+"CREATE TABLE hit (n int); INSERT INTO hit VALUES (1), (1);")
	reader, writer := bareUser(t, source, certificate), bareUser(t, target, certificate)
	engine := map[string]string{postgres: "PostgreSQL", mysql: "MySQL and MariaDB"}[source.engine]
	source.run(t, documented(t, engine+" by "+capture, reader.hosted))
	target.run(t, documented(t, engine+" as a target", writer.hosted))
	p := newPipeline(t, source, capture, target)
	p.Sources[0].URL, p.Subscribers[0].URL = reader.url, writer.url

	if source.engine == postgres || capture == byTrigger {
		// The administrator prints the script for another state directory than the daemon's.
		stateDir := p.StateDir
		p.StateDir = filepath.Join(p.Dir, "elsewhere")
		script := p.spawn("check", "--sql")
		p.awaitExit(script)
		source.run(t, script.Stdout())
		p.StateDir = stateDir
		key := regexp.MustCompile(`pipeline_id: "(\w+)"`).FindStringSubmatch(script.Stdout())
		p.requireMention(p.expect(1, "check"), key[0])
		p.requireMention(p.expect(1, "run", "--once"), "check --sql")
		p.Sources[0].More = map[string]string{"pipeline_id": key[1]}
		p.processes = nil
	}
	if report := p.expect(0, "check"); strings.Count(report, "is encrypted and verified") != 2 {
		t.Error("check does not find both connections verified")
	}
	p.start()
	p.converge()
	source.run(t, sell+"UPDATE hit SET n = 2; DELETE FROM item WHERE id = 2;")
	p.converge()
	p.requireNoReload()
	source.run(t, "ALTER TABLE item ADD note varchar(10); UPDATE item SET note = 'x'; TRUNCATE hit;")
	p.converge()
	p.stop()
	p.expect(0, "reload", "item")
	p.expect(0, "verify")
	source.run(t, "DELETE FROM item WHERE id = 3")
	p.once()
	p.requireNoSecrets()

	base, _, _ := strings.Cut(reader.url, "?")
	for options, protection := range map[string]map[string]string{
		postgres: {"sslmode=require": "certificate is not verified", "sslmode=verify-ca&sslrootcert=" + certificate: "but not the name", "sslmode=verify-full": "as sslrootcert"},
		mysql:    {"": "certificate is not verified", "ssl-ca=" + certificate: "but not the name", "ssl-mode=VERIFY_IDENTITY": "as ssl-ca"},
	}[source.engine] {
		p.Sources[0].URL = base + "?" + options
		report := p.spawn("check")
		p.awaitExit(report)
		p.requireMention(report.Output(), protection)
	}
}
