package postgres

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
)

const (
	frameLengthSize = 4
	batchSize       = 256 << 10
	// gatherPause lets messages pile up, so that the server need not wake the reader for each.
	gatherPause = time.Millisecond
	// pausePerMessage is a small part of what it takes to send one.
	pausePerMessage = 300 * time.Nanosecond
	longestPause    = 32 * time.Millisecond
	reportPause     = 500 * time.Millisecond
	// pingPause is how often the server is asked for a sign of life, which an idle stream would not give.
	pingPause = 5 * time.Second
	// closePause is how long the server gets to take the last report and free the slot.
	closePause = 200 * time.Millisecond
)

var replicationSettings = map[string]string{"replication": "database", "wal_sender_timeout": "60s"}

// link is a connection to a WAL sender. It reads and reports by itself, so that
// the server hears from it even while the log takes nothing.
type link struct {
	socket net.Conn
	// batches delivers whole frames. It is closed after failure is set.
	batches chan []byte
	failure error
	free    chan []byte
	// uncommitted is how many messages of the open transaction have been handled.
	uncommitted atomic.Int64

	report            chan struct{}
	closing, reported chan struct{}
}

func openLink(ctx context.Context, url func() (string, error), command string, synced func() LSN) (*link, error) {
	conn, err := pg.Connect(ctx, url, replicationSettings)
	if err != nil {
		return nil, fmt.Errorf("open a replication connection: %w", err)
	}
	defer pg.Close(conn)
	if err := conn.PgConn().SyncConn(ctx); err != nil {
		return nil, fmt.Errorf("open a replication connection: %w", err)
	}
	hijacked, err := conn.PgConn().Hijack()
	if err != nil {
		return nil, err
	}
	const buffers = 3
	l := &link{
		socket: hijacked.Conn, batches: make(chan []byte, buffers), free: make(chan []byte, buffers),
		report: make(chan struct{}, 1), closing: make(chan struct{}), reported: make(chan struct{}),
	}
	for range buffers {
		l.free <- nil
	}
	l.send(&pgproto3.Query{String: command})
	go l.read()
	go l.keepReporting(synced)
	return l, nil
}

// send leaves a failure for the reader to meet.
func (l *link) send(message pgproto3.FrontendMessage) {
	if encoded, err := message.Encode(nil); err == nil {
		_, _ = l.socket.Write(encoded)
	}
}

func (l *link) read() {
	defer close(l.batches)
	in := bufio.NewReaderSize(pg.Watched(l.socket).Awaited(l.socket), batchSize)
	for l.failure == nil {
		var batch []byte
		select {
		case batch = <-l.free:
		case <-l.closing:
			_, l.failure = io.Copy(io.Discard, in)
			return
		}
		for more := true; more; more = l.failure == nil && in.Buffered() > 0 && len(batch) < batchSize {
			batch, l.failure = appendFrame(batch, in)
		}
		l.batches <- batch
		if len(batch) < batchSize/2 {
			time.Sleep(l.pause())
		}
	}
}

// pause grows within a large transaction, of which nothing shows before its end. Once TCP's window
// has closed, the server's kernel packs many messages into each packet.
func (l *link) pause() time.Duration {
	return min(gatherPause+time.Duration(l.uncommitted.Load())*pausePerMessage, longestPause)
}

func appendFrame(batch []byte, in *bufio.Reader) ([]byte, error) {
	header, err := in.Peek(1 + frameLengthSize)
	if err != nil {
		return batch, err
	}
	size := 1 + int(int32(binary.BigEndian.Uint32(header[1:])))
	if size < len(header) {
		return batch, errMalformed
	}
	extended := slices.Grow(batch, size)[:len(batch)+size]
	if _, err := io.ReadFull(in, extended[len(batch):]); err != nil {
		return batch, err
	}
	return extended, nil
}

func (l *link) recycle(batch []byte) {
	if cap(batch) > 4*batchSize {
		batch = nil
	}
	l.free <- batch[:0]
}

func (l *link) reportSoon() {
	select {
	case l.report <- struct{}{}:
	default:
	}
}

func (l *link) keepReporting(synced func() LSN) {
	defer close(l.reported)
	ticker := time.NewTicker(reportPause)
	defer ticker.Stop()
	for last, asked := false, time.Now(); !last; {
		select {
		case <-ticker.C:
		case <-l.report:
		case <-l.closing:
			last = true
		}
		// The positions written, flushed and applied, the time, and whether a reply is wanted.
		lsn, status := uint64(synced()), []byte{'r'}
		for _, word := range [...]uint64{lsn, lsn, lsn, uint64(time.Now().UnixMicro() - change.EpochMicros)} {
			status = binary.BigEndian.AppendUint64(status, word)
		}
		if status = append(status, 0); time.Since(asked) >= fault.Patience(pingPause) {
			status[len(status)-1], asked = 1, time.Now()
		}
		l.send(&pgproto3.CopyData{Data: status})
		fault.Reach(fault.SourceToldOfLog)
	}
	l.send(&pgproto3.Terminate{})
}

func (l *link) close() {
	_ = l.socket.SetDeadline(time.Now().Add(closePause)) // It fails only on a socket that is closed.
	close(l.closing)
	<-l.reported
	for range l.batches {
	}
	_ = l.socket.Close()
}
