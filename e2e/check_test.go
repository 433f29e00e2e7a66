package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

var grantAdvice = regexp.MustCompile(`problem: the user lacks (?:a right|rights): run (.*)|: run (GRANT TEMPORARY .*)`)

func TestCheckGivesTheRightsThatATargetLacks(t *testing.T) {
	forEach(t, serversWithRoles(), func(t *testing.T, flavor testdb.Flavor) {
		source, admin, engine := newShop(t, sqliteFile), hosted(flavor.Database(t)), engineOf(flavor)
		user := admin.hosted.As("user_"+admin.hosted.Name, secret)
		admin.run(t, strings.NewReplacer("$user", user.User, "$db", user.Name, "$secret", secret).Replace(map[string]string{
			postgres: `CREATE ROLE $user LOGIN PASSWORD '$secret'; REVOKE TEMPORARY ON DATABASE $db FROM PUBLIC; CREATE TABLE item (id int, stock int)`,
			mysql: "CREATE USER $user IDENTIFIED BY '$secret'; CREATE ROLE role_$db; GRANT SELECT, INSERT ON $db.* TO role_$db;" +
				"GRANT role_$db TO $user; SET DEFAULT ROLE role_$db " + map[bool]string{true: "FOR", false: "TO"}[flavor == testdb.MariaDB] + " $user",
		}[engine]))
		p := newPipeline(t, source, byTrigger, admin)
		p.Subscribers[0].URL = user.URL()
		report := p.expect(1, "check")
		p.requireMention(report, map[string]string{postgres: "ALTER TABLE public.item OWNER TO", mysql: "run GRANT UPDATE, DELETE,"}[engine])
		for _, advice := range grantAdvice.FindAllStringSubmatch(report, -1) {
			admin.run(t, advice[1]+advice[2])
		}
		p.expect(0, "check")
		p.once()
		source.run(t, sell)
		p.once()
		p.expect(0, "check")
	})
}

func TestCheckTellsOfKeysTypesDisksAndWAL(t *testing.T) {
	t.Parallel()
	source := newShop(t, testdb.Postgres)
	source.run(t, "CREATE TABLE hit (amount numeric, tags int[], day date, secret numeric, note text)")
	p := newPipeline(t, source, byLog, newTargets(t, postgres, duckDB, sqlite, mysql)...)
	p.Subscribers[1].Tables = "[{name: public.hit, exclude: [secret]}]"
	p.Subscribe("files", "parquet:"+filepath.Join(p.Dir, "files"))
	p.Sources[0].More = map[string]string{"max_log_size": "900PB"}
	sections := regexp.MustCompile(`(?m)^subscriber `).Split(p.expect(0, "check"), -1)
	p.requireMention(sections[0], "max_slot_wal_keep_size is unlimited", "not deferrable to public.hit\n", "more than the disk has free")
	fallback := regexp.MustCompile(`public\.hit\.(\w+)`)
	for i, want := range []string{"", "tags amount", "day tags amount secret", "tags amount secret", "tags amount secret"} {
		var got []string
		for _, column := range fallback.FindAllStringSubmatch(sections[i+1], -1) {
			got = append(got, column[1])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s has %q land as text, want %q", p.Subscribers[i].Name, got, want)
		}
	}
	if files, _ := filepath.Glob(strings.TrimPrefix(p.targets[1].url, "duckdb:") + "*"); len(files) > 0 {
		t.Errorf("check made %s", files)
	}

	p.Subscribers, p.targets = p.Subscribers[:1], p.targets[:1]
	p.once()
	if !regexp.MustCompile(`the slot _tailrace_\w+ keeps [\d.]+ .?B of WAL`).MatchString(p.expect(0, "check")) {
		t.Error("check does not say how much WAL the slot keeps")
	}
	p.StateDir = filepath.Join(p.Dir, "tailrace.yaml", "state")
	p.requireMention(p.expect(1, "check"), "not a directory")
}

func TestCheckLooksAtEventTargets(t *testing.T) {
	t.Parallel()
	source := newSource(t, testdb.Postgres)
	source.run(t, "CREATE TABLE hit (id int PRIMARY KEY, span interval)")
	p := newEventPipeline(t, source, newClickHouse(t).sink().url)
	p.Subscribe("bus", newBroker(t).sink("").url)
	sections := regexp.MustCompile(`(?m)^subscriber `).Split(p.expect(0, "check"), -1)
	p.requireMention(sections[1], "is not encrypted", "interval lands as text: public.hit.span")
	p.requireMention(sections[2], "is not encrypted")
	if strings.Contains(sections[1], "warning") {
		t.Error("check cannot tell the rights in ClickHouse")
	}
}

// The servers are local ones with the marks by which the services are known.
func TestCheckGivesTheRemediesOfManagedPostgres(t *testing.T) {
	t.Parallel()
	admin := hosted(testdb.Postgres.Private(t, "wal_level=replica").Database(t))
	p := newPipeline(t, newUser(t, admin, ""), byLog, newTarget(t, sqlite))
	p.requireMention(p.expect(1, "check"), "ALTER SYSTEM SET wal_level = logical", " REPLICATION\n")
	admin.run(t, "CREATE ROLE cloudsqlsuperuser")
	p.requireMention(p.expect(1, "check"), "on Google Cloud SQL", "flag cloudsql.logical_decoding to on", "flag max_slot_wal_keep_size", " REPLICATION\n")
	admin.run(t, "DROP ROLE cloudsqlsuperuser; CREATE ROLE rds_superuser; CREATE ROLE rds_replication")
	p.requireMention(p.expect(1, "check"), "on Amazon RDS", "rds.logical_replication to 1 in the instance's parameter group", "GRANT rds_replication TO")
	admin.run(t, "CREATE FUNCTION aurora_version() RETURNS text RETURN '15.4.0'")
	p.requireMention(p.expect(1, "run"), "rds.logical_replication to 1 in the cluster's parameter group")
}

func TestCheckGivesTheRemediesOfManagedMySQL(t *testing.T) {
	marks := map[string]struct{ setting, binlog, format string }{
		"rds":      {"basedir=/rdsdbbin/mariadb-10.11.R1", "automated backups", "instance's parameter group"},
		"aurora":   {"basedir=/rdsdbbin/oscar-8.0", "reboot the writer", "cluster's parameter group"},
		"cloudsql": {"version=10.11.0-MariaDB-google", "--enable-bin-log", "database flag binlog_format"},
	}
	forEach(t, []string{"rds", "aurora", "cloudsql"}, func(t *testing.T, service string) {
		mark := marks[service]
		source := hosted(testdb.MariaDB.Private(t, mark.setting, "skip-log-bin", "binlog-format=MIXED").Database(t))
		p := newPipeline(t, source, byLog, newTarget(t, sqlite))
		report := p.expect(1, "check")
		p.requireMention(report, mark.binlog, mark.format)
		if service != "cloudsql" {
			p.requireMention(report, "mysql.rds_set_configuration('binlog retention hours', 168)")
			source.run(t, "CREATE TABLE mysql.rds_configuration AS SELECT 'binlog retention hours' AS name, '72' AS value")
			p.requireMention(p.expect(1, "check"), "the binlog is kept for 72 h")
		}
	})
}
