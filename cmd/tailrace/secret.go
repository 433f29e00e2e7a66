package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tailrace/config/contexts"
	"tailrace/config/secret"
	"tailrace/internal/fault"
)

func secretCommand() *cobra.Command {
	return commandGroup("secret", "Encrypt passwords for configs, jobs and contexts", &cobra.Command{
		Use:     "encrypt",
		Short:   "Turn a secret on standard input into ENC(...), with the key in TAILRACE_CONTEXT_KEY",
		Example: "  tailrace secret encrypt < password.txt",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("give the secret on standard input: other users of the machine can see arguments")
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			if contexts.Key() == "" {
				return fault.Usage("%w", secret.ErrNoKey)
			}
			plain, err := readSecret()
			if err != nil {
				return err
			} else if plain == "" {
				return fault.Usage("the secret on standard input is empty")
			}
			sealed, err := secret.Encrypt(plain, contexts.Key())
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), sealed)
			}
			return err
		},
	})
}

func readSecret() (string, error) {
	if input := int(os.Stdin.Fd()); term.IsTerminal(input) {
		fmt.Fprint(os.Stderr, "Secret: ")
		defer fmt.Fprintln(os.Stderr)
		typed, err := term.ReadPassword(input)
		return string(typed), err
	}
	content, err := io.ReadAll(os.Stdin)
	return secret.FromFile(content), err
}
