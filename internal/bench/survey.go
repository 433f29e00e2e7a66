package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tailrace/internal/oracle"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// route is one way through Tailrace. The routes take each source, target and mode at least once.
type route struct{ source, capture, target, mode string }

const (
	postgres = "postgres"
	mariaDB  = "mariadb"
	sqlite   = "sqlite"
	pull     = "pull"
)

var routes = []route{
	{postgres, "log", postgres, ""}, {postgres, "log", mariaDB, ""}, {postgres, "log", duckDB, ""}, {postgres, "log", sqlite, ""},
	{postgres, "log", postgres, "soft_delete"}, {postgres, "log", postgres, "history"}, {postgres, "log", postgres, "changelog"},
	{postgres, "log", mariaDB, "soft_delete"}, {postgres, "log", mariaDB, "history"}, {postgres, "log", duckDB, "soft_delete"},
	{postgres, "log", duckDB, "history"}, {postgres, "log", sqlite, "soft_delete"}, {postgres, "log", sqlite, "history"},
	{postgres, "log", kafka, ""}, {postgres, "log", parquet, ""}, {postgres, "log", clickHouse, ""}, {postgres, "log", pull, ""},
	{postgres, "trigger", postgres, ""}, {mariaDB, "log", postgres, ""}, {mariaDB, "trigger", postgres, ""}, {sqlite, "trigger", postgres, ""},
}

func (r route) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s-%s-%s-%s", r.source, r.capture, r.target, r.mode), "-")
}

const surveyHeader = `| Shape | Route | Load | Drain | Verify | Peak RSS |
|---|---|--:|--:|--:|--:|
`

// trip is a route with its pipeline and its timings.
type trip struct {
	route
	*rig.Pipeline
	// These URLs have no delay.
	sourceURL, targetURL string
	figures              []string
	peakRSS              int64
}

func (t *trip) time(args ...string) {
	start := time.Now()
	process, err := t.Run(args...)
	if err != nil {
		check(fmt.Errorf("%s: %w", t.route, err))
	}
	t.figures = append(t.figures, fmt.Sprintf("%.2f s (%.2f)", time.Since(start).Seconds(), process.CPU().Seconds()))
	t.peakRSS = max(t.peakRSS, process.PeakRSS())
}

// survey times a shape on every route, with no peer. Tailrace's own processor time is in brackets.
func (s shape) survey(l *lab) {
	chosen := slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return !l.routes.MatchString(r.String()) })
	targets := map[string]*testdb.Server{}
	for len(chosen) > 0 {
		first := chosen[0]
		url, play := l.surveySource(first.source)
		play(s.create)
		var trips []*trip
		for ; len(chosen) > 0 && chosen[0].source == first.source && chosen[0].capture == first.capture; chosen = chosen[1:] {
			t := l.newTrip(chosen[0], url, targets)
			l.profileAs(t.Pipeline, t.String()+"-load")
			t.time(t.catchUp()...)
			trips = append(trips, t)
		}
		play(s.change)
		for _, t := range trips {
			l.profileAs(t.Pipeline, t.String()+"-drain")
			t.time(t.catchUp()...)
			l.profileAs(t.Pipeline, t.String()+"-verify")
			t.judge()
			fmt.Printf("| %s | %s | %s | %d MB |\n", s.name, t.route, strings.Join(t.figures, " | "), t.peakRSS/1e6)
		}
	}
}

func (t *trip) catchUp() []string {
	if t.target == pull {
		return []string{"tail", "--subscriber", "target", "--once"}
	}
	return []string{"run", "--once"}
}

// judge has `verify` compare each SQL target, and the oracle each mirror.
func (t *trip) judge() {
	if !slices.Contains([]string{postgres, mariaDB, duckDB, sqlite}, t.target) {
		t.figures = append(t.figures, "")
		return
	}
	t.time("verify")
	if t.mode == "" {
		log.Printf("%s: comparing", t.route)
		check(oracle.Compare(context.Background(), t.sourceURL, t.targetURL, oracle.Options{}))
	}
}

func (l *lab) surveySource(engine string) (url string, play func(func(*draft))) {
	if engine == sqlite {
		path := filepath.Join(l.dir, "source.db")
		db := must(sql.Open(sqlite, path))
		l.later(func() { _ = db.Close() })
		return "sqlite:" + path, func(write func(*draft)) { execEach(db, l.compose(sqliteSpeech, write)) }
	}
	flavor, in := testdb.Postgres, postgresSpeech
	if engine == mariaDB {
		flavor, in = testdb.MariaDB, mariaDBSpeech
		in.hurried = "SET GLOBAL sync_binlog = 0, innodb_flush_log_at_trx_commit = 2;"
	}
	db := l.database(flavor)
	return db.URL(), func(write func(*draft)) {
		check(db.Script(l.compose(in, write)))
		settle(db)
	}
}

func execEach(db *sql.DB, script string) {
	db.SetMaxOpenConns(1)
	for statement := range strings.Lines(script) {
		must(db.Exec(statement))
	}
}

func (l *lab) newTrip(r route, source string, servers map[string]*testdb.Server) *trip {
	dir := must(os.MkdirTemp(l.dir, "trip"))
	var url string
	switch r.target {
	case postgres, mariaDB:
		if servers[r.target] == nil {
			servers[r.target] = l.target(map[string]testdb.Flavor{postgres: testdb.Postgres, mariaDB: testdb.MariaDB}[r.target]).Server
		}
		url = must(servers[r.target].CreateDatabase(context.Background())).URL()
	case duckDB, sqlite:
		url = r.target + ":" + filepath.Join(dir, "target.db")
	case pull:
		url = "pull:"
	default:
		url = l.eventContender(source, r.target, 0).target
	}
	reach := func(end, url string) string {
		l.distant = slices.Contains(l.farEnds, end)
		return l.reach(url)
	}
	t := &trip{route: r, Pipeline: rig.NewPipeline(l.binary, dir, reach("source", source), r.capture), sourceURL: source, targetURL: url}
	if t.Subscribe("target", reach("target", url)); r.mode != "" {
		t.Subscribers[0].More = map[string]string{"mode": r.mode}
	}
	return t
}
