package main

import (
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"tailrace/config"
	"tailrace/config/contexts"
	"tailrace/engines"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// contextFlags holds --context.
type contextFlags struct{ overrides []string }

func (f *contextFlags) add(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.overrides, "context", nil, "give a context variable its value, as `KEY=VALUE`; can be repeated")
}

func (f *contextFlags) loader() contexts.Loader {
	return contexts.Loader{Open: openContextDatabase, Overrides: f.overrides}
}

func openContextDatabase(address contexts.Address) (dialect.Database, error) {
	endpoint, err := config.EndpointOf(address)
	if err != nil {
		return nil, err
	}
	if path := endpoint.Path(); path != "" && !address.Create {
		if _, err := os.Stat(path); err != nil {
			return nil, fault.Usage("%w", err)
		}
	}
	return engines.Daemon.Target(&config.Subscriber{Endpoint: endpoint}, slog.Default())
}

func contextCommand() *cobra.Command {
	var (
		variables    contextFlags
		file, output string
		loads        []string
		to           contexts.Source
	)
	dump := &cobra.Command{
		Use:   "dump",
		Short: "Print the context's variables, with secrets masked",
		Example: `  tailrace context dump -c nightly.yaml --context env=prod
  tailrace context dump --load prod.properties --to sqlite:contexts.db --env prod`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if to.URL == "" && to.Table+to.Env != "" || to.URL != "" && output != "" {
				return fault.Usage("give either --output, or --to with --table and --env")
			}
			spec, dir, err := contextSpec(file, loads)
			if err != nil {
				return err
			}
			loaded, err := variables.loader().Load(command.Context(), spec, dir)
			switch {
			case err != nil:
				return err
			case to.URL == "" && output == "":
				return loaded.Dump(command.OutOrStdout())
			case output != "":
				err = loaded.DumpFile(output)
			default:
				if dir, err = os.Getwd(); err == nil {
					err = loaded.DumpTable(command.Context(), to, dir)
				}
			}
			if withheld := loaded.Withheld(); err == nil && len(withheld) > 0 {
				slog.Warn("secrets are written only as ENC(...): make these so with `tailrace secret encrypt`", "withheld", withheld)
			}
			return err
		},
	}
	variables.add(dump)
	flags := dump.Flags()
	flags.StringVarP(&file, "config", "c", "", "the config or job `FILE` (default ./"+localConfig+", if there is one)")
	flags.StringArrayVar(&loads, "load", nil, "also load this `FILE` of values; can be repeated")
	flags.StringVarP(&output, "output", "o", "", "write to this `FILE`: .csv, .tsv or else properties")
	flags.StringVar(&to.URL, "to", "", "write to a table in the database at this `URL`")
	flags.StringVar(&to.Table, "table", "", "the `NAME` of that table (default context_variables)")
	flags.StringVar(&to.Env, "env", "", "the environment `NAME` of the rows to write")
	return commandGroup("context", "Show the variables of a config or job", dump)
}

// contextSpec returns a file's context with further files to load, and the directory that its paths start from.
func contextSpec(file string, loads []string) (spec contexts.Spec, dir string, err error) {
	if _, err := os.Stat(localConfig); file == "" && err == nil {
		file = localConfig
	}
	if file != "" {
		if spec, err = contexts.ReadSpec(file); err != nil {
			return spec, "", err
		}
	}
	for _, path := range loads {
		if path, err = filepath.Abs(path); err != nil {
			return spec, "", err
		}
		spec.Load = append(spec.Load, contexts.Source{File: path})
	}
	dir, err = filepath.Abs(filepath.Dir(file))
	return spec, dir, err
}

// commandGroup can run, since cobra otherwise answers an unknown subcommand with help and success.
func commandGroup(name, short string, members ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	group.AddCommand(members...)
	return group
}
