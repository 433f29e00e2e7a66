package jobs

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"tailrace/internal/dialect"
	"tailrace/internal/durable"
	"tailrace/internal/fault"
)

// journal records a run, and holds the lock against a second one.
type journal struct {
	dir  string
	lock *flock.Flock
	mu   sync.Mutex
	file *os.File
	done map[string]*StepRecord
	// id tells this history from any other in a database.
	id string
	// commitments has the last one of each step that is not done.
	commitments map[string]*commitment
	// loops has the files that each was last given. That of a loop over rows is empty.
	loops map[string][]round
	// handled has, for each running handler, the steps in done and commitments that are its own.
	// They serve its retries and stay out of the file, since the next failure runs it again.
	handled map[string][]string
}

func openJournal(dir string, overrides []string, resume bool, into *caches) (_ *journal, err error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, fmt.Errorf("%w: name a place for the job's history with --state-dir", err)
	}
	j := &journal{
		dir: dir, lock: flock.New(filepath.Join(dir, "lock")),
		done: map[string]*StepRecord{}, commitments: map[string]*commitment{}, loops: map[string][]round{}, handled: map[string][]string{},
	}
	if locked, err := j.lock.TryLock(); !locked {
		return nil, cmp.Or(err, ErrRunning)
	}
	defer func() {
		if err != nil {
			_, _ = j.file.Close(), j.lock.Unlock()
		}
	}()
	if j.id, err = historyID(dir); err != nil {
		return nil, err
	}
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
	} else if err := os.RemoveAll(filepath.Join(dir, savedLoops)); err != nil {
		return nil, err
	}
	for _, old := range append(earlier[:max(len(earlier)-keptRuns+1, 0)], filepath.Join(dir, savedCaches)) {
		_ = os.Remove(old) // What stays is never read.
	}
	if j.file, err = os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	return j, errors.Join(j.write(start), durable.Sync(dir))
}

// historyID reads or makes a file that holds its version, a space and the id.
func historyID(dir string) (string, error) {
	const version = "1 "
	path := filepath.Join(dir, "id")
	content, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		content = []byte(version + rand.Text())
		err = durable.WriteFile(path, content)
	}
	id, known := strings.CutPrefix(string(content), version)
	if err == nil && (!known || id == "") {
		err = fmt.Errorf("%s is damaged, or a newer Tailrace wrote it", path)
	}
	return id, err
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
	for _, c := range last.commitments {
		j.commitments[c.Path] = c
	}
	for _, loop := range last.loops {
		j.loops[loop.Path] = loop.Rounds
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

func (j *journal) isFresh() bool { return len(j.done)+len(j.commitments) == 0 }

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

func (j *journal) add(step *StepRecord, handler string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if step.Done {
		j.done[step.Path] = step
		delete(j.commitments, step.Path)
	}
	if step.Done && handler != "" {
		j.handled[handler], step = append(j.handled[handler], step.Path), new(*step)
		step.Done = false
	}
	return j.write(event{Step: step})
}

func (j *journal) expect(c *commitment, handler string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if earlier := j.commitments[c.Path]; earlier != nil && earlier.Part != "" && c.Part != "" {
		return nil
	} else if earlier != nil && c.Part == "" {
		c.Part = earlier.Part
	}
	if j.commitments[c.Path] = c; handler != "" {
		j.handled[handler] = append(j.handled[handler], c.Path)
		return nil
	}
	return j.write(event{Commit: c})
}

// forget follows a handler's end.
func (j *journal) forget(handler string) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, path := range j.handled[handler] {
		delete(j.done, path)
		delete(j.commitments, path)
	}
	delete(j.handled, handler)
}

// expected returns a step's commitment, unless all of its steps are known to be done.
func (j *journal) expected(path string) *commitment {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	c := j.commitments[path]
	if c == nil || !slices.ContainsFunc(c.Steps, func(step *StepRecord) bool { return step.Done && j.done[step.Path] == nil }) {
		return nil
	}
	return c
}

func (j *journal) beginLoop(loop *loopRecord) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.loops[loop.Path] = loop.Rounds
	return j.write(event{Loop: loop})
}

// loopFile holds the rows of a loop until the run succeeds, or another starts.
func (j *journal) loopFile(path string) string {
	return filepath.Join(j.dir, savedLoops, dialect.OwnName("loop", path))
}

// earlierRounds returns those of a loop's last try, and the names of those in which a step is done or may be.
func (j *journal) earlierRounds(path string) (rounds []round, begun map[string]bool) {
	if j == nil {
		return nil, nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.loops[path] == nil {
		return nil, nil
	}
	begun = map[string]bool{}
	for _, step := range slices.AppendSeq(slices.Collect(maps.Keys(j.done)), maps.Keys(j.commitments)) {
		if rest, within := strings.CutPrefix(step, path+"["); within {
			name, _, _ := strings.Cut(rest, "]")
			begun[name] = true
		}
	}
	return j.loops[path], begun
}

// end keeps the caches and loops of a run that has failed.
func (j *journal) end(outcome error, kept *caches) error {
	defer j.lock.Unlock() //nolint:errcheck // Closing the file frees the lock.
	defer j.file.Close()
	end := event{Ended: time.Now()}
	if outcome != nil {
		end.Error = outcome.Error()
	}
	if outcome != nil && j.usedCaches() {
		if err := kept.save(filepath.Join(j.dir, savedCaches)); err != nil {
			return err
		}
	}
	if err := j.write(end); err != nil || outcome != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(j.dir, savedLoops))
}
