// Command tailrace keeps warehouses equal to operational databases.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"

	"tailrace/internal/fault"
	"tailrace/jobs"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

var errInterrupted = errors.New("interrupted before the end: run the same command again")

func main() {
	paceCollector()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once, which is as safe as any crash.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx))
}

func execute(ctx context.Context) int {
	screen := newConsole(os.Stderr)
	log.SetOutput(screen)
	root := rootCommand(screen)
	// Every error before a command starts is cobra's, about the command line.
	started := false
	verbose := root.PersistentFlags().BoolP("verbose", "v", false, "log each step")
	format := root.PersistentFlags().String("log-format", "", "the `FORMAT` of the log: text, json or journal (default text, or journal under systemd)")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		started = true
		return startLog(screen, *format, *verbose)
	}
	startedAs := os.Geteuid()
	command, err := root.ExecuteContextC(ctx)
	screen.show("")
	if err == nil {
		return 0
	}
	if !started {
		// Cobra quotes what it did not expect, which may be a URL.
		message := regexp.MustCompile(`://.*@`).ReplaceAllString(err.Error(), "://...@")
		fmt.Fprintf(screen, "tailrace: %s\nSee `%s --help`.\n", message, command.CommandPath())
		return exitUsage
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	if err := withIdentity(err, startedAs); screen.onlyLog {
		slog.Error(err.Error())
	} else {
		fmt.Fprintln(screen, "tailrace:", err)
	}
	if fault.IsUsage(err) {
		return exitUsage
	}
	return max(jobs.Code(err), exitFailure)
}

func rootCommand(screen *console) *cobra.Command {
	root := &cobra.Command{
		Use:   "tailrace",
		Short: "Tailrace keeps warehouses equal to operational databases",
		Long: `Tailrace loads a database into another and then streams its changes.

Sources:  postgres://USER@HOST/DB   mysql://USER@HOST/DB   sqlite:PATH
          sqlserver://USER@HOST/DB
Targets:  the same, and duckdb:PATH   clickhouse://USER@HOST/DB
          kafka://BROKER/PREFIX   parquet:DIR   s3://BUCKET/PREFIX`,
		Example: `  tailrace demo
  tailrace sync postgres://me@localhost/shop duckdb:warehouse.duckdb`,
		Version:       describeBuild(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}")
	cobra.EnableCommandSorting = false
	root.AddCommand(
		demoCommand(screen), syncCommand(screen), loadCommand(screen), initCommand(), runCommand(screen),
		checkCommand(), statusCommand(), tailCommand(), verifyCommand(), reloadCommand(screen),
		pauseCommand(screen), resumeCommand(screen), teardownCommand(),
		jobCommand(), contextCommand(), secretCommand(), versionCommand(), manualCommand(),
	)
	return root
}
