package config

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"tailrace/internal/fault"
)

// PairOptions are the flags of `tailrace sync`. Each may be left out.
type PairOptions struct {
	Capture     string
	Tables      []string
	Mode        string
	Adopt       bool
	StateDir    string
	Listen      string
	ListenToken string
}

// ForPair returns the config of a source named "source" and a subscriber named "target".
func ForPair(source, target string, options PairOptions) (*Config, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	var tables []sourceTableEntry
	for _, pattern := range options.Tables {
		tables = append(tables, sourceTableEntry{Name: strings.TrimSpace(pattern)})
	}
	b := builder{dir: dir}
	config := b.config(document{
		StateDir: options.StateDir, Listen: options.Listen, ListenToken: options.ListenToken,
		Sources:     []sourceEntry{{Name: "source", Endpoint: endpointEntry{URL: source}, Capture: options.Capture, Tables: tables}},
		Subscribers: []subscriberEntry{{Name: "target", Endpoint: endpointEntry{URL: target}, Mode: options.Mode, Adopt: strconv.FormatBool(options.Adopt)}},
	})
	if len(b.problems) > 0 {
		for i, p := range b.problems {
			b.problems[i].key = argumentOf(p.key)
		}
		return nil, fault.Usage("%s", strings.Join(b.lines(), "\n"))
	}
	if config.StateDir == "" {
		if config.StateDir, err = pairStateDir(config.Sources[0].Endpoint, config.Subscribers[0].Endpoint); err != nil {
			return nil, err
		}
	}
	return config, nil
}

// argumentOf names the part of the command line that a key came from.
func argumentOf(key string) string {
	switch {
	case strings.Contains(key, ".tables"):
		return "--tables"
	case strings.HasSuffix(key, ".capture"):
		return "--capture"
	case strings.HasSuffix(key, ".mode"):
		return "--mode"
	case strings.HasPrefix(key, "listen"):
		return "--listen"
	case strings.HasPrefix(key, "sources"):
		return "SOURCE"
	default:
		return "TARGET"
	}
}

func pairStateDir(source, target Endpoint) (string, error) {
	root := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(root) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fault.Usage("there is no home directory to keep state in: give --state-dir")
		}
		root = filepath.Join(home, ".local", "state")
	}
	sum := sha256.Sum256([]byte(source.Identity() + "\x00" + target.Identity()))
	return filepath.Join(root, "tailrace", source.Engine()+"-"+target.Engine()+"-"+hex.EncodeToString(sum[:6])), nil
}
