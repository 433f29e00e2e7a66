package e2e

import (
	"database/sql"
	"encoding/base64"
	byteorder "encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"

	"tailrace/internal/oracle"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// table returns a query's column names and its rows, as "a,b" and "1,x 2,-" with - for NULL.
func (d *database) table(t *testing.T, query string) (columns, rows string) {
	t.Helper()
	check(t, d.read(func(db *oracle.Database) error {
		columns, rows = tableIn(t, db, query)
		return nil
	}))
	return columns, rows
}

func tableIn(t *testing.T, db *oracle.Database, query string) (columns, rows string) {
	t.Helper()
	result, err := db.QueryContext(t.Context(), query)
	check(t, err)
	defer result.Close()
	names, err := result.Columns()
	check(t, err)
	var lines []string
	for result.Next() {
		values, places := make([]sql.NullString, len(names)), make([]any, len(names))
		for i := range values {
			places[i] = &values[i]
		}
		check(t, result.Scan(places...))
		var cells []string
		for _, value := range values {
			cells = append(cells, map[bool]string{true: value.String, false: "-"}[value.Valid])
		}
		lines = append(lines, strings.Join(cells, ","))
	}
	check(t, result.Err())
	return strings.Join(slices.Sorted(slices.Values(names)), ","), strings.Join(lines, " ")
}

// inTargets writes @name as each target calls that table of the source's default schema.
func (p *pipeline) inTargets(query string, test func(target *database, query string)) {
	p.t.Helper()
	for _, target := range p.targets {
		test(target, strings.ReplaceAll(query, "@", target.name(p.source, "")))
	}
}

func (p *pipeline) requireRows(query, want string) {
	p.t.Helper()
	p.inTargets(query, func(target *database, query string) {
		p.t.Helper()
		if _, got := target.table(p.t, query); got != want {
			p.t.Fatalf("%s: %s gives\n%s\nwant\n%s", target.engine, query, got, want)
		}
	})
}

func (p *pipeline) requireColumns(table, want string) {
	p.t.Helper()
	p.inTargets("SELECT * FROM "+table, func(target *database, query string) {
		p.t.Helper()
		if got, _ := target.table(p.t, query); got != want {
			p.t.Fatalf("%s: %s has the columns %s, want %s", target.engine, table, got, want)
		}
	})
}

// shape gives all subscribers the same tables, and further keys in pairs.
func (p *pipeline) shape(tables rig.YAML, keys ...string) {
	more := map[string]string{"hash_key": "0123456789abcdef"}
	for pair := range slices.Chunk(keys, 2) {
		more[pair[0]] = pair[1]
	}
	for i := range p.Subscribers {
		p.Subscribers[i].Tables, p.Subscribers[i].More = tables, more
	}
}

func (p *pipeline) catchUp() string {
	p.t.Helper()
	return p.expect(0, "run", "--once")
}

func (p *pipeline) requireSilence(output string, secrets ...string) {
	p.t.Helper()
	for _, secret := range secrets {
		if strings.Contains(output, secret) {
			p.t.Fatalf("%q shows in:\n%.2000s", secret, output)
		}
	}
}

// spread gives the first source all targets, and each other source one of them.
func spread(t *testing.T, kinds []sourceKind, test func(t *testing.T, p *pipeline)) {
	forEach(t, kinds, func(t *testing.T, kind sourceKind) {
		engines := targetEngines()
		if at := slices.Index(kinds, kind); at > 0 {
			engines = engines[at%len(engines):][:1]
		}
		test(t, newPipeline(t, newSource(t, kind.flavor), kind.capture, newTargets(t, engines...)...))
	})
}

const people = `CREATE TABLE person (id integer PRIMARY KEY, country varchar(2), email varchar(40), notes varchar(40), age varchar(9));
	INSERT INTO person VALUES (1, 'DE', 'a@secret', 'secret 1', '30'), (2, 'FR', 'b@secret', 'secret 2', '40'), (3, 'DE', NULL, 'secret 3', 'old');`

func TestShapingIsSharedByLoadStreamAndVerify(t *testing.T) {
	spread(t, []sourceKind{postgresLog, mariaDBLog, sqliteTrigger}, func(t *testing.T, p *pipeline) {
		p.source.run(t, people+`CREATE TABLE visit (person bigint, page varchar(9)); INSERT INTO visit VALUES (1, 'home'), (1, 'home'), (2, 'hidden');`)
		p.shape(`[{name: person, rename: client, where: country == "DE", exclude: [notes], hash: [id, email], columns: [{name: age, rename: years, type: int}]},
			{name: visit, hash: person, where: page != "hidden"}]`)
		p.catchUp()
		p.requireColumns("@client", "country,email,id,years")
		p.requireRows("SELECT years + 1, length(email) FROM @client ORDER BY coalesce(years, 0)", "-,- 31,64")
		p.source.run(t, `UPDATE person SET country = 'DE' WHERE id = 2; UPDATE person SET country = 'IT' WHERE id = 3;
			INSERT INTO person VALUES (4, 'FR', 'd@secret', '', '50'), (5, 'DE', 'e@secret', '', '60'), (6, 'FR', '', '', '');
			UPDATE person SET age = '51' WHERE id = 4; DELETE FROM person WHERE id = 6; UPDATE person SET id = 7, age = '61' WHERE id = 5;
			UPDATE visit SET page = 'shop' WHERE person = 2; INSERT INTO visit VALUES (7, 'cart'), (7, 'hidden')`)
		p.catchUp()
		p.requireRows("SELECT c.years, v.page FROM @client c LEFT JOIN @visit v ON v.person = c.id ORDER BY 1", "30,home 30,home 40,shop 61,cart")
		p.inTargets("UPDATE @client SET years = 0 WHERE years = 30", func(target *database, query string) { target.run(t, query) })
		output := p.expect(1, "verify") + p.expect(0, "verify", "--repair") + p.expect(0, "verify")
		changes := p.expect(0, "tail", "--no-follow", "--subscriber", p.Subscribers[0].Name)
		p.requireMention(changes, `"client"`, `"years":61`)
		p.requireSilence(output+changes, "secret", "notes", "hidden", `"FR"`)
		p.requireNoReload()
		for _, target := range p.targets {
			rejects := map[bool]string{true: "_tailrace."}[target.engine == postgres || target.engine == duckDB] + "_tailrace_rejects"
			check(t, target.holds("SELECT count(*) FROM "+rejects+" WHERE value = 'old' AND length(row_key) = 67", 1)())
		}
	})
}

func TestFilterWorksWithoutOldRows(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newSource(t, testdb.Postgres), byLog, newTargets(t, targetEngines()...)...)
	p.source.run(t, people+"ALTER TABLE person ADD body text; ALTER TABLE person ALTER body SET STORAGE EXTERNAL; UPDATE person SET body = repeat('x', 9000) WHERE id = 2")
	p.Sources[0].AlterSource = new(false)
	p.shape(`[{name: person, where: country == "DE"}]`)
	p.catchUp()
	p.source.run(t, `UPDATE person SET country = 'IT' WHERE id = 1; UPDATE person SET age = '1' WHERE id = 1; UPDATE person SET age = '2' WHERE id = 3;
		UPDATE person SET age = '3' WHERE id = 2; INSERT INTO person VALUES (4, 'FR'), (5, 'FR'); UPDATE person SET country = 'DE' WHERE id = 4; DELETE FROM person WHERE id = 5`)
	p.catchUp()
	p.requireRows("SELECT id, age FROM @person ORDER BY 1", "3,2 4,-")
	p.requireNoReload()
	p.source.run(t, "UPDATE person SET country = 'DE' WHERE id = 2")
	p.requireMention(p.catchUp(), "stale")
	p.requireRows("SELECT id, length(body) FROM @person ORDER BY 1", "2,9000 3,- 4,-")
}

