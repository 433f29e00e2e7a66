package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual DIR",
		Short:  "Write a man page for each command",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			root := command.Root()
			root.DisableAutoGenTag = true
			keepLayout(root)
			return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Tailrace", Manual: "Tailrace Manual"}, args[0])
		},
	}
}

// keepLayout makes a block of the aligned lines in help texts, since the pages are rendered from Markdown.
func keepLayout(command *cobra.Command) {
	paragraphs := strings.Split(command.Long, "\n\n")
	for i, paragraph := range paragraphs {
		if strings.Contains(paragraph, "  ") {
			paragraphs[i] = "```\n" + paragraph + "\n```"
		}
	}
	command.Long = strings.Join(paragraphs, "\n\n")
	for _, child := range command.Commands() {
		keepLayout(child)
	}
}
