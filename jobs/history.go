package jobs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"tailrace/internal/fault"
	"tailrace/jobs/spec"
)

const (
	journalVersion = 1
	keptRuns       = 100
	savedCaches    = "caches"
	savedLoops     = "loops"
)

// ErrRunning says that another run of the job has not ended.
var ErrRunning = errors.New("the job is running already")

// RunRecord is one run of a job, with its resumptions.
type RunRecord struct {
	Began time.Time `json:"began"`
	// Ended is zero if the run is under way, or was killed.
	Ended   time.Time     `json:"ended,omitzero"`
	Error   string        `json:"error,omitempty"`
	Resumed int           `json:"resumed,omitempty"`
	Steps   []*StepRecord `json:"steps"`
	// overrides is a digest of the command line's variables.
	overrides   string
	commitments []*commitment
	loops       []*loopRecord
}

// StepRecord is one execution of a step that is no group.
type StepRecord struct {
	Path string `json:"step"`
	Result
	Took time.Duration `json:"took_ns"`
	// Done says that a resumed run does not repeat the step. The other fields serve that too.
	Done       bool          `json:"done,omitempty"`
	Assigned   []assignment  `json:"assigned,omitempty"`
	UsedCaches bool          `json:"used_caches,omitempty"`
	Consumed   []consumption `json:"consumed,omitempty"`
}

// event is a line of a journal: a beginning, a commitment, a loop, a step or an end.
type event struct {
	Version   int         `json:"version,omitempty"`
	Began     time.Time   `json:"began,omitzero"`
	Overrides string      `json:"overrides,omitempty"`
	Step      *StepRecord `json:"step,omitempty"`
	Commit    *commitment `json:"commit,omitempty"`
	Loop      *loopRecord `json:"loop,omitempty"`
	Ended     time.Time   `json:"ended,omitzero"`
	Error     string      `json:"error,omitempty"`
}

func (r Runner) historyDir(job *spec.Job) string {
	// No source of a daemon that shares the directory can have this name.
	return filepath.Join(cmp.Or(r.StateDir, job.Resolve(".tailrace")), ".jobs", job.Name())
}

func journals(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(escapeGlob(dir), "*.jsonl"))
	return paths
}

// History lists a job's last runs, the oldest first.
func (r Runner) History(path string) (runs []*RunRecord, err error) {
	if _, err := os.Stat(path); err != nil {
		return nil, fault.Usage("%w", err)
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	return r.Recent(path, keptRuns)
}

// Recent is [Runner.History] for no more than the last count runs. The job's path must be absolute.
func (r Runner) Recent(path string, count int) (runs []*RunRecord, err error) {
	paths := journals(r.historyDir(&spec.Job{Path: path}))
	for _, path := range paths[max(len(paths)-count, 0):] {
		record, _, err := readJournal(path)
		if err != nil {
			return nil, err
		}
		for _, step := range record.Steps {
			step.Assigned = nil // They may be secrets.
		}
		runs = append(runs, record)
	}
	return runs, nil
}

// readJournal also returns the length of the whole lines, as a crash may have torn the last.
func readJournal(path string) (*RunRecord, int, error) {
	content, err := os.ReadFile(path)
	content = content[:bytes.LastIndexByte(content, '\n')+1]
	record := new(RunRecord)
	for line := range bytes.Lines(content) {
		var e event
		switch err := json.Unmarshal(line, &e); {
		case err != nil || e.Version > journalVersion:
			return nil, 0, fmt.Errorf("%s is damaged, or a newer Tailrace wrote it: remove it", path)
		case e.Step != nil:
			record.Steps = append(record.Steps, e.Step)
		case e.Commit != nil:
			record.commitments = append(record.commitments, e.Commit)
		case e.Loop != nil:
			record.loops = append(record.loops, e.Loop)
		case e.Began.IsZero():
			record.Ended, record.Error = e.Ended, e.Error
		case record.Began.IsZero():
			record.Began, record.overrides = e.Began, e.Overrides
		default:
			record.Resumed, record.Ended, record.Error = record.Resumed+1, time.Time{}, ""
		}
	}
	return record, len(content), err
}
