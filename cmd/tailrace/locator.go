package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/fault"
	"tailrace/internal/status"
)

const (
	localConfig  = "tailrace.yaml"
	systemConfig = "/etc/tailrace/tailrace.yaml"
)

// locator holds the flags by which a command finds its pipeline.
type locator struct {
	file      string
	pair      config.PairOptions
	variables contextFlags
	// command is the one that has the flags.
	command *cobra.Command
	// outlineWillDo, if set, reports whether the command can do without the config's secrets.
	outlineWillDo func(*config.Config) bool
}

func always(*config.Config) bool { return true }

// daemonDoesTheWork is false if the command would have to run a pipeline itself.
func daemonDoesTheWork(cfg *config.Config) bool {
	return status.IsRunning(cfg.StateDir) && !slices.ContainsFunc(cfg.Sources, func(s config.Source) bool { return s.InKafka() })
}

func (l *locator) addFileFlag(command *cobra.Command) {
	l.command = command
	l.variables.add(command)
	command.Flags().StringVarP(&l.file, "config", "c", "", "the config `FILE` (default ./"+localConfig+", then "+systemConfig+")")
}

func (l *locator) addStateFlag(command *cobra.Command) {
	command.Flags().StringVar(&l.pair.StateDir, "state-dir", "", "the `DIR` for the state of SOURCE TARGET (default under ~/.local/state/tailrace)")
}

func (l *locator) addCaptureFlag(command *cobra.Command) {
	command.Flags().StringVar(&l.pair.Capture, "capture", "", "`HOW` to capture SOURCE: log (default) or trigger")
}

func (l *locator) addTablesFlag(command *cobra.Command) {
	command.Flags().StringSliceVar(&l.pair.Tables, "tables", nil, "take only these `GLOB,...`; one that starts with ! excludes")
	command.PreRunE = func(*cobra.Command, []string) error {
		// An unset shell variable must not select everything.
		if command.Flags().Changed("tables") && len(l.pair.Tables) == 0 {
			return fault.Usage("--tables is empty: name some, or leave it out to take all")
		}
		return nil
	}
}

func (l *locator) addAdoptFlag(command *cobra.Command) {
	command.Flags().BoolVar(&l.pair.Adopt, "adopt", false, "take over target tables that already hold rows, replacing those")
}

// addFindFlags suits the commands that call find.
func (l *locator) addFindFlags(command *cobra.Command) {
	l.addFileFlag(command)
	l.addStateFlag(command)
}

// The errors about arguments never quote one, since it may hold a password.
func needsPair(_ *cobra.Command, args []string) error {
	if len(args) != 2 {
		return errors.New("give SOURCE and TARGET, as in postgres://localhost/shop duckdb:warehouse.duckdb")
	}
	return nil
}

func allowsPair(_ *cobra.Command, args []string) error {
	if len(args) != 0 && len(args) != 2 {
		return errors.New("give both SOURCE and TARGET, or neither to use the config file")
	}
	return nil
}

// find takes SOURCE TARGET, with the flags that `sync` last had, or else the config file.
func (l *locator) find(pair []string) (pipeline, error) {
	if len(pair) == 0 {
		return l.fromFile()
	}
	if len(l.variables.overrides) > 0 {
		return pipeline{}, fault.Usage("--context goes with a config file")
	}
	if l.file != "" {
		return pipeline{}, fault.Usage("give either --config or SOURCE TARGET")
	}
	found, err := l.fromPair(pair)
	if err != nil {
		return found, err
	}
	if l.pair, err = l.pair.Recall(found.StateDir); err != nil {
		return found, err
	}
	return l.fromPair(pair)
}

func (l *locator) fromPair(pair []string) (pipeline, error) {
	cfg, err := config.ForPair(pair[0], pair[1], l.pair)
	if err != nil {
		return pipeline{}, err
	}
	arguments := []string{cfg.Sources[0].String(), cfg.Subscribers[0].String()}
	if l.pair.StateDir != "" {
		arguments = append(arguments, "--state-dir", cfg.StateDir)
	}
	return pipeline{Config: cfg, arguments: arguments, attended: true}, actAsOwner(cfg.StateDir)
}

func (l *locator) fromFile() (pipeline, error) {
	if l.pair.StateDir != "" || l.pair.Capture != "" || len(l.pair.Tables) > 0 || l.pair.Adopt {
		return pipeline{}, fault.Usage("--state-dir, --capture, --tables and --adopt go with SOURCE TARGET; a config file has keys for them")
	}
	if l.file != "" {
		return l.load(l.file, "-c", l.file)
	}
	for _, path := range []string{localConfig, systemConfig} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return l.load(path)
		}
	}
	return pipeline{}, fault.Usage("there is no ./%s or %s: name the pipeline with -c FILE or as SOURCE TARGET, or write a config with `tailrace init`", localConfig, systemConfig)
}

func (l *locator) load(path string, arguments ...string) (pipeline, error) {
	read := func(ctx context.Context) (*config.Config, error) {
		return config.Load(ctx, path, l.variables.loader())
	}
	cfg, err := config.Outline(l.command.Context(), path, l.variables.loader())
	if err == nil && cfg.Incomplete != nil && (l.outlineWillDo == nil || !l.outlineWillDo(cfg)) {
		err = cfg.Incomplete
	} else if err == nil {
		err = actAsOwner(cfg.StateDir)
	}
	for _, override := range l.variables.overrides {
		// The value may be a secret.
		name, _, _ := strings.Cut(override, "=")
		arguments = append(arguments, "--context", name+"=...")
	}
	return pipeline{Config: cfg, arguments: arguments, file: path, reread: read}, err
}

// findWithTables takes an optional SOURCE TARGET, and then tables.
func (l *locator) findWithTables(args []string, scope *daemon.Scope) (pipeline, error) {
	var pair []string
	// A mistyped address must not be taken for a table, since errors quote those.
	for len(args) > 0 && strings.Contains(args[0], ":") && len(pair) < 2 {
		pair, args = append(pair, args[0]), args[1:]
	}
	if err := allowsPair(nil, pair); err != nil {
		return pipeline{}, fault.Usage("%w", err)
	}
	scope.Tables = config.Patterns(args)
	return l.find(pair)
}

func addScopeFlag(command *cobra.Command, scope *daemon.Scope) {
	command.Flags().StringVar(&scope.Subscriber, "subscriber", "", "only at the subscriber of this `NAME`")
}
