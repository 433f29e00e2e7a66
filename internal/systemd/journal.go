package systemd

import (
	"bytes"
	"fmt"
	"io"

	"github.com/coreos/go-systemd/v22/journal"
)

// LogsToJournal reports whether standard error leads to the journal.
func LogsToJournal() bool {
	leads, _ := journal.StderrIsJournalStream() // A malformed variable counts as no.
	return leads
}

var priorities = map[string]journal.Priority{"DEBUG": journal.PriDebug, "INFO": journal.PriInfo, "WARN": journal.PriWarning, "ERROR": journal.PriErr}

// Prioritized takes whole records that start with a level of log/slog, and starts each line with the journal's priority instead.
type Prioritized struct{ Out io.Writer }

func (p Prioritized) Write(record []byte) (int, error) {
	level, text, _ := bytes.Cut(record, []byte(" "))
	priority, known := priorities[string(level)]
	if !known {
		priority, text = journal.PriInfo, record
	}
	var marked []byte
	for line := range bytes.Lines(text) {
		marked = fmt.Appendf(marked, "<%d>%s", priority, line)
	}
	_, err := p.Out.Write(marked)
	return len(record), err
}
