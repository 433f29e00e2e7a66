package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"tailrace/internal/testdb"
)

// fetch asks the running daemon at the address that its status gives.
func (p *pipeline) fetch(path string) (string, error) {
	process, err := p.Run("status", "--json")
	var status struct {
		Running bool
		Console string
	}
	if process == nil || json.Unmarshal([]byte(process.Stdout()), &status) != nil || !status.Running || status.Console == "" {
		return "", errors.Join(errors.New("status names no console"), err)
	}
	return fetchPage(status.Console + path)
}

func fetchPage(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s gives %s: %s", url, response.Status, body)
	}
	return string(body), err
}

func (p *pipeline) awaitPage(path string, words ...string) (page string) {
	p.t.Helper()
	p.eventually(func() (err error) {
		page, err = p.fetch(path)
		for _, word := range words {
			if err == nil && !strings.Contains(page, word) {
				err = fmt.Errorf("/%s lacks %s: %s", path, word, page)
			}
		}
		return err
	})
	return page
}

// awaitMetrics waits until the first series of each metric is as wanted.
func (p *pipeline) awaitMetrics(wanted func(float64) bool, names ...string) {
	p.t.Helper()
	p.eventually(func() error {
		scraped, err := p.fetch("metrics")
		for _, name := range names {
			series := regexp.MustCompile(`(?m)^tailrace_` + name + `\{.*\} (\S+)$`).FindStringSubmatch(scraped)
			if series == nil {
				return errors.Join(fmt.Errorf("there is no metric %s", name), err)
			} else if value, err := strconv.ParseFloat(series[1], 64); err != nil || !wanted(value) {
				return fmt.Errorf("not as wanted: %s", series[0])
			}
		}
		return nil
	})
}

func isZero(value float64) bool     { return value == 0 }
func isPositive(value float64) bool { return value > 0 }

// Nothing is committed throughout, so only asking the source can tell its silences apart.
func TestLagTellsAFrozenSourceFromAnIdleOne(t *testing.T) {
	forAllAtOnce(t, serverKinds, func(t *testing.T, kind sourceKind) {
		p := newPipeline(t, newShop(t, kind.flavor), kind.capture, newTarget(t, sqlite))
		link := p.throughProxies()[0]
		p.start()
		p.awaitPage("readyz")
		func() {
			defer link.freeze()()
			p.awaitMetrics(func(lag float64) bool { return lag >= 3 }, "source_lag_seconds", "lag_seconds")
		}()
		p.awaitMetrics(isZero, "source_lag_seconds", "lag_seconds")
	})
}

func TestLagCountsWhatIsStillAtTheSource(t *testing.T) {
	forAllAtOnce(t, []sourceKind{postgresLog, mariaDBLog}, func(t *testing.T, kind sourceKind) {
		const backlog = 100_000
		source := newShop(t, kind.flavor)
		source.run(t, "CREATE TABLE note (id int PRIMARY KEY, body text)")
		p := newPipeline(t, source, byLog, newTarget(t, sqlite))
		p.start()
		p.awaitPage("readyz")
		p.expect(0, "pause", "source")
		for id := range backlog / 1000 {
			source.run(t, fmt.Sprintf("INSERT INTO note VALUES (%d, repeat('x', 1000))", id))
		}
		sizes := []string{"source_lag_bytes", "source_retained_bytes"}
		if kind == mariaDBLog {
			source.run(t, "FLUSH BINARY LOGS")
			sizes = sizes[:1]
		}
		p.awaitMetrics(func(size float64) bool { return size >= backlog }, sizes...)
		p.awaitMetrics(isPositive, "source_lag_seconds", "lag_seconds")
		p.expect(0, "resume", "source")
		p.converge()
		p.awaitMetrics(isZero, "source_lag_seconds", "lag_seconds")
	})
}

func TestLagGrowsWhileTheTargetIsDown(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, newTarget(t, postgres))
	link := p.throughProxies()[0]
	p.start()
	p.awaitPage("readyz")
	link.refuse(true)
	p.source.run(t, sell)
	p.awaitMetrics(isPositive, "lag_seconds", "lag_bytes")
	p.stop()
	p.start()
	p.awaitError(postgres, "")
	p.awaitMetrics(isPositive, "lag_seconds", "lag_bytes")
	link.refuse(false)
	p.awaitMetrics(isZero, "lag_seconds", "lag_bytes")
	check(t, p.compare(p.targets...))
}

func TestRejectsReloadsAndVerifyAreShown(t *testing.T) {
	t.Parallel()
	source := newSource(t, testdb.MariaDB)
	source.run(t, "CREATE TABLE visit (id int PRIMARY KEY, day date); SET sql_mode = ''; INSERT INTO visit VALUES (1, '1987-00-00')")
	p := newPipeline(t, source, byLog, newTarget(t, postgres))
	p.start()
	p.awaitPage("readyz")
	source.run(t, "SET sql_mode = ''; INSERT INTO visit VALUES (2, '1987-00-00')")
	if page := p.awaitPage("api/state", `"table":"visit","column":"day","reason":"the target cannot hold this date value","count":2`); strings.Contains(page, "1987-00") {
		t.Error("the console shows a value:", page)
	}
	p.awaitMetrics(isZero, "reloads_total")
	p.expect(0, "reload", "visit")
	p.awaitMetrics(func(reloads float64) bool { return reloads == 1 }, "reloads_total")

	p.targets[0].run(t, "DELETE FROM visit WHERE id = 1")
	p.stop()
	p.expect(1, "verify")
	p.start()
	p.awaitMetrics(isPositive, "verify_different_tables")
}

func TestDemoPrintsItsConsole(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger)
	p.daemon = p.spawn("demo", "--duration", "10m", "--dir", "demo")
	p.eventually(func() error {
		address := regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(p.daemon.Stdout())
		if address == "" {
			return errors.New("the demo has printed no address")
		}
		_, err := fetchPage(address + "readyz")
		return err
	})
	p.stop()
	p.requireMention(p.output(), "equal")
}
