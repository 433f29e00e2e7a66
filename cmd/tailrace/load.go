package main

import "github.com/spf13/cobra"

func loadCommand(screen *console) *cobra.Command {
	var where locator
	command := &cobra.Command{
		Use:   "load [SOURCE TARGET]",
		Short: "Copy a database once, leaving nothing at the source",
		Args:  allowsPair,
		RunE: func(command *cobra.Command, args []string) error {
			found, err := where.find(args)
			if err != nil {
				return err
			}
			d := found.daemon()
			return finish(command.Context(), d, screen, d.Load)
		},
	}
	where.addFindFlags(command)
	where.addTablesFlag(command)
	where.addAdoptFlag(command)
	return command
}
