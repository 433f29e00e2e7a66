package daemon

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/publish/kafka"
	"tailrace/subscribe"
)

const identityVersion = 1

// identity names what a pipeline keeps at its source. It is derived, so that it
// outlives the state directory, and stored, so that it outlives a move of that.
type identity struct {
	Version  int    `json:"version"`
	Pipeline string `json:"pipeline"`
	Capture  string `json:"capture"`
	// Checked are the patterns and the claims of rules that fitted the source when they were new.
	Checked []string `json:"checked,omitempty"`
	// Inherited are claims that were checked against an earlier log.
	Inherited []string `json:"inherited,omitempty"`
	// Tables are the only ones taken while new ones are ignored.
	Tables []config.TableName `json:"tables,omitempty"`
	// Subscribers are those for which a log in Kafka is kept, each with the id of the first log that was.
	Subscribers map[string]string `json:"subscribers,omitempty"`
}

func sourceDir(cfg *config.Config, source string) string {
	return filepath.Dir(LogDir(cfg, source))
}

// LogDir is where a source's log is.
func LogDir(cfg *config.Config, source string) string {
	return subscribe.LogDir(cfg.StateDir, source)
}

func identityPath(cfg *config.Config, source string) string {
	return filepath.Join(sourceDir(cfg, source), "pipeline.json")
}

// localIdentity returns the one in the state directory, or else derives one.
func localIdentity(cfg *config.Config, source *config.Source) (id identity, stored bool, err error) {
	path := identityPath(cfg, source.Name)
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return id, false, fault.Setting("read the state directory: %w", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return id, false, err
	}
	return decodeIdentity(content, source, path, host, cfg.StateDir)
}

// decodeIdentity reads what was stored at path. If that is nothing, it derives an identity for a log at that place.
func decodeIdentity(content []byte, source *config.Source, path string, place ...string) (id identity, stored bool, err error) {
	if json.Unmarshal(content, &id) == nil && id.Version > identityVersion {
		return id, false, fault.Setting("%s was written by a newer Tailrace: use that one", path)
	}
	if digits, err := hex.DecodeString(id.Pipeline); err == nil && len(digits) == pipelineBytes {
		stored = source.PipelineID == "" || source.PipelineID == id.Pipeline
		id.Pipeline = cmp.Or(source.PipelineID, id.Pipeline)
		return id, stored, nil
	}
	digest := sha256.Sum256([]byte(strings.Join(append(place, source.Name, source.Identity()), "\x00")))
	return identity{Version: identityVersion, Pipeline: cmp.Or(source.PipelineID, hex.EncodeToString(digest[:pipelineBytes])), Capture: source.Capture}, false, nil
}

const pipelineBytes = 6

// allows refuses another way of capture than the pipeline was set up with.
func (id identity) allows(cfg *config.Source) error {
	if id.Capture != cfg.Capture {
		return fault.Usage("source %s was set up with capture %q: ask for that, or run `tailrace teardown` before changing it", cfg.Name, id.Capture)
	}
	return nil
}

func (id identity) unchecked(claims []string) []string {
	return slices.DeleteFunc(slices.Clone(claims), func(claim string) bool {
		return slices.Contains(id.Checked, claim) || slices.Contains(id.Inherited, claim)
	})
}

func (p *pipeline) identity() identity {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.id
}

func (p *pipeline) readIdentity() (id identity, stored bool, err error) {
	if t := p.supervisor.tenure; t != nil {
		return sharedIdentity(p.Config, p.config, t.log.Name, t.log.Value(kafka.Source, identityValue))
	}
	return localIdentity(p.Config, p.config)
}

func (p *pipeline) storeIdentity() error {
	if t := p.supervisor.tenure; t != nil {
		return storeValue(t.held, t, identityValue, p.id)
	}
	content, err := json.Marshal(p.id)
	if err == nil {
		err = os.WriteFile(identityPath(p.Config, p.config.Name), content, 0o600)
	}
	if err != nil {
		return fmt.Errorf("write to the state directory: %w", err)
	}
	return nil
}
