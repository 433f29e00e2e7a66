package silence

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

// unanswered returns a connection whose other end neither reads nor writes, unless the test does.
func unanswered(t *testing.T) (conn *Conn, server net.Conn) {
	client, server := net.Pipe()
	conn = watch(client, time.Millisecond)
	t.Cleanup(func() { _, _ = conn.Close(), server.Close() })
	return conn, server
}

func TestCallsThatStandStillFail(t *testing.T) {
	calls := map[string]func(*Conn) (int, error){
		"read":    func(c *Conn) (int, error) { return c.Read(make([]byte, 1)) },
		"write":   func(c *Conn) (int, error) { return c.Write(make([]byte, 1)) },
		"awaited": func(c *Conn) (int, error) { return c.Awaited(c).Read(make([]byte, 1)) },
	}
	for name, call := range calls {
		conn, _ := unanswered(t)
		if _, err := call(conn); !errors.Is(err, ErrSilent) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestSessionAtWorkIsWaitedFor(t *testing.T) {
	conn, _ := unanswered(t)
	var asked atomic.Int64
	const vouched = 20
	conn.Identify(Session{AtWork: func(context.Context) bool { return asked.Add(1) <= vouched }})
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, ErrSilent) || asked.Load() != vouched+doubts {
		t.Fatalf("got %v after %d questions", err, asked.Load())
	}
}

func TestReadsThatExpectNothingAreLeftAlone(t *testing.T) {
	for name, prepare := range map[string]func(*Conn) io.Reader{
		"ahead":   func(c *Conn) io.Reader { c.Awaited(c); return c },
		"excused": func(c *Conn) io.Reader { c.Excuse(true); return c },
	} {
		conn, server := unanswered(t)
		time.AfterFunc(50*time.Millisecond, func() { _, _ = server.Write([]byte{1}) })
		if _, err := prepare(conn).Read(make([]byte, 1)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOrphansAreEndedOnceAndOnlyAfterALoss(t *testing.T) {
	server := t.TempDir()
	open := func(id string) *Conn {
		conn, _ := unanswered(t)
		conn.Identify(Session{Server: server, ID: id, AtWork: func(context.Context) bool { return false }})
		return conn
	}
	expect := func(outcome error, want ...string) {
		t.Helper()
		var got []string
		EndOrphans(server, func(ids []string) error { got = ids; return outcome })
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	open("in use")
	_ = open("closed").Close()
	expect(nil)
	_, _ = open("silent").Read(make([]byte, 1))
	expect(io.EOF, "closed", "silent")
	expect(nil, "closed", "silent")
	expect(nil)
}
