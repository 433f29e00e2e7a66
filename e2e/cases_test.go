package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tailrace/internal/oracle"
	"tailrace/internal/testdb"
)

// The ways in which a case is followed.
const (
	withDaemon = "daemon"
	withOnce   = "once"
)

// TestCases runs testdata/cases. Subtests are named SERVER/CASE/CAPTURE/MODE.
func TestCases(t *testing.T) {
	flavors := slices.Concat(testdb.PostgresFlavors(), testdb.MySQLFlavors(), []testdb.Flavor{sqliteFile})
	forEach(t, flavors, func(t *testing.T, flavor testdb.Flavor) {
		for _, c := range readCases(t, engineOf(flavor)) {
			// The runs of one case take turns, since it may use names that are global to its server.
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				for _, run := range runsOn(flavor) {
					if !c.says("not run", run.labels()...) {
						t.Run(run.capture+"/"+run.mode, func(t *testing.T) { c.run(t, run) })
					}
				}
			})
		}
	})
}

// caseRun is one way of running a case, with all of its targets as subscribers of one source.
type caseRun struct {
	sourceKind
	mode    string
	targets []string
}

func (r caseRun) labels() []string { return []string{string(r.flavor), r.capture, r.mode} }

func runsOn(flavor testdb.Flavor) []caseRun {
	log, trigger, targets := sourceKind{flavor, byLog}, sourceKind{flavor, byTrigger}, targetEngines()
	cheapest := []string{sqlite}
	switch flavor {
	case sqliteFile:
		return []caseRun{{trigger, withDaemon, targets}, {trigger, withOnce, targets}}
	case testdb.Postgres, testdb.MariaDB:
		// Each way of capture meets every target, and so does each mode.
		return []caseRun{{log, withDaemon, cheapest}, {log, withOnce, targets}, {trigger, withDaemon, targets}, {trigger, withOnce, cheapest}}
	default:
		// Other versions differ in their logs and as targets. Their triggers have the source conformance suite.
		return []caseRun{{log, withOnce, []string{engineOf(flavor)}}}
	}
}

// sqlCase is set-up SQL, rounds of changes, and the allowances that its comments make.
type sqlCase struct {
	name, setup string
	rounds      []string
	allowances  []allowance
}

// allowance is a comment of the form "-- VERB [OBJECT...] [with LABEL or LABEL...]: why".
type allowance struct {
	verb            string
	objects, labels []string
}

var (
	roundLine     = regexp.MustCompile(`(?m)^-- stream$`)
	allowanceLine = regexp.MustCompile(`(?m)^-- (may reload|may reject|not run)([^:\n]*?)(?: with ([^:\n]+))?: \S`)
)

func readCases(t *testing.T, engine string) (cases []sqlCase) {
	t.Helper()
	dir := filepath.Join("..", "testdata", "cases", engine)
	prelude, err := os.ReadFile(filepath.Join(dir, "_prelude.sql"))
	if !errors.Is(err, fs.ErrNotExist) {
		check(t, err)
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "[^_]*.sql"))
	if len(paths) == 0 {
		t.Fatalf("no cases in %s", dir)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		check(t, err)
		cases = append(cases, parseCase(strings.TrimSuffix(filepath.Base(path), ".sql"), string(prelude)+string(text)))
	}
	return cases
}

func parseCase(name, text string) sqlCase {
	parts := roundLine.Split(text, -1)
	c := sqlCase{name: name, setup: parts[0], rounds: parts[1:]}
	for _, match := range allowanceLine.FindAllStringSubmatch(text, -1) {
		labels := strings.Fields(strings.ReplaceAll(match[3], " or ", " "))
		c.allowances = append(c.allowances, allowance{match[1], strings.Fields(match[2]), labels})
	}
	return c
}

func (a allowance) holds(verb string, labels []string) bool {
	named := func(label string) bool { return slices.Contains(labels, label) }
	return a.verb == verb && (len(a.labels) == 0 || slices.ContainsFunc(a.labels, named))
}

func (c sqlCase) says(verb string, labels ...string) bool {
	return slices.ContainsFunc(c.allowances, func(a allowance) bool { return a.holds(verb, labels) })
}

func (c sqlCase) mayReject(target string) (columns []string) {
	for _, a := range c.allowances {
		if a.holds("may reject", []string{target}) {
			columns = append(columns, a.objects...)
		}
	}
	return columns
}

func (c sqlCase) run(t *testing.T, run caseRun) {
	source := newSource(t, run.flavor)
	source.run(t, c.setup)
	p := newPipeline(t, source, run.capture, newTargets(t, run.targets...)...)
	for _, target := range run.targets {
		p.options[target] = oracle.Options{MayReject: c.mayReject(target)}
	}

	settle := p.once
	if run.mode == withDaemon {
		p.start()
		settle = func() { p.converge() }
	}
	settle()
	for i, round := range c.rounds {
		t.Logf("round %d", i+1)
		source.run(t, round)
		settle()
	}
	if run.mode == withDaemon {
		// A target can be equal in passing, before the last changes have reached it.
		p.stop()
		p.once()
	}
	if !strings.HasPrefix(c.name, "ddl-") && !c.says("may reload", run.labels()...) {
		p.requireNoReload()
	}
}
