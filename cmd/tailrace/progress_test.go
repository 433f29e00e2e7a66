package main

import (
	"testing"
	"time"

	"tailrace/internal/status"
)

func TestProgressLine(t *testing.T) {
	var gauge meter
	start := time.Now()
	for second, step := range []struct {
		state  status.State
		loaded int64
		want   string
	}{
		{status.Loading, 0, "[                    ] 0%, 0 rows, 0 rows/s"},
		{status.Loading, 2500, "[=====               ] 25%, 2,500 rows, 2,500 rows/s, 4s left"},
		{status.Loading, 1000, "[==                  ] 10%, 1,000 rows, 500 rows/s, 19s left"},
		{status.Loading, 12000, "loading: 12,000 rows, 4,000 rows/s"},
		{status.Live, 12000, "streaming: 2 of 2 tables live, 7 changes applied, lag 250ms"},
		{status.Stale, 12000, "streaming: 1 of 2 tables live, 7 changes applied, lag 250ms"},
	} {
		report := status.Report{Subscribers: []status.Subscriber{{LagSeconds: 0.25, Tables: []status.Table{
			{Name: "loaded earlier", State: status.Live, RowsLoaded: 1e6, Changes: 7},
			{Name: "orders", State: step.state, RowsLoaded: step.loaded, RowsEstimated: 10000},
		}}}}
		if got := gauge.measure(report, start.Add(time.Duration(second)*time.Second)).line(); got != step.want {
			t.Errorf("second %d shows %q, want %q", second, got, step.want)
		}
	}
}
