package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// unit is the format of a figure.
type unit string

const (
	seconds      unit = "%.2f s"
	milliseconds unit = "%.1f ms"
	percent      unit = "%.2f%% of a core"
	perSecond    unit = "%.0f/s"
)

// The kinds of contender.
const (
	peer   = "peer"
	server = "server" // Tailrace into a server of the source's engine
	duckDB = "duckdb" // Tailrace into DuckDB
)

// kinds is in the order of the report.
var kinds = []string{peer, server, duckDB, kafka, parquet, clickHouse}

// result is one turn of one contender, whose target was then found equal to the source.
type result struct {
	kind, name string
	figure     float64
	events     int64
	peakRSS    int64
	cpu        time.Duration
}

const tableHeader = `| Benchmark | Contender | Median | Range | Ratio | Goal | Peak RSS | CPU |
|---|---|--:|--:|--:|---|--:|--:|
`

// tableRows compares Tailrace with the best peer, and Tailrace into DuckDB with Tailrace into a server.
func tableRows(b benchmark, results []result) string {
	slices.SortFunc(results, func(x, y result) int {
		return cmp.Or(slices.Index(kinds, x.kind)-slices.Index(kinds, y.kind), cmp.Compare(x.name, y.name), cmp.Compare(x.figure, y.figure))
	})
	var rows strings.Builder
	bestSpeed := map[string]float64{}
	for len(results) > 0 {
		n := 1
		for n < len(results) && results[n].name == results[0].name {
			n++
		}
		turns, median := results[:n], results[n/2]
		results = results[n:]

		speed := 1 / median.figure
		if b.unit == perSecond {
			speed = median.figure
		}
		bestSpeed[median.kind] = max(bestSpeed[median.kind], speed)

		var span, ratio, goal, memory, cpu string
		if n > 1 {
			span = b.unit.format(turns[0].figure) + " to " + b.unit.format(turns[n-1].figure)
		}
		switch {
		case median.kind == server:
			goal = b.goal
			if bestSpeed[peer] > 0 {
				ratio = fmt.Sprintf("%.2fx", speed/bestSpeed[peer])
			}
		case median.events > 0:
			ratio, goal = eventRatios(median, bestSpeed), eventGoals[median.kind]
		case median.kind == duckDB && bestSpeed[server] > 0:
			ratio = fmt.Sprintf("%.2fx the row above", speed/bestSpeed[server])
		}
		if median.cpu > 0 {
			most := slices.MaxFunc(turns, func(x, y result) int { return cmp.Compare(x.peakRSS, y.peakRSS) })
			memory, cpu = fmt.Sprintf("%d MB", most.peakRSS/1e6), seconds.format(median.cpu.Seconds())
		}
		fmt.Fprintf(&rows, "| %s |\n", strings.Join([]string{b.name, median.name, b.unit.format(median.figure), span, ratio, goal, memory, cpu}, " | "))
	}
	return rows.String()
}

func (u unit) format(figure float64) string { return fmt.Sprintf(string(u), figure) }
