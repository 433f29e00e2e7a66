package parquet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"tailrace/change"
	"tailrace/internal/durable"
)

// Consumers may delete the files that they have loaded, so a missing file proves nothing. Instead each batch of files
// is followed by a witness, which holds the last sequence number. A store that was emptied or restored lacks that.
const (
	witnessFolder = "_tailrace_witness"
	witnessDraft  = "witness"
)

// witness is a part of the receipt.
type witness struct {
	Name string `json:"name"`
	// Former is the number that it held before Latest.
	Former int64 `json:"former"`
	Latest int64 `json:"latest"`
}

func (s *sink) Receipt() (json.RawMessage, error) { return json.Marshal(s.receipt) }

// addWitness makes it the last of the finished files.
func (s *sink) addWitness() error {
	if s.Witness.Name == "" {
		s.Witness.Name = path.Join(witnessFolder, rand.Text())
	}
	for _, f := range s.Files {
		s.noteFolder(path.Dir(path.Dir(f.Name)))
	}
	s.Witness.Former, s.Witness.Latest = s.Witness.Latest, s.Sequence
	draft := fmt.Sprint(witnessDraft, s.Sequence)
	s.Files = append(s.Files, made{Draft: draft, Name: s.Witness.Name})
	return durable.WriteFile(filepath.Join(s.drafts, draft), strconv.AppendInt(nil, s.Sequence, 10))
}

// noteFolder precedes a file that would make a table's folder anew.
func (s *sink) noteFolder(folder string) {
	lost, had := s.Folders[folder]
	s.Folders[folder] = lost || had && s.store.lacksFolder(folder)
}

// witnessed reports whether the store has the files up to a sequence number, as far as Tailrace may read it.
func (s *sink) witnessed(ctx context.Context, sequence int64) (bool, error) {
	if sequence == 0 {
		return true, nil
	}
	content, err := s.store.read(ctx, s.Witness.Name)
	if errors.Is(err, fs.ErrPermission) {
		return true, nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("read %s in %s: %w", s.Witness.Name, s.store, err)
	}
	held, err := strconv.ParseInt(string(content), 10, 64)
	return err == nil && held >= sequence, nil
}

func (s *sink) Audit(ctx context.Context, tables []*change.Table) (map[change.TableID]string, error) {
	whole, err := s.witnessed(ctx, s.Witness.Latest)
	if err != nil {
		return nil, err
	} else if !whole {
		s.Witness.Latest = 0
	}
	flaws := make(map[change.TableID]string)
	for _, table := range tables {
		folder := s.Name(table)
		if lost, had := s.Folders[folder]; !whole {
			flaws[table.ID] = fmt.Sprintf("%s lacks files that it had taken, as after a deletion or a restore", s.store)
		} else if lost || had && s.store.lacksFolder(folder) {
			flaws[table.ID] = fmt.Sprintf("its folder in %s was deleted", s.store)
		}
	}
	return flaws, nil
}

func (d directory) lacksFolder(name string) bool {
	_, err := os.Stat(filepath.Join(string(d), name))
	return errors.Is(err, fs.ErrNotExist)
}

// A bucket has no folders but for its files.
func (*bucket) lacksFolder(string) bool { return false }
