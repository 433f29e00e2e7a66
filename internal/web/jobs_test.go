package web

import (
	"maps"
	"testing"
	"time"

	"tailrace/jobs"
)

func TestStepsSumUpTheirRoundsAndLastTries(t *testing.T) {
	step := func(path, state string, rows int64) *jobs.StepRecord {
		return &jobs.StepRecord{Path: path, Result: jobs.Result{Status: state, Counts: jobs.Counts{Inserted: rows}}}
	}
	record := &jobs.RunRecord{Began: time.Now(), Steps: []*jobs.StepRecord{
		step("files[1]/load", failed, 0), step("files[1]/load", succeeded, 2), step("files[0a.1]/load", succeeded, 3),
		step("child/first", failed, 0), step("child/second", succeeded, 1),
	}}
	want := map[string]outcome{
		"files": {State: succeeded, Written: 5}, "files/load": {State: succeeded, Written: 5},
		"child": {State: failed, Written: 1}, "child/first": {State: failed}, "child/second": {State: succeeded, Written: 1},
	}
	if run := viewRun(record, true); run.State != running || !maps.Equal(run.Steps, want) {
		t.Errorf("%+v", run)
	}
	if run := viewRun(record, false); run.State != unfinished {
		t.Error("a killed run is", run.State)
	}
}
