package jobs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/jobs/spec"
)

const (
	journalVersion = 1
	keptRuns       = 100
	savedCaches    = "caches"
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
	overrides string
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

// event is a line of a journal: a beginning, a step or an end.
type event struct {
	Version   int         `json:"version,omitempty"`
	Began     time.Time   `json:"began,omitzero"`
	Overrides string      `json:"overrides,omitempty"`
	Step      *StepRecord `json:"step,omitempty"`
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
	for _, path := range journals(r.historyDir(&spec.Job{Path: path})) {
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

// journal records a run, and holds the lock against a second one.
type journal struct {
	dir  string
	lock *flock.Flock
	mu   sync.Mutex
	file *os.File
	done map[string]*StepRecord
}

func openJournal(dir string, overrides []string, resume bool, into *caches) (_ *journal, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w: name a place for the job's history with --state-dir", err)
	}
	j := &journal{dir: dir, lock: flock.New(filepath.Join(dir, "lock")), done: map[string]*StepRecord{}}
	if locked, err := j.lock.TryLock(); !locked {
		return nil, cmp.Or(err, ErrRunning)
	}
	defer func() {
		if err != nil {
			_, _ = j.file.Close(), j.lock.Unlock()
		}
	}()
	start := event{Version: journalVersion, Began: time.Now(), Overrides: dialect.OwnName("context", slices.Sorted(slices.Values(overrides))...)}
	earlier := journals(dir)
	path := filepath.Join(dir, start.Began.UTC().Format("20060102T150405.000000")+".jsonl")
	if resume && len(earlier) == 0 {
		return nil, fault.Usage("there is no run to resume")
	} else if resume {
		path = earlier[len(earlier)-1]
		if err := j.recall(path, start.Overrides, into); err != nil {
			return nil, err
		}
	}
	for _, old := range append(earlier[:max(len(earlier)-keptRuns+1, 0)], filepath.Join(dir, savedCaches)) {
		_ = os.Remove(old) // What stays is never read.
	}
	if j.file, err = os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	return j, j.write(start)
}

func (j *journal) recall(path, overrides string, into *caches) error {
	last, length, err := readJournal(path)
	switch {
	case err != nil:
		return err
	case !last.Ended.IsZero() && last.Error == "":
		return fault.Usage("the last run has succeeded, so there is nothing to resume")
	case last.overrides != overrides:
		return fault.Usage("a run is resumed with the --context values that it was started with")
	}
	for _, step := range last.Steps {
		if step.Done {
			j.done[step.Path] = step
		}
	}
	if j.usedCaches() {
		file, err := os.Open(filepath.Join(j.dir, savedCaches))
		if err != nil || last.Ended.IsZero() {
			return errors.New("the last run was killed, and its caches were lost with it: run the job from its start")
		}
		defer file.Close()
		if err := into.restore(file); err != nil {
			return fmt.Errorf("read the caches of the last run: %w", err)
		}
	}
	return os.Truncate(path, int64(length))
}

func (j *journal) usedCaches() bool {
	for _, step := range j.done {
		if step.UsedCaches {
			return true
		}
	}
	return false
}

func (j *journal) write(e event) error {
	return errors.Join(json.NewEncoder(j.file).Encode(e), j.file.Sync())
}

// find returns a step that is done, or nil. A preview has no journal.
func (j *journal) find(path string) *StepRecord {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.done[path]
}

func (j *journal) add(step *StepRecord) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if step.Done {
		j.done[step.Path] = step
	}
	return j.write(event{Step: step})
}

// end keeps the caches of a run that has failed.
func (j *journal) end(outcome error, kept *caches) error {
	defer j.lock.Unlock() //nolint:errcheck // Closing the file frees the lock.
	defer j.file.Close()
	end := event{Ended: time.Now()}
	if outcome != nil {
		end.Error = outcome.Error()
	}
	if outcome != nil && j.usedCaches() {
		file, err := os.OpenFile(filepath.Join(j.dir, savedCaches), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(kept.save(file), file.Close()); err != nil {
			return err
		}
	}
	return j.write(end)
}
