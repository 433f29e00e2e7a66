// Package silence ends connections whose other end has stopped answering.
//
// TCP keepalives miss a frozen server and a proxy that swallows bytes, and a timeout would end
// statements that rightly take hours. So when a read or write has stood still for a while, the server
// is asked on another connection whether the session is at work, and only a session that is not is given up.
package silence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"tailrace/internal/fault"
)

const (
	// lookEvery also bounds each question to the server.
	lookEvery = 10 * time.Second
	// doubts in a row end a connection. One is not enough: the answer may have been on its way.
	doubts = 3
	// writeStep is the most that is written at once, so that a slow link shows its progress.
	writeStep = 256 << 10
)

// ErrSilent is what a connection that was given up fails with.
var ErrSilent = errors.New("does not answer: check that it is running, and the network to it")

// Conn is a connection that fails within a minute of its server falling silent.
type Conn struct {
	net.Conn
	pause time.Duration
	// reads and writes count the starts and ends of calls, so they are odd during one.
	reads, writes       atomic.Uint64
	readsAhead, excused atomic.Bool
	session             atomic.Pointer[Session]
	silent              atomic.Bool
	open                context.Context
	end                 context.CancelFunc
}

// Dial opens a watched connection. Until [Conn.Identify], nothing excuses its silence.
func Dial(ctx context.Context, network, address string) (*Conn, error) {
	dialer := net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 4}}
	socket, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watch(socket, fault.Patience(lookEvery)), nil
}

// DialContext is [Dial] in the form that drivers take.
func DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func watch(socket net.Conn, pause time.Duration) *Conn {
	c := &Conn{Conn: socket, pause: pause}
	c.open, c.end = context.WithCancel(context.Background())
	go c.keepWatch()
	return c
}

func (c *Conn) keepWatch() {
	var reads, writes uint64
	for doubted, next := 0, time.After(c.pause); ; {
		select {
		case <-next:
		case <-c.open.Done():
			return
		}
		next = time.After(c.pause)
		nowReads, nowWrites := c.reads.Load(), c.writes.Load()
		// A driver may start to read an answer while it is still writing the request.
		readStands := nowReads == reads && reads%2 == 1 && !c.excused.Load() && (nowWrites == writes || c.readsAhead.Load())
		writeStands := nowWrites == writes && writes%2 == 1
		reads, writes = nowReads, nowWrites
		switch {
		case !readStands && !writeStands:
			doubted = 0
		case doubted == doubts:
			c.silent.Store(true)
			c.noteLoss()
			_ = c.Close() // The call that stands still reports it.
		case c.atWork():
			doubted = 0
		default:
			doubted++
		}
	}
}

func (c *Conn) atWork() bool {
	ctx, cancel := context.WithTimeout(c.open, c.pause)
	defer cancel()
	session := c.session.Load()
	return session != nil && session.AtWork(ctx)
}

func (c *Conn) Read(buffer []byte) (int, error) {
	if !c.readsAhead.Load() {
		c.reads.Add(1)
		defer c.reads.Add(1)
	}
	n, err := c.Conn.Read(buffer)
	return n, c.failure(err)
}

func (c *Conn) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		c.writes.Add(1)
		n, err = c.Conn.Write(data[written:min(written+writeStep, len(data))])
		c.writes.Add(1)
		written += n
	}
	return written, c.failure(err)
}

func (c *Conn) failure(err error) error {
	if err != nil && c.open.Err() == nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.noteLoss()
	}
	return c.Explain(err)
}

// Explain replaces the error of a connection that was given up, for drivers that hide the cause.
func (c *Conn) Explain(err error) error {
	if err != nil && c.silent.Load() {
		return fmt.Errorf("the server at %s %w", c.RemoteAddr(), ErrSilent)
	}
	return err
}

// Close ends the connection and its watch.
func (c *Conn) Close() error {
	c.end()
	if session := c.session.Swap(nil); session != nil {
		session.noteEnd()
	}
	return c.Conn.Close()
}

// SyscallConn lets a driver see whether an idle connection has been closed.
func (c *Conn) SyscallConn() (syscall.RawConn, error) { return c.Conn.(syscall.Conn).SyscallConn() }

// Awaited is for a driver that also reads when it expects nothing. From now on, only
// reads through the result count as waiting for the server. The connection lies beneath through.
func (c *Conn) Awaited(through io.Reader) io.Reader {
	c.readsAhead.Store(true)
	return awaited{c, through}
}

type awaited struct {
	conn    *Conn
	through io.Reader
}

func (a awaited) Read(buffer []byte) (int, error) {
	a.conn.reads.Add(1)
	defer a.conn.reads.Add(1)
	return a.through.Read(buffer)
}

// Excuse says whether the server is rightly silent, because the request is not complete yet.
func (c *Conn) Excuse(excused bool) { c.excused.Store(excused) }
