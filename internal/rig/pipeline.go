// Package rig drives the tailrace binary as a user does, for end-to-end tests and benchmarks.
package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// Build compiles the binary into dir, unless $TAILRACE_TEST_BINARY names one.
func Build(dir, tags string) (string, error) {
	if path := os.Getenv("TAILRACE_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	path := filepath.Join(dir, "tailrace")
	build := exec.Command("go", "build", "-tags="+tags, "-buildvcs=false", "-ldflags=-w", "-o", path, "tailrace/cmd/tailrace")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build tailrace: %w\n%s", err, output)
	}
	return path, nil
}

// Config is the content of tailrace.yaml.
type Config struct {
	StateDir    string       `yaml:"state_dir"`
	Sources     []Source     `yaml:"sources"`
	Subscribers []Subscriber `yaml:"subscribers"`
}

// Source is an entry of the config's sources.
type Source struct {
	Name         string `yaml:"name"`
	URL          string `yaml:"url"`
	PasswordFile string `yaml:"password_file,omitempty"`
	Capture      string `yaml:"capture,omitempty"`
	AlterSource  *bool  `yaml:"alter_source,omitempty"`
	Tables       YAML   `yaml:"tables,omitempty"`
	// More holds further keys.
	More map[string]string `yaml:",inline"`
}

// Subscriber is an entry of the config's subscribers.
type Subscriber struct {
	Name         string `yaml:"name"`
	Source       string `yaml:"source"`
	URL          string `yaml:"url"`
	PasswordFile string `yaml:"password_file,omitempty"`
	Tables       YAML   `yaml:"tables,omitempty"`
	// More holds further keys.
	More map[string]string `yaml:",inline"`
}

// YAML is a value as it is written in the file.
type YAML string

// MarshalYAML implements [yaml.Marshaler].
func (y YAML) MarshalYAML() (any, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(y), &document); err != nil {
		return nil, err
	}
	return document.Content[0], nil
}

// Pipeline is a working directory with a config of one source.
type Pipeline struct {
	Config
	Binary, Dir string
	// Env holds "NAME=value" for the processes started from now on.
	Env []string
}

// NewPipeline returns a pipeline with no subscribers yet. Capture is "log", "trigger" or "".
func NewPipeline(binary, dir, sourceURL, capture string) *Pipeline {
	return &Pipeline{Binary: binary, Dir: dir, Config: Config{
		StateDir: filepath.Join(dir, "state"),
		Sources:  []Source{{Name: "source", URL: sourceURL, Capture: capture}},
	}}
}

// Subscribe adds a target.
func (p *Pipeline) Subscribe(name, url string) {
	p.Subscribers = append(p.Subscribers, Subscriber{Name: name, Source: p.Sources[0].Name, URL: url})
}

// Start writes the config and starts the binary beside it.
func (p *Pipeline) Start(args ...string) (*Process, error) {
	text, err := yaml.Marshal(p.Config)
	if err != nil {
		return nil, err
	}
	// By rename, since a running daemon may read it again.
	path := filepath.Join(p.Dir, "tailrace.yaml")
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return nil, err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return nil, err
	}
	cmd := exec.Command(p.Binary, args...)
	cmd.Dir = p.Dir
	cmd.Env = append(cmd.Environ(), p.Env...)
	return Start(cmd)
}

// Run starts the binary and waits for it to succeed.
func (p *Pipeline) Run(args ...string) (*Process, error) {
	process, err := p.Start(args...)
	if err != nil {
		return nil, err
	}
	return process, process.Wait()
}

// Status is the part of `status --json` that tests read.
type Status struct {
	Running     bool     `json:"running"`
	Sources     []Health `json:"sources"`
	Subscribers []struct {
		Health
		Tables []TableStatus `json:"tables"`
	} `json:"subscribers"`
}

// Health is what sources and subscribers both report.
type Health struct {
	Name      string `json:"name"`
	State     string `json:"state"`
	LastError string `json:"last_error"`
}

// TableStatus is one table at one target.
type TableStatus struct {
	Name       string `json:"name"`
	State      string `json:"state"`
	Reason     string `json:"reason"`
	RowsLoaded int64  `json:"rows_loaded"`
	Rejects    int64  `json:"rejects"`
}

// Status runs `status --json`, whose exit code may reflect what it reports.
func (p *Pipeline) Status() (status Status, err error) {
	process, err := p.Run("status", "--json")
	if process == nil || process.Stdout() == "" {
		return status, fmt.Errorf("status printed nothing: %w", err)
	}
	return status, json.Unmarshal([]byte(process.Stdout()), &status)
}
