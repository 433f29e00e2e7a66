package main

import (
	"testing"
	"time"
)

func TestRatioIsAgainstTheBestPeersMedian(t *testing.T) {
	got := tableRows(benchmark{name: "load", unit: seconds, goal: "2x"}, []result{
		{kind: duckDB, name: "duck", figure: 4},
		{kind: server, name: "ours", figure: 9, cpu: time.Second, peakRSS: 70e6},
		{kind: server, name: "ours", figure: 1, cpu: time.Second, peakRSS: 50e6},
		{kind: server, name: "ours", figure: 2, cpu: time.Second, peakRSS: 60e6},
		{kind: peer, name: "slow", figure: 10},
		{kind: peer, name: "fast", figure: 6},
	})
	want := `| load | fast | 6.00 s |  |  |  |  |  |
| load | slow | 10.00 s |  |  |  |  |  |
| load | ours | 2.00 s | 1.00 s to 9.00 s | 3.00x | 2x | 70 MB | 1.00 s |
| load | duck | 4.00 s |  | 0.50x the row above |  |  |  |
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
