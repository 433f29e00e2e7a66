package main

import (
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/term"
)

const eraseLine = "\r\x1b[K"

// console is standard error. On a terminal it keeps one changing line below the log.
type console struct {
	file       *os.File
	isTerminal bool
	// onlyLog says that a program reads it, so that messages become records of the log.
	onlyLog bool

	mu   sync.Mutex
	line string
}

func newConsole(file *os.File) *console {
	return &console{file: file, isTerminal: term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"}
}

// Write takes whole lines.
func (c *console) Write(lines []byte) (int, error) {
	if c.onlyLog {
		slog.Info(strings.TrimSpace(string(lines)))
		return len(lines), nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.line == "" {
		return c.file.Write(lines)
	}
	_, err := c.file.WriteString(eraseLine + string(lines) + c.line)
	return len(lines), err
}

// show replaces the changing line, or removes it if line is empty.
func (c *console) show(line string) {
	if !c.isTerminal || c.onlyLog {
		return
	}
	// A line that wraps could not be erased.
	if width, _, err := term.GetSize(int(c.file.Fd())); err == nil && width > 0 {
		characters := []rune(line)
		line = string(characters[:min(len(characters), width-1)])
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if line != c.line {
		c.line = line
		_, _ = c.file.WriteString(eraseLine + line) // There is nowhere else to report that.
	}
}

// printable keeps users' text from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