func TestRenamingNeverExposesAColumn(t *testing.T) {
	spread(t, sourceKinds, func(t *testing.T, p *pipeline) {
		p.source.run(t, people+"CREATE TABLE card (id integer PRIMARY KEY, kind varchar(9), pin varchar(9)); INSERT INTO card VALUES (1, 'debit', 'secret')")
		p.shape(`["*", {name: person, exclude: [notes], hash: [email]}, {name: card, include: [id, kind]}]`)
		p.catchUp()
		p.source.run(t, `ALTER TABLE person RENAME COLUMN notes TO remarks; ALTER TABLE person RENAME COLUMN email TO mail;
			ALTER TABLE card RENAME COLUMN kind TO sort; ALTER TABLE card RENAME COLUMN pin TO kind`)
		p.catchUp()
		p.source.run(t, "ALTER TABLE person RENAME TO human")
		p.catchUp()
		p.source.run(t, "INSERT INTO human VALUES (4, 'DE', 'd@secret', 'secret 4', '1')")
		p.catchUp()
		guarded := func() {
			t.Helper()
			p.requireColumns("@human", "age,country,id,mail")
			p.requireRows("SELECT id, length(mail) FROM @human ORDER BY 1", "1,64 2,64 3,- 4,64")
			if p.Sources[0].Capture == byTrigger && p.source.engine != postgres {
				p.requireColumns("@card", "id") // These sources cannot tell which column is which.
			} else {
				p.requireColumns("@card", "id,sort")
			}
		}
		guarded()
		p.requireSilence(p.expect(0, "tail", "--no-follow", "--subscriber", p.Subscribers[0].Name), "secret")
		check(t, os.RemoveAll(filepath.Join(p.StateDir, "sources", "source", "log")))
		p.source.run(t, "ALTER TABLE human RENAME COLUMN remarks TO comments")
		p.catchUp()
		guarded()
		p.requireSilence(p.expect(2, "tail", "--no-follow", "--subscriber", p.Subscribers[0].Name), "secret")
	})
}

