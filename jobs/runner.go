// Package jobs runs batch jobs that are written in YAML; see package spec for their syntax.
//
// A program embeds it to add steps of its own:
//
//	runner := jobs.Runner{Engines: engines.Jobs, Steps: map[string]func() jobs.Step{"mask": newMask}}
//	err := runner.Run(ctx, "nightly.yaml")
package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"sync"

	"github.com/dustin/go-humanize"

	"tailrace/capture"
	"tailrace/config"
	"tailrace/config/contexts"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/internal/spool"
	"tailrace/jobs/spec"
)

// Engine is how jobs reach one kind of database. Package engines has them all.
type Engine struct {
	Open func(url func() (string, error), logger *slog.Logger) dialect.JobDatabase
	// Source, if set, exports whole tables in parallel and from one snapshot.
	Source func(capture.Options) capture.Source
}

// Runner runs jobs. Only Engines is required.
type Runner struct {
	// Engines are by the scheme of their URLs.
	Engines map[string]Engine
	// Steps make the custom steps that jobs name with `go`.
	Steps map[string]func() Step
	// Context holds values of variables, each as KEY=VALUE.
	Context []string
	// StateDir holds the history. The default is .tailrace beside the job's file.
	StateDir string
	// Pipeline loads a daemon's config and brings a subscriber's log up to now. Reading changes needs it.
	Pipeline func(ctx context.Context, configPath, subscriber string) (*config.Config, error)
	Logger   *slog.Logger
	// Stdout takes what programs print. The default is the process's.
	Stdout io.Writer
}

// Failure is the error of a fail step, or of a program.
type Failure struct {
	Message string
	Code    int
}

func (f *Failure) Error() string { return f.Message }

// Code is the exit code for an error of a run.
func Code(err error) int {
	if failure, found := errors.AsType[*Failure](err); found && failure.Code > 0 {
		return failure.Code
	} else if err != nil {
		return 1
	}
	return 0
}

// run is what a root job shares with its children.
type run struct {
	Runner
	journal *journal
	caches  *caches
	// slots has a token for each step that is running.
	slots chan struct{}
	// preview is nil unless the run must change nothing.
	preview *preview
	// metRounds has the path of each round that [frame.knowingRounds] has named.
	metRounds sync.Map

	mu        sync.Mutex
	databases map[string]*database
	feeds     feeds
}

// CheckData is Check, and then compares the steps with their tables and files, as far as no earlier step may change those.
func (r Runner) CheckData(ctx context.Context, path string) error {
	root, err := r.prepare(ctx, path)
	if err != nil {
		return err
	}
	defer root.close()
	return check(root, newForesight(ctx))
}

// Check finds the faults that show in the files of a job and its children.
func (r Runner) Check(ctx context.Context, path string) error {
	_, err := r.prepare(ctx, path)
	return err
}

// Run runs a job from its start. It fails at once if the job is running already.
func (r Runner) Run(ctx context.Context, path string) error { return r.run(ctx, path, false) }

// Resume continues the job's last run, which has failed, without the steps that it has done.
func (r Runner) Resume(ctx context.Context, path string) error { return r.run(ctx, path, true) }

func (r Runner) run(ctx context.Context, path string, resume bool) error {
	root, err := r.prepare(ctx, path)
	if err != nil {
		return err
	}
	defer root.close()
	if root.journal, err = openJournal(r.historyDir(root.spec), r.Context, resume, root.caches); err != nil {
		return err
	}
	// A step checks its own tables before it writes, and a run that is half done has changed them.
	if steps := root.spec.Steps; root.journal.isFresh() && (len(steps) != 1 || steps[0].Children() != nil || steps[0].Job != nil) {
		err = check(root, newForesight(ctx))
	}
	if err == nil {
		err = root.runList(ctx, root.spec.Steps, true)
	}
	if err == nil {
		err = root.acknowledge(ctx)
	}
	return errors.Join(err, root.journal.end(err, root.caches))
}

// prepare loads and checks a job, and connects to nothing but the databases of its context.
func (r Runner) prepare(ctx context.Context, path string) (*frame, error) {
	file, err := spec.Load(path)
	if err != nil {
		return nil, fault.Usage("%w", err)
	}
	r.Logger = cmp.Or(r.Logger, slog.Default()).With("job", file.Name())
	r.Stdout = cmp.Or[io.Writer](r.Stdout, os.Stdout)
	loader := contexts.Loader{Open: r.openContext, Overrides: r.Context}
	variables, err := loader.Load(ctx, file.Context.Spec, file.Resolve("."))
	if err != nil {
		return nil, &spec.Problem{Path: file.Path, Line: max(file.Context.Number, 1), Err: err}
	}
	shared := &run{Runner: r, slots: make(chan struct{}, cmp.Or(file.MaxParallel, runtime.GOMAXPROCS(0))), databases: map[string]*database{}}
	root := &frame{job: newJob(shared, file, variables)}
	if err := check(root, nil); err != nil {
		return nil, fault.Usage("%w", err)
	}
	if unused := variables.Unused(); len(unused) > 0 {
		return nil, fault.Usage("--context gives %s, which the job neither declares nor uses", unused[0])
	}
	memory, err := root.size(file.CacheMemory, "256MiB")
	shared.caches = &caches{budget: spool.NewBudget(memory), named: map[string]*cache{}}
	return root, err
}

func (f *frame) size(written spec.Text, byDefault string) (int64, error) {
	text, err := f.text(written)
	if err != nil {
		return 0, err
	}
	size, err := humanize.ParseBytes(cmp.Or(text, byDefault))
	if err != nil {
		return 0, fault.Usage("%w", f.at(written.Line, fmt.Errorf("%q is no size such as 256MiB", text)))
	}
	return int64(size), nil
}

func (r *run) close() {
	r.caches.close()
	r.feeds.close()
	for _, db := range r.databases {
		if err := db.Close(); err != nil {
			r.Logger.Warn("cannot close a database", "database", db.endpoint.String(), "error", err)
		}
	}
}
