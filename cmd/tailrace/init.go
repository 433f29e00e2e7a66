package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"tailrace/internal/fault"
)

func initCommand() *cobra.Command {
	var where locator
	var file string
	command := &cobra.Command{
		Use:   "init SOURCE TARGET",
		Short: "Write a commented tailrace.yaml",
		Long:  "Write a commented config. `tailrace run` then goes on where `tailrace sync SOURCE TARGET` stopped.",
		Args:  needsPair,
		RunE: func(command *cobra.Command, args []string) error {
			found, err := where.find(args)
			if err != nil {
				return err
			}
			text, variables, err := found.Starter()
			if err != nil {
				return err
			}
			if err := createFile(cmp.Or(file, localConfig), text); err != nil {
				return err
			}
			written := pipeline{}
			if file != "" {
				written.arguments = []string{"-c", file}
			}
			var steps []string
			for _, variable := range variables {
				steps = append(steps, "export "+variable+"=...  # the file holds no password")
			}
			steps = append(steps, written.command("check"), written.command("run"))
			fmt.Fprintf(command.ErrOrStderr(), "Wrote %s. Next:\n%s", cmp.Or(file, localConfig), indented(steps))
			return nil
		},
	}
	command.Flags().StringVarP(&file, "config", "c", "", "the `FILE` to write (default ./"+localConfig+")")
	where.addCaptureFlag(command)
	where.addTablesFlag(command)
	where.addAdoptFlag(command)
	where.addStateFlag(command)
	return command
}

func createFile(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fault.Usage("%s exists already: remove it, or name another file with -c", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
