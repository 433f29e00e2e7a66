package parquet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"

	"tailrace/change"
	"tailrace/internal/durable"
)

// Consumers may delete the files that they have loaded, so a missing file or folder proves nothing. Instead each
// batch of files is followed by a witness, which holds the last sequence number. A store that was emptied or restored lacks that.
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
	s.Witness.Former, s.Witness.Latest = s.Witness.Latest, s.Sequence
	draft := fmt.Sprint(witnessDraft, s.Sequence)
	s.Files = append(s.Files, made{Draft: draft, Name: s.Witness.Name})
	return durable.WriteFile(filepath.Join(s.drafts, draft), strconv.AppendInt(nil, s.Sequence, 10))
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
	if whole, err := s.witnessed(ctx, s.Witness.Latest); whole || err != nil {
		return nil, err
	}
	s.Witness.Latest = 0
	flaws := make(map[change.TableID]string)
	for _, table := range tables {
		flaws[table.ID] = fmt.Sprintf("%s lacks files that it had taken, as after a deletion or a restore; whatever moves files away must leave %s",
			s.store, witnessFolder)
	}
	return flaws, nil
}
