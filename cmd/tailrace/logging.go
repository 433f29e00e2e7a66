package main

import (
	"log"
	"log/slog"

	"tailrace/internal/fault"
	"tailrace/internal/systemd"
)

// The formats of the log.
const (
	textLog    = "text"
	journalLog = "journal"
	jsonLog    = "json"
)

// startLog sends the log to the screen. With no format it suits whatever standard error is.
func startLog(screen *console, format string, verbose bool) error {
	level := slog.LevelInfo
	if verbose {
		level = slog.LevelDebug
	}
	if format == "" && systemd.LogsToJournal() {
		format = journalLog
	}
	switch format {
	case "", textLog:
	case journalLog:
		log.SetFlags(0)
		log.SetOutput(systemd.Prioritized{Out: screen.file})
		screen.onlyLog = true
	case jsonLog:
		slog.SetDefault(slog.New(slog.NewJSONHandler(screen.file, &slog.HandlerOptions{Level: level})))
		screen.onlyLog = true
		return nil
	default:
		return fault.Usage("--log-format must be %s, %s or %s", textLog, journalLog, jsonLog)
	}
	slog.SetLogLoggerLevel(level)
	return nil
}
