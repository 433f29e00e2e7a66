package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/engines"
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

// pipeline is a config, and the arguments that name it in a later command.
type pipeline struct {
	*config.Config
	arguments []string
	// file is the config's path, if it has one.
	file string
	// reread reads that file as it is now. It is nil if there is none.
	reread func(context.Context) (*config.Config, error)
	// attended says that the pipeline was named on the command line.
	attended bool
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

func (p pipeline) daemon() *daemon.Daemon {
	return &daemon.Daemon{Config: p.Config, Engines: engines.Daemon, Logger: slog.Default(), Board: new(status.Board), Attended: p.attended}
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// command returns a line for a shell that runs the named command on this pipeline.
func (p pipeline) command(name string, more ...string) string {
	line := "tailrace " + name
	for _, word := range slices.Concat(p.arguments, more) {
		if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line += " " + word
	}
	return line
}
