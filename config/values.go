package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"tailrace/config/contexts"
)

// builder turns what was written into a [Config], and collects the problems on the way.
type builder struct {
	// dir is what paths are relative to.
	dir string
	// variables is nil for a command line, which the shell has expanded.
	variables *contexts.Context
	// lacksValues says that a variable or a key to decrypt with is not to be had.
	lacksValues bool
	problems    []problem
}

type problem struct{ key, text string }

// report keeps only the first problem of a key, since later ones follow from it.
func (b *builder) report(key, format string, args ...any) {
	follows := func(p problem) bool { return p.key == key || strings.HasPrefix(key, p.key+".") }
	if !slices.ContainsFunc(b.problems, follows) {
		b.problems = append(b.problems, problem{key, fmt.Sprintf(format, args...)})
	}
}

func (b *builder) check(key string, err error) {
	if err != nil {
		b.report(key, "%v", err)
	}
}

func (b *builder) lines() []string {
	var lines []string
	for _, p := range b.problems {
		lines = append(lines, p.key+": "+p.text)
	}
	return lines
}

var safeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

// text expands variables, or decrypts.
func (b *builder) text(key, written string) string {
	if b.variables == nil {
		return written
	}
	text, err := b.variables.Expand(written)
	b.lacksValues = b.lacksValues || err != nil
	b.check(key, err)
	return text
}

func (b *builder) path(key, written string) string {
	if written == "" {
		return ""
	}
	path := b.text(key, written)
	if path == "" {
		b.report(key, "is empty")
	}
	return absolute(path, b.dir)
}

// name checks a name against those taken, ignoring case as some file systems do.
func (b *builder) name(key, written string, taken map[string]bool) string {
	name := b.text(key, written)
	switch {
	case name == "":
		b.report(key, "is missing")
	case !safeName.MatchString(name):
		b.report(key, "%q must be up to 63 ASCII letters, digits, _ and -, and start with a letter or digit", name)
	case taken[strings.ToLower(name)]:
		b.report(key, "%q is used twice", name)
	}
	taken[strings.ToLower(name)] = true
	return name
}

// choice returns one of the choices, by default the first.
func (b *builder) choice(key, written string, choices ...string) string {
	text := b.text(key, written)
	at := slices.Index(choices, strings.ToLower(text))
	if at < 0 && text != "" {
		b.report(key, "is %q, but must be %s", text, strings.Join(choices, " or "))
	}
	return choices[max(at, 0)]
}

func (b *builder) truth(key, written string, byDefault bool) bool {
	switch text := b.text(key, written); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	case "":
	default:
		b.report(key, "is %q, but must be true or false", text)
	}
	return byDefault
}

func (b *builder) count(key, written string, least, byDefault int) int {
	text := b.text(key, written)
	if text == "" {
		return byDefault
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < least {
		b.report(key, "is %q, but must be a whole number of at least %d", text, least)
	}
	return count
}

func (b *builder) size(key, written string, byDefault int64) int64 {
	text := b.text(key, written)
	if text == "" {
		return byDefault
	}
	size, err := humanize.ParseBytes(text)
	// ParseBytes drops commas, and would read 1,5GB as 15GB.
	if err != nil || size < humanize.MByte || size > math.MaxInt64 || strings.Contains(text, ",") {
		b.report(key, "is %q, but must be a size of at least 1MB, such as 500MB or 1.5GB", text)
	}
	return int64(size)
}

func (b *builder) duration(key, written string) time.Duration {
	text := b.text(key, written)
	if text == "" {
		return 0
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		b.report(key, "is %q, but must be a duration in h, m or s, such as 24h or 90m", text)
	}
	return duration
}
