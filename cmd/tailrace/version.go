package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Say how this binary was built",
		Args:  cobra.NoArgs,
		Run:   func(command *cobra.Command, _ []string) { fmt.Fprint(command.OutOrStdout(), describeBuild()) },
	}
}

// describeBuild needs no linker flags, so that `go install` gives the same as a package.
func describeBuild() string {
	version, settings := "(devel)", map[string]string{}
	if build, known := debug.ReadBuildInfo(); known && build.Main.Version != "" {
		version = build.Main.Version
		for _, setting := range build.Settings {
			settings[setting.Key] = setting.Value
		}
	}
	text := "tailrace " + version + "\n"
	if commit := settings["vcs.revision"]; commit != "" {
		text += fmt.Sprintf("commit %s of %s\n", commit, settings["vcs.time"])
	}
	duckDB := "with DuckDB"
	if settings["CGO_ENABLED"] == "0" {
		duckDB = "without DuckDB, which needs cgo"
	}
	return text + fmt.Sprintf("built by %s for %s/%s, %s\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, duckDB)
}
