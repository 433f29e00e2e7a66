package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"tailrace/internal/oracle"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// jobGroups are steps that build on one another. The last changes the source.
var jobGroups = []struct {
	name string
	run  func(t *jobTrial, group string)
}{
	{postgres, (*jobTrial).tables}, {mariaDB, (*jobTrial).tables}, {duckDB, (*jobTrial).tables}, {sqlite, (*jobTrial).tables},
	{"csv", (*jobTrial).files}, {"jsonl", (*jobTrial).files}, {"positional", (*jobTrial).files}, {parquet, (*jobTrial).files},
	{"xml", (*jobTrial).xml}, {"rows", (*jobTrial).rows}, {"sql", (*jobTrial).sql}, {"changes", (*jobTrial).changes},
}

// jobTable has a row for each step, and in it a figure for each shape.
type jobTable struct {
	steps   []string
	figures map[string][]string
}

// surveyJobs times the groups that match on each shape, with Tailrace's own processor time in brackets.
func surveyJobs(s settings, groups *regexp.Regexp, binary, dir string) error {
	// The shapes after these differ only in their changes.
	chosen := slices.Clone(shapes[:7])
	chosen = append(chosen, shape{"remote-tables", shapes[0].create, shapes[0].change}, shape{"remote-uuid-key", shapes[4].create, shapes[4].change})
	chosen = slices.DeleteFunc(chosen, func(c shape) bool {
		return s.only != nil && !slices.Contains(s.only, strings.TrimPrefix(c.name, "remote-"))
	})
	table, header := &jobTable{figures: map[string][]string{}}, "| Step |"
	for _, shape := range chosen {
		l := &lab{settings: s, binary: binary, name: shape.name, dir: filepath.Join(dir, "work"), distant: strings.HasPrefix(shape.name, "remote-")}
		if l.distant {
			l.scale /= 10
		}
		if err := l.conduct(func(l *lab) {
			t := l.newJobTrial(shape, table)
			for _, group := range jobGroups {
				if groups.MatchString(group.name) {
					group.run(t, group.name)
				}
			}
		}); err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
		header += " `" + shape.name + "` |"
	}
	fmt.Printf("%s\n|---|%s\n", header, strings.Repeat("--:|", len(chosen)))
	for _, step := range table.steps {
		fmt.Printf("| %s | %s |\n", step, strings.Join(table.figures[step], " | "))
	}
	return nil
}

// jobTrial is one shape in PostgreSQL. All of its tables have the same columns.
type jobTrial struct {
	*lab
	shape  shape
	table  *jobTable
	source *testdb.Database
	// from and to are the URLs that jobs use.
	from, to            string
	names, columns, key []string
	count               int
}

