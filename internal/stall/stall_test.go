package stall

import (
	"context"
	"io"
	"net"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

func TestOnlyLoopsThatWaitForNothingOutsideHang(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	askSilentServer := func() error {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err == nil {
			defer conn.Close()
			_, err = conn.Read(make([]byte, 1))
		}
		return err
	}
	ctx := t.Context()
	block := func() error { <-ctx.Done(); return nil }
	delegate := func(work func() error) func() error {
		return func() error {
			var group errgroup.Group
			group.Go(work)
			return group.Wait()
		}
	}
	var lock sync.Mutex
	lock.Lock()
	defer lock.Unlock()
	reader, writer := io.Pipe()
	defer writer.Close()
	for name, loop := range map[string]func() error{
		"channel":          block,
		"helper":           delegate(block),
		"lock":             func() error { lock.Lock(); defer lock.Unlock(); return nil },
		"pipe":             func() error { _, err := io.ReadAll(reader); return err },
		"server":           askSilentServer,
		"server by helper": delegate(delegate(askSilentServer)),
	} {
		go Watch(ctx, name, func(context.Context) error { return loop() }) //nolint:errcheck // Only its stack matters.
	}

	want := []string{"channel", "helper", "lock", "pipe"}
	var stacks string
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		stacks = dump()
		asking := len(regexp.MustCompile(`\[IO wait.*"server`).FindAllString(stacks, -1))
		if got := slices.Sorted(slices.Values(hanging(stacks, 0))); asking == 2 && slices.Equal(got, want) {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("%q hang, want %q\n%s", got, want, stacks)
		}
	}

	aged := func(by string) string { return regexp.MustCompile(` labels:`).ReplaceAllString(stacks, by+"$0") }
	const inDuckDB = "\ngoroutine 9 [syscall, 7 minutes, locked to thread]:\ntailrace/internal/dialect/duckdb.(*hold).letGo(0x1)\n"
	for name, c := range map[string]struct {
		stacks string
		hang   int
	}{
		"just parked":         {stacks, 0},
		"parked for a while":  {aged(", 2 minutes"), 0},
		"parked for too long": {aged(", 3 minutes"), len(want)},
		"behind DuckDB":       {aged(", 7 minutes") + inDuckDB, 0},
	} {
		if got := hanging(c.stacks, Patience); len(got) != c.hang {
			t.Errorf("%s: %q hang, want %d", name, got, c.hang)
		}
	}
}

func TestItTakesTwoLooksInARowToClearALoop(t *testing.T) {
	const hung = `goroutine 7 [chan receive, 4 minutes labels:{"loop": "source shop"}]:` + "\ntailrace/internal/stall.Watch(0x1)"
	const chore = "\n\n" + `goroutine 8 [runnable labels:{"loop": "source shop"}]:` + "\ntailrace/capture.report()"
	var lookout Lookout
	for i, look := range []struct {
		stacks string
		hang   int
	}{{hung, 1}, {hung + chore, 1}, {hung, 1}, {hung + chore, 1}, {hung + chore, 0}} {
		if got := lookout.look(func() string { return look.stacks }); len(got) != look.hang {
			t.Errorf("look %d: %q hang, want %d", i, got, look.hang)
		}
	}
}