func TestDetachedPartitionStaysGuarded(t *testing.T) {
	forEach(t, []string{byLog, byTrigger}, func(t *testing.T, capture string) {
		p := newPipeline(t, newSource(t, testdb.Postgres), capture, newTarget(t, sqlite))
		p.source.run(t, `CREATE TABLE sale (id int PRIMARY KEY, card text, email text) PARTITION BY RANGE (id);
			CREATE TABLE early PARTITION OF sale FOR VALUES FROM (0) TO (9); INSERT INTO sale VALUES (1, 'secret', 'secret')`)
		p.Sources[0].Tables = `["*", {name: sale, exclude: card}]`
		p.shape(`["*", {name: sale, hash: email}]`)
		p.catchUp()
		for _, statement := range []string{"ALTER TABLE sale DETACH PARTITION early", "ALTER TABLE early ADD n int; UPDATE early SET card = 'secret 2'"} {
			p.source.run(t, statement)
			p.catchUp()
		}
		p.requireColumns("early", "email,id,n")
		p.requireRows("SELECT length(email) FROM early", "64")
		p.requireSilence(logRecords(t, p.StateDir), "secret 2")
	})
}

func TestWorkingCopiesStayGuarded(t *testing.T) {
	forEach(t, []string{byLog, byTrigger}, func(t *testing.T, capture string) {
		p := newPipeline(t, newSource(t, testdb.MariaDB), capture, newTarget(t, sqlite))
		p.source.run(t, people+`CREATE TABLE vault (id int PRIMARY KEY); CREATE TABLE _vault_new LIKE vault;
			CREATE TABLE __person_new LIKE person; INSERT INTO __person_new SELECT * FROM person`)
		p.Sources[0].Tables = `["*", "!vault", {name: person, exclude: notes}]`
		p.shape(`["*", {name: person, hash: email, where: country == "DE"}]`)
		p.requireSilence(p.catchUp(), "vault")
		p.source.run(t, `CREATE TABLE _person_gho LIKE person; ALTER TABLE _person_gho CHANGE notes remarks varchar(40);
			INSERT INTO _person_gho SELECT * FROM person`)
		p.catchUp()
		p.source.run(t, "UPDATE _person_gho SET remarks = 'secret 5'")
		p.catchUp()
		p.source.run(t, "RENAME TABLE person TO _person_del, _person_gho TO person")
		p.catchUp()
		for _, table := range []string{"__person_new", "_person_gho", "_person_del", "person"} {
			p.requireColumns(table, "age,country,email,id")
			p.requireRows("SELECT id, length(email) FROM "+table+" ORDER BY 1", "1,64 3,-")
		}
		p.requireSilence(logRecords(t, p.StateDir), "secret 5")
	})
}

