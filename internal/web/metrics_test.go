package web

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"tailrace/config"
	"tailrace/internal/status"
)

func requireSeries(t *testing.T, scraped string, series ...string) {
	t.Helper()
	for _, line := range series {
		if !strings.Contains(scraped, "\ntailrace_"+line+"\n") {
			t.Errorf("the scrape lacks %s", line)
		}
	}
}

func TestMetricsHoldTheBoardsFigures(t *testing.T) {
	_, scraped := get(t, serve(t, troubledBoard(), configWithJob(t))+"metrics")
	requireSeries(t, scraped,
		`source_lag_bytes{source="shop"} 4096`,
		`source_retained_bytes{source="shop"} 2e+10`,
		`lag_seconds{source="shop",subscriber="warehouse"} 1.5`,
		`subscriber_state{source="shop",state="retrying",subscriber="bus"} 1`,
		`subscriber_state{source="shop",state="streaming",subscriber="bus"} 0`,
		`tables{source="shop",state="live",subscriber="warehouse"} 997`,
		`table_state{source="shop",state="stale",subscriber="warehouse",table="stock"} 1`,
		`rows_loaded{source="shop",subscriber="warehouse",table="orders"} 250`,
		`changes_total{source="shop",subscriber="warehouse",table="prices"} 7`,
		`rejects_total{source="shop",subscriber="warehouse",table="prices"} 3`,
		`reloads_total{source="shop",subscriber="warehouse",table="prices"} 2`,
		`verify_different_tables{source="shop",subscriber="warehouse"} 2`,
		`job_failed{name="nightly"} 1`,
	)
}

func TestRulesAndManualNameWhatIsExported(t *testing.T) {
	_, scraped := get(t, serve(t, troubledBoard(), configWithJob(t))+"metrics")
	name := regexp.MustCompile(`\btailrace_[a-z_]+`)
	read := func(path string) string {
		content, err := os.ReadFile(path)
		check(t, err)
		return string(content)
	}
	rules, manual := read("../../packaging/alerts.yaml"), read("../../docs/monitoring.md")
	if !name.MatchString(rules) {
		t.Fatal("the rules name no metric")
	}
	for _, metric := range name.FindAllString(rules+manual, -1) {
		if !strings.Contains(scraped, "\n"+metric+"{") {
			t.Errorf("%s is not exported", metric)
		}
	}
	for _, metric := range regexp.MustCompile(`# TYPE (tailrace_\w+)`).FindAllStringSubmatch(scraped, -1) {
		if !strings.Contains(manual, "`"+metric[1]+"`") {
			t.Errorf("the manual lacks %s", metric[1])
		}
	}
}

func TestOddNamesDoNotFailAScrape(t *testing.T) {
	var board status.Board
	board.Subscriber("copy", func(s *status.Subscriber) {
		s.Source, s.Tables = "shop", []status.Table{
			{Name: "a.b.c", State: status.Dropped}, {Name: "a.b.c", Changes: 1}, {Name: "a.b.c", Changes: 2}, {Name: "\xff\"\n", Changes: 3},
		}
	})
	_, scraped := get(t, serve(t, &board, new(config.Config))+"metrics")
	requireSeries(t, scraped,
		`changes_total{source="shop",subscriber="copy",table="a.b.c"} 1`,
		`changes_total{source="shop",subscriber="copy",table="a.b.c'"} 2`,
		`changes_total{source="shop",subscriber="copy",table="`+"\uFFFD"+`\"\n"} 3`,
	)
}
