package web

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"tailrace/config"
	"tailrace/jobs"
	"tailrace/jobs/spec"
)

const (
	shownRuns = 20
	// jobsLife is how long what was read of the jobs serves all who ask.
	jobsLife = time.Second
)

// The states of a run or step. A run is unfinished if it has no end and cannot be this daemon's current one.
const (
	succeeded  = "ok"
	failed     = "failed"
	running    = "running"
	unfinished = "unfinished"
)

// jobView is a scheduled job with its last runs, the newest first.
type jobView struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Problem says why the job or its history cannot be read.
	Problem string `json:"problem,omitempty"`
	// Due is the first time of the schedule after the last run.
	Due  time.Time  `json:"due"`
	Plan []planStep `json:"plan"`
	Runs []runView  `json:"runs"`
}

type planStep struct {
	Name        string      `json:"name"`
	Kind        string      `json:"kind"`
	Description string      `json:"description,omitempty"`
	Edges       []spec.Edge `json:"edges,omitempty"`
	Steps       []planStep  `json:"steps,omitempty"`
}

type runView struct {
	State string    `json:"state"`
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended,omitzero"`
	Error string    `json:"error,omitempty"`
	// Steps are by path. Each sums up its rounds and the steps within it.
	Steps map[string]outcome `json:"steps"`
}

type outcome struct {
	State    string  `json:"state"`
	Error    string  `json:"error,omitempty"`
	Seconds  float64 `json:"seconds"`
	Written  int64   `json:"written"`
	Rejected int64   `json:"rejected"`
}

// jobViews reads the jobs' files only while someone asks.
type jobViews struct {
	mu    sync.Mutex
	views []jobView
	read  time.Time
}

func (j *jobViews) of(cfg *config.Config, daemonBegan time.Time) []jobView {
	j.mu.Lock()
	defer j.mu.Unlock()
	if time.Since(j.read) < jobsLife {
		return j.views
	}
	j.views = make([]jobView, 0, len(cfg.Jobs))
	for _, job := range cfg.Jobs {
		view := viewJob(job, cfg.StateDir, daemonBegan)
		// Entries of one name share a history.
		if at := slices.IndexFunc(j.views, func(other jobView) bool { return other.Name == view.Name }); at < 0 {
			j.views = append(j.views, view)
		} else if view.Due.Before(j.views[at].Due) {
			j.views[at].Due = view.Due
		}
	}
	j.read = time.Now()
	return j.views
}

func viewJob(job config.Job, stateDir string, daemonBegan time.Time) jobView {
	view := jobView{Name: (&spec.Job{Path: job.File}).Name()}
	written, err := spec.Load(job.File)
	if err == nil {
		view.Description, view.Plan = written.Description, viewPlan(written.Steps, true)
	}
	records, historyErr := jobs.Runner{StateDir: stateDir}.Recent(job.File, shownRuns)
	if err = cmp.Or(err, historyErr); err != nil {
		view.Problem = err.Error()
	}
	for _, record := range slices.Backward(records) {
		view.Runs = append(view.Runs, viewRun(record, view.Runs == nil && record.Began.After(daemonBegan)))
	}
	last := daemonBegan
	if len(view.Runs) > 0 {
		last = cmp.Or(view.Runs[0].Ended, view.Runs[0].Began)
	}
	view.Due = job.Schedule.Next(last.Local())
	return view
}

func viewPlan(steps []*spec.Step, sequence bool) (plan []planStep) {
	for at, step := range steps {
		plan = append(plan, planStep{step.Name, step.Kind(), step.Description, spec.Edges(steps, at, sequence), viewPlan(step.Children(), step.Steps != nil)})
	}
	return plan
}

var roundOfLoop = regexp.MustCompile(`\[[^]]*]`)

func viewRun(record *jobs.RunRecord, mayRun bool) runView {
	run := runView{State: succeeded, Began: record.Began, Ended: record.Ended, Error: record.Error, Steps: make(map[string]outcome)}
	switch {
	case record.Ended.IsZero() && mayRun:
		run.State = running
	case record.Ended.IsZero():
		run.State = unfinished
	case record.Error != "":
		run.State = failed
	}
	// Of a step that was tried again, the last try counts.
	counted := make(map[string]bool)
	for _, step := range slices.Backward(record.Steps) {
		if counted[step.Path] {
			continue
		}
		counted[step.Path] = true
		for at := roundOfLoop.ReplaceAllString(step.Path, ""); at != path.Dir(at); at = path.Dir(at) {
			sum := run.Steps[at]
			if sum.State == "" || sum.State == succeeded || step.Status == failed {
				sum.State, sum.Error = step.Status, step.Error
			}
			sum.Seconds += step.Took.Seconds()
			sum.Written += step.Inserted + step.Updated + step.Deleted
			sum.Rejected += step.Rejected
			run.Steps[at] = sum
		}
	}
	return run
}