func TestChangedShapingReloadsOnlyItsTable(t *testing.T) {
	spread(t, []sourceKind{postgresLog}, func(t *testing.T, p *pipeline) {
		p.source.run(t, people+shopTable)
		p.once()
		for tables, mistake := range map[rig.YAML]string{
			`[{name: person, exclude: [ntoes]}]`: "ntoes", `["*", {name: presson, hash: [email]}]`: "presson", `[{name: person, where: contry == "DE"}]`: "contry",
			`[{name: person, exclude: [id]}]`: "hash", `["*", {name: person, rename: item}]`: "both",
		} {
			p.shape(tables)
			p.requireMention(p.expect(2, "run", "--once"), mistake)
		}
		p.shape(`["*", {name: person, exclude: [ntoes]}]`)
		p.requireMention(p.expect(2, "tail", "--no-follow", "--subscriber", p.Subscribers[0].Name), "ntoes")
		p.shape(`["*", {name: person, exclude: [notes], hash: [email]}]`, "reload", "manual")
		p.requireSilence(p.catchUp(), "item")
		p.requireColumns("@person", "age,country,email,id")
		p.requireRows("SELECT length(email) FROM @person WHERE id = 1", "64")
		p.requireSilence(p.catchUp(), "copied")
		p.shape("")
		p.once()
	})
}

var base64Text = regexp.MustCompile(`"([A-Za-z0-9+/=]+)"`)

// logRecords decompresses the frames of the source's log, by the format that package publish documents.
func logRecords(t *testing.T, stateDir string) (records string) {
	t.Helper()
	const segmentHeader, checksum, frameHeader = 20, 4, 21
	segments, err := filepath.Glob(filepath.Join(stateDir, "sources", "source", "log", "*.log"))
	check(t, err)
	for _, path := range segments {
		rest, err := os.ReadFile(path)
		check(t, err)
		for rest = rest[segmentHeader+byteorder.BigEndian.Uint32(rest[12:])+checksum:]; len(rest) > 0; {
			end := frameHeader + byteorder.BigEndian.Uint32(rest)
			content, err := s2.Decode(nil, rest[frameHeader:end])
			check(t, err)
			records, rest = records+string(content), rest[end:]
		}
	}
	return records
}

func TestColumnsExcludedAtTheSourceNeverReachTheLog(t *testing.T) {
	spread(t, sourceKinds, func(t *testing.T, p *pipeline) {
		p.source.run(t, strings.Replace(people, "notes varchar(40)", "notes varchar(40) NOT NULL DEFAULT 'secret 0'", 1))
		if p.source.engine == mysql {
			p.source.run(t, `CREATE TABLE land (code varchar(2) PRIMARY KEY, motto varchar(9) DEFAULT 'secret 9'); INSERT INTO land (code) VALUES ('DE'), ('FR');
				ALTER TABLE person ADD FOREIGN KEY (country) REFERENCES land (code) ON DELETE CASCADE`)
		}
		p.Sources[0].Tables = `[{name: person, include: [id, country, age]}]`
		p.catchUp()
		p.source.run(t, `UPDATE person SET notes = 'secret 5', age = 'visible'; DELETE FROM person WHERE id = 1;
			ALTER TABLE person ADD pin varchar(9) NOT NULL DEFAULT 'secret 6'; INSERT INTO person VALUES (4, 'DE', 'd@secret', '', '', 'secret 7')`)
		p.catchUp()
		p.source.run(t, "UPDATE person SET age = 'visible', notes = 'secret 8'")
		p.catchUp()
		p.requireColumns("@person", "age,country,id")
		var stored []byte
		check(t, filepath.WalkDir(p.StateDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			content, err := os.ReadFile(path)
			stored = append(stored, content...)
			return err
		}))
		// A definition has its values in base64, and the log is compressed.
		logged := logRecords(t, p.StateDir)
		for _, encoded := range base64Text.FindAllStringSubmatch(logged, -1) {
			decoded, _ := base64.StdEncoding.DecodeString(encoded[1]) // Other words come out as noise.
			logged += string(decoded)
		}
		p.requireMention(logged, "visible")
		p.requireSilence(string(stored)+logged, "secret")
		p.Sources[0].Tables = ""
		p.once()

		p.Sources[0].Tables = `[{name: person, exclude: notes}]`
		p.catchUp()
		p.source.run(t, "ALTER TABLE person RENAME COLUMN notes TO remarks")
		p.catchUp()
		p.requireColumns("@person", "age,country,email,id,pin")
		check(t, os.RemoveAll(filepath.Join(p.StateDir, "sources", "source", "log")))
		p.requireMention(p.expect(2, "run", "--once"), "notes")
	})
}

