package subscribe

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"tailrace/change"
	"tailrace/internal/durable"
	"tailrace/internal/fault"
	"tailrace/publish"
)

// Place is the end of a transaction in one log. The zero Place is the start of any log.
type Place struct {
	Log       string          `json:"log,omitempty"`
	Offset    change.Offset   `json:"offset"`
	Position  change.Position `json:"position,omitempty"`
	Committed time.Time       `json:"committed,omitzero"`
}

// Resume reads what follows the place. If that is lost, it says why and reads what follows fallback.
func (p Place) Resume(read func(change.Offset) (*publish.Reader, error), fallback change.Offset) (changes *Changes, lost string, err error) {
	switch changes, err = ReadChanges(read, p.Offset); {
	case errors.Is(err, publish.ErrDamaged):
		lost = err.Error()
	case errors.Is(err, publish.ErrNotRetained):
		lost = "the log does not hold the subscriber's offset"
	case err != nil, p.Log == "":
		return changes, "", err
	case changes.LogID() == p.Log && bytes.Equal(changes.Checkpoint().Position, p.Position):
		return changes, "", nil
	default:
		changes.Close()
		lost = "the log is not the one that the subscriber was following"
	}
	changes, err = ReadChanges(read, fallback)
	return changes, lost, err
}

// LogDir is where a source's log is.
func LogDir(stateDir, source string) string { return filepath.Join(stateDir, "sources", source, "log") }

// Home is where a subscriber keeps its progress, unless its target does. It
// outlives the source's log, so that the loss of that is noticed.
type Home struct {
	Dir string
	// Shelf, if set, holds the progress instead of Dir, so that other hosts find it.
	Shelf Shelf
}

// Shelf holds one document.
type Shelf interface {
	fmt.Stringer
	// Get returns nil at first.
	Get() []byte
	Put([]byte) error
}

// HomeOf returns a subscriber's directory.
func HomeOf(stateDir, subscriber string) Home {
	return Home{Dir: filepath.Join(stateDir, "subscribers", subscriber)}
}

const progressVersion = 1

// Progress is what a subscriber has received.
type Progress struct {
	Version int `json:"version"`
	Place
	// Columns are the [FirstColumns] of a consumer that ignores new ones.
	Columns map[string][]string `json:"columns,omitempty"`
	// Detail is the subscriber's own.
	Detail json.RawMessage `json:"detail,omitempty"`
}

// String says where the progress is.
func (h Home) String() string {
	if h.Shelf != nil {
		return h.Shelf.String()
	}
	return filepath.Join(h.Dir, "cursor.json")
}

func (h Home) read() ([]byte, error) {
	if h.Shelf != nil {
		if content := h.Shelf.Get(); content != nil {
			return content, nil
		}
	}
	// A subscriber whose log has moved to Kafka must notice that as any other loss of its log.
	return os.ReadFile(Home{Dir: h.Dir}.String())
}

func (h Home) write(content []byte) error {
	if h.Shelf != nil {
		return h.Shelf.Put(content)
	}
	return durable.WriteFile(h.String(), content)
}

// Load returns the stored progress, which is zero at first.
func (h Home) Load() (progress Progress, err error) {
	content, err := h.read()
	if errors.Is(err, fs.ErrNotExist) {
		return progress, nil
	} else if err != nil {
		return progress, fault.Setting("read the subscriber's cursor: %w", err)
	}
	if err := json.Unmarshal(content, &progress); progress.Version > progressVersion {
		return Progress{}, fault.Setting("%s was written by a newer Tailrace: use that one", h)
	} else if err != nil || progress.Version == 0 {
		return Progress{}, fault.Setting("%s is damaged: delete it to have the subscriber start afresh", h)
	}
	return progress, nil
}

// Store replaces the progress, and returns once that would survive a power cut.
func (h Home) Store(progress Progress) error {
	progress.Version = progressVersion
	content, err := json.Marshal(progress)
	if err == nil {
		err = h.write(content)
	}
	if err != nil {
		return fmt.Errorf("store the subscriber's cursor: %w", err)
	}
	return nil
}