func (l *lab) newJobTrial(s shape, table *jobTable) *jobTrial {
	t := &jobTrial{lab: l, shape: s, table: table, source: l.database(testdb.Postgres), to: "sqlite:unused"}
	check(t.source.Script(l.compose(postgresSpeech, s.create)))
	settle(t.source)
	pool := l.connect(t.source)
	list := func(query string, args ...any) []string {
		var words string
		check(pool.QueryRow("SELECT array_to_string(ARRAY("+query+"), ' ')", args...).Scan(&words))
		return strings.Fields(words)
	}
	t.from, t.names = l.reach(t.source.URL()), list("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
	t.columns = list("SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 ORDER BY attnum", t.names[0])
	if t.key = list("SELECT column_name FROM information_schema.key_column_usage WHERE table_name = $1", t.names[0]); len(t.key) == 0 {
		t.key = t.columns[:1]
	}
	check(pool.QueryRow("SELECT count(*) * $1 FROM "+t.names[0], len(t.names)).Scan(&t.count))
	return t
}

// time runs steps, of which the one named it must count so many rows. A step with no label only prepares.
func (t *jobTrial) time(label, count string, rows int, steps string, args ...any) {
	defer func(name string) { t.name = name }(t.name)
	t.name += "-" + strings.ReplaceAll(label, " ", "-")
	work := t.job("databases: {from: %q, to: %q}\nsteps: [%s, {name: judge, if: steps.it.%s != %d, fail: rows are missing}]",
		t.from, t.to, fmt.Sprintf(steps, args...), count, rows)
	start := time.Now()
	process := work()
	if label == "" {
		return
	}
	figure := fmt.Sprintf("%.2f (%.2f)", time.Since(start).Seconds(), process.CPU().Seconds())
	log.Printf("%s: %s, %d MB", t.name, figure, process.PeakRSS()/1e6)
	if t.table.figures[label] == nil {
		t.table.steps = append(t.table.steps, label)
	}
	t.table.figures[label] = append(t.table.figures[label], figure)
}

// each is the start of a step that is repeated for each table.
func (t *jobTrial) each(name string) string {
	return fmt.Sprintf("name: %s, for_each: {as: t, in: [%s]}", name, strings.Join(t.names, ", "))
}

func entries(names []string, format string) string {
	var all []string
	for _, name := range names {
		all = append(all, fmt.Sprintf(format, name))
	}
	return strings.Join(all, ", ")
}

const (
	readSource = `read: {database: from, table: "${t}"}`
	copyTables = `{name: it, copy: {from: {database: %s}, to: {%s}}}`
)

// newTarget returns the comparison of the target with the source.
func (t *jobTrial) newTarget(engine string) (compare func()) {
	url := engine + ":" + filepath.Join(t.dir, engine+".db")
	if flavor, hosted := map[string]testdb.Flavor{postgres: testdb.Postgres, mariaDB: testdb.MariaDB}[engine]; hosted {
		url = t.target(flavor).URL()
	}
	t.to = t.reach(url)
	return func() { check(oracle.Compare(context.Background(), t.source.URL(), url, oracle.Options{})) }
}

func (t *jobTrial) tables(engine string) {
	compare, key := t.newTarget(engine), strings.Join(t.key, ", ")
	keyed := fmt.Sprintf("database: to, key: [%s]", key)
	t.time("copy into "+engine, "inserted", t.count, copyTables, "from", keyed)
	t.time("replace in "+engine, "deleted", t.count, copyTables, "from", keyed+", mode: replace")
	t.time("upsert in "+engine, "updated", t.count, copyTables, "from", keyed+", mode: upsert")
	compare()
	asked, schema := min(t.count, t.scaled(20_000))/len(t.names), map[string]string{duckDB: "public."}[engine]
	t.time("lookup per row in "+engine, "inserted", asked*len(t.names),
		`{%s, read: {database: from, query: "SELECT %s FROM ${identifier(t)} LIMIT %d"}, write: {cache: c},
		lookups: {name: l, read: {database: to, table: "%s${t}"}, on: {%s}, join: inner, load: per_row}}`, t.each("it"), key, asked, schema, entries(t.key, "%s: %[1]s"))
	t.time("copy within "+engine, "inserted", t.count, copyTables, "to", `database: to, table: "old_${table}"`)
}

func (t *jobTrial) files(format string) {
	t.time("write "+format, "inserted", t.count, copyTables, "from", fmt.Sprintf(`file: "${table}.%s", format: %[1]s`, format))
	t.time("read "+format, "read", t.count, `{%s, read: {file: "${t}.%s", format: %[2]s}}`, t.each("it"), format)
}

func (t *jobTrial) xml(string) {
	t.time("", "inserted", t.count, copyTables, "from", `file: "${table}.csv"`)
	for _, name := range t.names {
		file := must(os.Open(filepath.Join(t.dir, name+".csv")))
		records := must(csv.NewReader(file).ReadAll())[1:]
		check(file.Close())
		t.generate(name+".xml", "<table>", len(records), func(i int) string {
			var row strings.Builder
			for at, column := range t.columns {
				fmt.Fprintf(&row, "<%s>%s</%[1]s>", column, records[i][at])
			}
			return "<row>" + row.String() + "</row>\n"
		}, "</table>")
	}
	t.time("read xml", "read", t.count, `{%s, read: {file: "${t}.xml", loop: /table/row, columns: [%s]}}`, t.each("it"), entries(t.columns, "{name: %s}"))
}

func (t *jobTrial) rows(string) {
	t.time("read a table", "read", t.count, `{%s, %s}`, t.each("it"), readSource)
	t.time("cache", "read", t.count, `{%s, %s, write: {cache: c}}, {name: it, read: {cache: c}}`, t.each("fill"), readSource)
	t.time("map", "inserted", t.count, `{%s, %s, let: {number: %s}, write: {cache: c, when: number > 0,
		add: {gross: "round(number * 1.19, 2)", code: '"no. " + string(number)', due: 'format(add_days(today(), number %% 90), "dd.MM.yyyy")'}}}`,
		t.each("it"), readSource, t.columns[0])
	for _, kind := range [][2]string{{"lookup in memory", "1TB"}, {"lookup on disk", "1KB"}} {
		t.time(kind[0], "inserted", t.count, `{%s, %s, lookups: {name: l, %[2]s, on: {%s}, join: inner, max_memory: %s}, write: {cache: c, map: {a: l.%s}}}`,
			t.each("it"), readSource, entries(t.key, "%s: %[1]s"), kind[1], t.columns[1])
	}
	t.time("program", "read", t.count, `{%s, %s, through: {command: [cat]}}`, t.each("it"), readSource)
}

func (t *jobTrial) sql(string) {
	t.time("sql script", "updated", len(t.names), `{%s, sql: {database: from, script: "UPDATE ${identifier(t)} SET %s = %[2]s WHERE %s = 1"}}`,
		t.each("it"), t.columns[1], t.columns[0])
	t.time("sql over inputs", "read", t.count, `{%s, read: {inputs: {a: {database: from, table: "${t}"}}, query: "SELECT * FROM a ORDER BY %s"}}`,
		t.each("it"), strings.Join(t.key, ", "))
}

// changes includes their capture, and an upsert into PostgreSQL.
func (t *jobTrial) changes(string) {
	compare, key := t.newTarget(postgres), strings.Join(t.key, ", ")
	pipeline := rig.NewPipeline(t.binary, t.dir, t.from, "log")
	pipeline.Subscribe("batch", "pull:")
	must(pipeline.Run("run", "--once"))
	t.time("", "inserted", t.count, copyTables, "from", fmt.Sprintf("database: to, key: [%s]", key))
	check(t.source.Script(t.compose(postgresSpeech, t.shape.change)))
	t.time("changes", "rejected", 0, `{%s, read: {changes: {subscriber: batch, table: "${t}"}},
		write: {database: to, table: "${t}", mode: upsert, key: [%s], map: {%s}, delete_when: _op == "delete"}}`, t.each("it"), key, entries(t.columns, "%s: %[1]s"))
	compare()
}
