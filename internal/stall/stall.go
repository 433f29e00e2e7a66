// Package stall finds loops that hang, and tells them from those that wait for a database.
//
// Progress cannot tell the two apart, since a statement may rightly take hours. The goroutines' stacks can: they say
// how long each has been parked, and where. A watched loop has to wake now and then even if it is idle. It hangs if it has
// stood in one wait of this program's own for [Patience], and nothing that it started is at work or in a call to the outside.
package stall

import (
	"context"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Patience is far more than a watched loop may sleep.
const Patience = 3 * time.Minute

// Watch runs a loop under a name, which the goroutines that it starts inherit.
func Watch(ctx context.Context, name string, loop func(context.Context) error) (err error) {
	pprof.Do(ctx, pprof.Labels("loop", name), func(ctx context.Context) { err = loop(ctx) })
	return err
}

// Lookout finds the loops that hang. One goroutine uses it at a time.
type Lookout struct {
	found    []string
	lookedAt time.Time
}

// Hanging names them. The runtime starts to time a wait at the next collection, up to two minutes late.
func (l *Lookout) Hanging() []string { return l.look(dump) }

func (l *Lookout) look(dump func() string) []string {
	// A dump stops the world and makes garbage, so good news is kept for a while.
	before := l.found
	if len(before) == 0 && time.Since(l.lookedAt) < time.Minute {
		return nil
	}
	if l.found, l.lookedAt = hanging(dump(), Patience), time.Now(); len(l.found) > 0 {
		return l.found
	} else if len(before) > 0 {
		l.lookedAt = time.Time{} // The look may just have met a helper at some chore, so the next decides.
	}
	return before
}

var showLabels = sync.OnceFunc(func() {
	_ = os.Setenv("GODEBUG", os.Getenv("GODEBUG")+",tracebacklabels=1") // Without it, no loop is found.
})

func dump() string {
	showLabels()
	for size := 64 << 10; ; size *= 2 {
		stacks := make([]byte, size)
		if length := runtime.Stack(stacks, true); length < size {
			return string(stacks[:length])
		}
	}
}

func hanging(stacks string, patience time.Duration) (names []string) {
	var busy []string
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		switch g := parse(stack); {
		case !g.ours:
		case g.state == "syscall" && g.parked > 0:
			return nil // The disk or DuckDB is at long work, perhaps under a lock that any loop may want.
		case g.outside || g.state == "running" || g.state == "runnable":
			busy = append(busy, g.loop)
		case g.isLoop && g.loop != "" && g.parked >= patience:
			names = append(names, g.loop)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(busy, name) })
}

type goroutine struct {
	state  string
	parked time.Duration
	// loop is the name that it has or inherited, and isLoop says that it is the one that called Watch.
	loop   string
	isLoop bool
	// ours says that this program's code is on its stack, and outside that a library's or the Kafka log's is.
	ours, outside bool
}

var (
	header = regexp.MustCompile(`^goroutine \d+ \[(\w+)(?:.*?, (\d+) minutes)?(?:.*"loop": "([^"]*)")?`)
	// plumbing only passes a wait on to another goroutine.
	plumbing = regexp.MustCompile(`^(runtime|runtime/pprof|sync|internal/sync|context|io|slices|maps|golang\.org/x/sync/errgroup)\.`)
)

func parse(stack string) (g goroutine) {
	lines := strings.Split(stack, "\n")
	fields := header.FindStringSubmatch(lines[0])
	if fields == nil {
		return g
	}
	minutes, _ := strconv.Atoi(fields[2]) // A short wait has none.
	g.state, g.parked, g.loop = fields[1], time.Duration(minutes)*time.Minute, fields[3]
	for _, call := range lines[1:] {
		switch {
		case strings.HasPrefix(call, "created by "):
			return g
		case strings.HasPrefix(call, "tailrace/"):
			g.ours = true
			g.isLoop = g.isLoop || strings.HasPrefix(call, "tailrace/internal/stall.Watch(")
			g.outside = g.outside || strings.HasPrefix(call, "tailrace/publish/kafka.")
		case call != "" && call[0] != '\t' && !plumbing.MatchString(call):
			g.outside = true
		}
	}
	return g
}
