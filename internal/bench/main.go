// Command bench measures Tailrace against its peers on servers of its own, and prints a Markdown table.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/rig"
)

// benchmark is one kind of work, which each contender does in turn.
type benchmark struct {
	name string
	unit unit
	goal string
	run  func(*lab)
}

var benchmarks = append([]benchmark{
	{"tpcb", seconds, "3x", tpcb.drainByLog},
	{"spread", seconds, "2.5x", spread.drainByLog},
	{"append", seconds, "2x", appendOnly.drainByLog},
	{"append-events", seconds, "2x", drainEvents},
	{"history", seconds, "0.5x", drainAsHistory},
	{"ten-subscribers", megabytesDecoded, "1x", fanOut},
	{"load", seconds, "2x", loadPostgres},
	{"latency", milliseconds, "p99 under 50 ms", latency},
	{"big-transaction", seconds, "under 200 MB", bigTransaction.drainByLog},
	{"big-load", seconds, "under 200 MB", bigLoad},
	{"sysbench", seconds, "3x", drainSysbench},
	{"mariadb-load", seconds, "2x", loadMariaDB},
	{"mariadb-big-transaction", seconds, "under 200 MB", bigMariaDBTransaction},
	{"trigger-tpcb", seconds, "1.5x", tpcb.drainByTrigger},
	{"trigger-overhead", perSecond, "0.7x", triggerOverhead},
	{"trigger-big-transaction", seconds, "under 200 MB", bigTransaction.drainByTrigger},
	{"verify", seconds, "1x", verifyTable},
	{"job-copy", seconds, "1x", jobCopy},
	{"job-csv", seconds, "2x", jobCSV},
	{"job-lookup", perSecond, "1 M rows/s", jobLookup},
	{"job-cache", seconds, "under 300 MB", jobCache},
	{"job-xml", seconds, "under 100 MB", jobXML},
	{"job-trivial", milliseconds, "under 100 ms", jobTrivial},
}, shapeBenchmarks()...)

// settings are the command line.
type settings struct {
	only, skip []string
	scale      float64
	runs       int
	profileDir string
	// routes, if set, asks for the survey in place of the races.
	routes *regexp.Regexp
	// jobs, if set, asks for the table of job steps.
	jobs *regexp.Regexp
	// farEnds names the ends of each route that are 20 ms away.
	farEnds []string
}

func main() {
	var s settings
	var names []string
	for _, b := range benchmarks {
		names = append(names, b.name)
	}
	flag.Func("only", "run only these of "+strings.Join(names, ","), listOf(names, &s.only))
	flag.Func("skip", "leave out these of the contenders peer,server,duckdb,kafka,parquet,clickhouse", listOf(kinds, &s.skip))
	flag.Float64Var(&s.scale, "scale", 1, "multiply every size by this")
	flag.IntVar(&s.runs, "runs", 1, "repeat each benchmark and report the median")
	flag.Func("profile", "keep the binary and a CPU profile of each timed run in this `directory`", func(dir string) (err error) {
		if s.profileDir, err = filepath.Abs(dir); err != nil {
			return err
		}
		return os.MkdirAll(dir, 0o755)
	})
	flag.Func("survey", "time the shapes on each route that matches this `pattern`, such as . or duckdb", func(pattern string) (err error) {
		s.routes, err = regexp.Compile(pattern)
		return err
	})
	flag.Func("afar", "in the survey, put 20 ms of round trip before these of source,target", listOf([]string{"source", "target"}, &s.farEnds))
	flag.Func("jobs", "time the groups of job steps that match this `pattern`, such as . or duckdb, on each shape", func(pattern string) (err error) {
		s.jobs, err = regexp.Compile(pattern)
		return err
	})
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := run(s); err != nil {
		log.Fatal(err)
	}
}

func listOf(known []string, chosen *[]string) func(string) error {
	return func(text string) error {
		*chosen = strings.Split(text, ",")
		for _, name := range *chosen {
			if !slices.Contains(known, name) {
				return fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
			}
		}
		return nil
	}
}

func run(s settings) error {
	dir, err := os.MkdirTemp("", "tailrace-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := rig.Build(cmp.Or(s.profileDir, dir), "")
	if err != nil {
		return err
	}

	if s.jobs != nil {
		return surveyJobs(s, s.jobs, binary, dir)
	}
	var failed []string
	header, chosen := tableHeader, benchmarks
	if s.routes != nil {
		header, chosen = surveyHeader, nil
		for _, shape := range shapes {
			chosen = append(chosen, benchmark{name: shape.name, run: shape.survey})
		}
	}
	fmt.Print(header)
	for _, b := range chosen {
		if s.only != nil && !slices.Contains(s.only, b.name) {
			continue
		}
		var results []result
		for round := range s.runs {
			l := &lab{settings: s, name: b.name, round: round, binary: binary, dir: filepath.Join(dir, "work")}
			if err := l.conduct(b.run); err != nil {
				log.Printf("%s failed: %v", b.name, err)
				failed = append(failed, b.name)
			}
			results = append(results, l.results...)
		}
		fmt.Print(tableRows(b, results))
	}
	if failed != nil {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	return nil
}
