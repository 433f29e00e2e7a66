package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"tailrace/change"
	"tailrace/config"
	"tailrace/internal/durable"
	"tailrace/internal/fault"
)

const (
	pausesVersion = 1
	pausesName    = "paused.json"
)

// Pauses are what `tailrace pause` has stored in a state directory.
type Pauses struct {
	Version     int           `json:"version"`
	Sources     []string      `json:"sources,omitempty"`
	Subscribers []string      `json:"subscribers,omitempty"`
	Tables      []PausedTable `json:"tables,omitempty"`
}

// PausedTable is a source's table at one subscriber.
type PausedTable struct {
	Subscriber string `json:"subscriber"`
	Schema     string `json:"schema,omitempty"`
	Table      string `json:"table"`
}

// Name is the table's at the source.
func (t PausedTable) Name() string { return (&change.Table{Schema: t.Schema, Name: t.Table}).String() }

func (t PausedTable) String() string {
	return "table " + t.Name() + " of " + title("subscriber", t.Subscriber)
}

// pause is what is paused of one subscriber.
type pause struct {
	whole  bool
	tables []PausedTable
}

func (p pause) equal(other pause) bool {
	return p.whole == other.whole && slices.Equal(p.tables, other.tables)
}

func (p Pauses) hasSource(name string) bool { return slices.Contains(p.Sources, name) }

// Holds reports whether a subscriber is paused, by itself or with its source.
func (p Pauses) Holds(cfg *config.Subscriber) bool {
	return cfg.Engine() != config.Pull && (p.hasSource(cfg.Source) || slices.Contains(p.Subscribers, cfg.Name))
}

func (p Pauses) of(cfg *config.Subscriber) pause {
	return pause{p.Holds(cfg), slices.DeleteFunc(slices.Clone(p.Tables), func(t PausedTable) bool { return t.Subscriber != cfg.Name })}
}

// readPauses returns none for a state directory that does not exist yet.
func readPauses(stateDir string) (pauses Pauses, err error) {
	path := filepath.Join(stateDir, pausesName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return pauses, nil
	} else if err != nil {
		return pauses, fault.Setting("read the state directory: %w", err)
	}
	if json.Unmarshal(content, &pauses) != nil || pauses.Version != pausesVersion {
		return Pauses{}, fault.Setting("%s is damaged or from a newer Tailrace: use that one, or delete the file to resume everything", path)
	}
	return pauses, nil
}

func editLocalPauses(stateDir string, edit func(*Pauses) error) error {
	path := filepath.Join(stateDir, pausesName)
	lock := flock.New(path + ".lock")
	if err := errors.Join(durable.MkdirAll(stateDir), lock.Lock()); err != nil {
		return fmt.Errorf("write to the state directory: %w", err)
	}
	defer lock.Close()
	pauses, err := readPauses(stateDir)
	if err != nil {
		return err
	} else if err := edit(&pauses); err != nil {
		return err
	}
	pauses.Version = pausesVersion
	return writeState(path, pauses)
}

func (s *Supervisor) readPauses(d *Daemon) (Pauses, error) {
	if s.tenure != nil {
		return sharedPauses(s.tenure.log), nil
	}
	return readPauses(d.Config.StateDir)
}
