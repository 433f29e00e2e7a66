package web

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/robfig/cron/v3"

	"tailrace/config"
	"tailrace/internal/status"
	"tailrace/jobs"
)

// markup would show as an element if a page took it for HTML.
const markup = `<img id="planted" src="x"><b>&amp;`

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(board *status.Board, cfg *config.Config) (*Server, error) {
	return Listen(board, func() *config.Config { return cfg }, quiet)
}

func serve(t *testing.T, board *status.Board, cfg *config.Config) (url string) {
	t.Helper()
	cfg.Listen = anyLoopbackPort
	server, err := listen(board, cfg)
	check(t, err)
	t.Cleanup(server.Start())
	return server.URL()
}

func get(t *testing.T, url string, prepare ...func(*http.Request)) (code int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	check(t, err)
	for _, change := range prepare {
		change(request)
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(content)
}

// troubledBoard has 1,000 tables, and something of all that can be shown.
func troubledBoard() *status.Board {
	tables := []status.Table{
		{Name: "orders", State: status.Loading, RowsLoaded: 250, RowsEstimated: 1000},
		{Name: "prices", State: status.Live, Changes: 7, Rejects: 3, Reloads: 2},
		{Name: "stock", State: status.Stale, Reason: "the table was rewritten"},
		{Name: "z" + markup, State: status.Stopped, Reason: markup},
	}
	for len(tables) < 1000 {
		tables = append(tables, status.Table{Name: fmt.Sprint("part_", len(tables)), State: status.Live})
	}
	board := new(status.Board)
	board.Source("shop", func(s *status.Source) {
		s.Engine, s.State, s.Warning = config.Postgres, status.Streaming, markup
		s.LogBytes, s.LogLimit, s.LagBytes, s.RetainedBytes = 9e8, 1e9, new(int64(4096)), new(int64(2e10))
	})
	board.Subscriber("warehouse", func(s *status.Subscriber) {
		s.Source, s.Engine, s.State, s.LagSeconds, s.Tables = "shop", config.DuckDB, status.Streaming, 1.5, tables
		s.Verified = &status.Verification{At: time.Now(), Different: []string{"prices", markup}}
		s.Rejects = []status.Reject{{Table: "prices", Misfit: status.Misfit{Column: markup, Reason: "too large"}, Count: 3, Last: time.Now()}}
	})
	board.Subscriber("bus", func(s *status.Subscriber) {
		s.Source, s.Engine, s.State, s.LastError, s.LagSeconds = "shop", config.Kafka, status.Retrying, markup, 600
		s.Tables = []status.Table{{Name: "only_on_the_bus", State: status.Live}}
	})
	return board
}

const nightlyJob = `description: '` + markup + `'
context:
  variables: [{name: broken, default: "no"}]
steps:
  - {name: begin, warn: beginning}
  - name: work
    parallel:
      - {name: left, warn: left}
      - {name: right, if: broken == "yes", fail: out of flour}
  - {name: alarm, on_error: work, warn: failed}
  - {name: finish, after: [begin, work], warn: ended}
`

// configWithJob has a job that succeeded and then failed.
func configWithJob(t *testing.T) *config.Config {
	t.Helper()
	dir := t.TempDir()
	job := config.Job{File: filepath.Join(dir, "nightly.yaml"), Schedule: cron.Every(time.Hour)}
	check(t, os.WriteFile(job.File, []byte(nightlyJob), 0o600))
	runner := jobs.Runner{StateDir: dir, Logger: quiet}
	check(t, runner.Run(t.Context(), job.File))
	if runner.Context = []string{"broken=yes"}; runner.Run(t.Context(), job.File) == nil {
		t.Fatal("the second run did not fail")
	}
	return &config.Config{StateDir: dir, Jobs: []config.Job{job}}
}
