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
	"tailrace/internal/durable"
	"tailrace/internal/fault"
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
	// ListedFor is the id of the log for which Tables were listed. They are listed again until it has a table.
	ListedFor string `json:"listed_for,omitempty"`
	// Subscribers are those for which a log in Kafka is or was kept, each with the id of the first log that was.
	Subscribers map[string]string `json:"subscribers,omitempty"`
	// Topic is the [kafka.Log.Name] of such a log. Each host that may run the source keeps a
	// copy of the identity, so that the pipeline finds its objects again if the log moves.
	Topic string `json:"topic,omitempty"`
}

func sourceDir(cfg *config.Config, source string) string { return filepath.Dir(logDir(cfg, source)) }

func logDir(cfg *config.Config, source string) string { return subscribe.LogDir(cfg.StateDir, source) }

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

func (p *pipeline) storeIdentity() error {
	if t := p.supervisor.tenure; t != nil {
		if err := t.copyIdentity(p.id); err != nil {
			return err
		}
		return storeValue(t.held, t, identityValue, p.id)
	}
	return writeState(identityPath(p.Config, p.config.Name), p.id)
}

func writeState[Document identity | Pauses](path string, document Document) error {
	content, err := json.Marshal(document)
	if err == nil {
		err = durable.WriteFile(path, content)
	}
	if err != nil {
		return fmt.Errorf("write to the state directory: %w", err)
	}
	return nil
}
