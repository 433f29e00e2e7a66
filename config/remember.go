package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"tailrace/internal/durable"
	"tailrace/internal/fault"
)

const (
	rememberedName    = "sync.json"
	rememberedVersion = 1
)

// remembered leaves out Adopt, which is a permission for one run.
type remembered struct {
	Version int      `json:"version"`
	Capture string   `json:"capture,omitempty"`
	Mode    string   `json:"mode,omitempty"`
	Tables  []string `json:"tables,omitempty"`
}

// Remember stores the options in stateDir, so that other commands need only SOURCE and TARGET.
func (o PairOptions) Remember(stateDir string) error {
	content, err := json.Marshal(remembered{Version: rememberedVersion, Capture: o.Capture, Mode: o.Mode, Tables: o.Tables})
	if err != nil {
		return err
	}
	if err := durable.WriteFile(filepath.Join(stateDir, rememberedName), content); err != nil {
		return fault.Setting("write to the state directory, or name another with --state-dir: %w", err)
	}
	return nil
}

// Recall fills the options that were left out with those remembered in stateDir.
func (o PairOptions) Recall(stateDir string) (PairOptions, error) {
	path := filepath.Join(stateDir, rememberedName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return o, nil
	} else if err != nil {
		return o, err
	}
	var earlier remembered
	if json.Unmarshal(content, &earlier) != nil || earlier.Version != rememberedVersion {
		return o, fmt.Errorf("%s is damaged or from a newer Tailrace: `tailrace sync` writes it anew", path)
	}
	o.Capture, o.Mode = cmp.Or(o.Capture, earlier.Capture), cmp.Or(o.Mode, earlier.Mode)
	if len(o.Tables) == 0 {
		o.Tables = earlier.Tables
	}
	return o, nil
}
