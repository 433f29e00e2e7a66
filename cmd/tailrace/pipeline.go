package main

import (
	"context"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"tailrace/config"
	"tailrace/engines"
	"tailrace/internal/daemon"
	"tailrace/internal/fault"
	"tailrace/internal/status"
)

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

func (p pipeline) subscriber(name string) (*config.Subscriber, error) {
	if subscriber := p.Subscriber(name); subscriber != nil {
		return subscriber, nil
	}
	var names []string
	for _, subscriber := range p.Subscribers {
		names = append(names, subscriber.Name)
	}
	return nil, fault.Usage("there is no subscriber %q; this pipeline has %q", name, names)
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