func TestSeveralSourcesFeedOneWarehouse(t *testing.T) {
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		target, second := newTarget(t, engine), newShop(t, sqliteFile)
		p := newPipeline(t, newShop(t, sqliteFile), byTrigger, target)
		p.Sources = append(p.Sources, rig.Source{Name: "second", URL: second.url})
		p.Subscribers = append(p.Subscribers, rig.Subscriber{Name: "second", Source: "second", URL: target.url})
		p.requireMention(p.expect(2, "run", "--once"), "item", "both")
		p.Subscribers[1].More = map[string]string{"schema": "east"}
		p.catchUp()
		second.run(t, sell)
		p.catchUp()
		east := map[bool]string{true: "east.item", false: "east_item"}[engine == postgres || engine == duckDB]
		p.requireRows("SELECT count(*), (SELECT count(*) FROM "+east+") FROM item", "3,4")
	})
}

// Another subscriber's transaction may be making the same schema.
func TestSchemaThatAnotherSessionMakesMeanwhile(t *testing.T) {
	t.Parallel()
	target := newTarget(t, postgres)
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, target)
	p.shape("", "schema", "east")
	other, err := target.hosted.Open(t).Begin()
	check(t, err)
	defer func() { _ = other.Rollback() }()
	_, err = other.Exec("CREATE SCHEMA east")
	check(t, err)
	run := p.spawn("run", "--once")
	p.eventually(target.holds("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'", 1))
	check(t, other.Commit())
	if code := p.awaitExit(run); code != 0 {
		t.Fatalf("%s exited with %d", run, code)
	}
	check(t, target.holds("SELECT count(*) FROM east.item", 3)())
}

// They share Tailrace's own tables, where each deletes and inserts its rows.
func TestSubscribersOfOneWarehouseDoNotDeadlock(t *testing.T) {
	forEach(t, targetEngines(), func(t *testing.T, engine string) {
		source, target := newSource(t, sqliteFile), newTarget(t, engine)
		for n := range 5 {
			source.run(t, fmt.Sprintf("CREATE TABLE visit%d (id integer PRIMARY KEY, day date); INSERT INTO visit%[1]d VALUES (1, 'never')", n))
		}
		p := newPipeline(t, source, byTrigger)
		for n := range 6 {
			p.Subscribe(fmt.Sprint("team", n), target.url)
			p.Subscribers[n].More = map[string]string{"schema": fmt.Sprint("team", n)}
			p.Subscribers[n].Tables = "[{name: 'visit*', columns: [{name: day, type: date}]}]"
		}
		p.catchUp()
		p.expect(0, "reload", "visit0", "visit1", "visit2")
		p.requireNoRetry()
	})
}

// MariaDB refuses to describe a table that DDL has locked, as another subscriber's CREATE does for a moment.
func TestStartWaitsForDDLOnTheSharedTables(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, sqliteFile), newTarget(t, mysql)
	p := newPipeline(t, source, byTrigger, target)
	p.catchUp()
	target.run(t, "CREATE TABLE mine (id int)")
	server := target.hosted.Open(t)
	reader, err := server.Begin()
	check(t, err)
	defer func() { _ = reader.Rollback() }()
	check(t, reader.QueryRow("SELECT count(*) FROM mine").Scan(new(int)))
	// This locks the first table, and waits for the second until it gives up.
	go func() {
		_, _ = server.Exec("SET STATEMENT lock_wait_timeout = 3 FOR RENAME TABLE _tailrace_subscribers TO a, mine TO b")
	}()
	p.eventually(target.holds("SELECT count(*) FROM information_schema.processlist WHERE db = database() AND state LIKE '%metadata lock'", 1))
	source.run(t, sell)
	p.catchUp()
	check(t, target.holds("SELECT count(*) FROM item", 4)())
}
