package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	pg "tailrace/internal/dialect/postgres"
)

const (
	tickPause = 250 * time.Millisecond
	// busyMessages in one tick suggest that the WAL sender is what holds the stream back.
	busyMessages = 10_000
)

// readStream follows the slot through a WAL sender. It always returns an error.
func (s *session) readStream(ctx context.Context) error {
	var options []string
	for _, option := range s.beginReading() {
		options = append(options, option[0]+" "+pg.Literal(option[1]))
	}
	// From 0/0 the slot replays what it has not been told of.
	start := s.reached
	command := fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (%s)", pg.Quote(s.name), start, strings.Join(options, ", "))
	link, err := openLink(ctx, s.options.URL, command, s.syncedLSN)
	if err != nil {
		return err
	}
	defer func() {
		if s.feed.Sync() == nil { // The caller's own Sync reports a failure.
			s.acknowledged = max(s.acknowledged, s.syncedLSN())
		}
		link.close()
	}()
	ticker := time.NewTicker(tickPause)
	defer ticker.Stop()
	messages, size, uncommitted, busy := 0, 0, int64(0), false
	for {
		select {
		case batch, open := <-link.batches:
			if !open {
				return fmt.Errorf("read the replication stream: %w", link.failure)
			}
			for in := (cursor{rest: batch}); len(in.rest) > 0; messages++ {
				if err := s.receiveFrame(ctx, link, in.byte(), in.take(int(in.uint32())-frameLengthSize)); err != nil {
					return err
				}
				if uncommitted++; s.txn.open {
					continue
				} else if busy {
					if err := s.requireNearHead(ctx); err != nil {
						return err
					}
				}
				uncommitted, busy = 0, false
			}
			size += len(batch)
			link.uncommitted.Store(uncommitted)
			link.recycle(batch)
		case request := <-s.feed.CatchUps():
			s.catchUps.waiting, s.due = append(s.catchUps.waiting, request), true
		case s.catchUps.marked = <-s.catchUps.scanned:
			s.due = true
		case <-ticker.C:
			busy = messages >= busyMessages && size < largeMessage*messages && !s.windowsFail && s.reached != 0
			messages, size, s.due = 0, 0, true
		case <-ctx.Done():
			return ctx.Err()
		}
		if s.due && !s.txn.open {
			if err := s.betweenTransactions(ctx); err != nil {
				return err
			}
		}
		if err := s.out.flush(ctx); err != nil {
			return err
		}
	}
}

// requireNearHead returns [errBehind] if windows would be faster. It comes between transactions, since
// within a large one the stream only seems behind, and whatever took over would decode that again.
func (s *session) requireNearHead(ctx context.Context) error {
	slot, err := s.readSlot(ctx, s.control)
	if err == nil && slot.head > s.reached+smallWindow && windowEnd(slot, s.reached) != 0 {
		return errBehind
	}
	return err
}

// receiveFrame handles one message of the frontend/backend protocol.
func (s *session) receiveFrame(ctx context.Context, link *link, kind byte, body []byte) error {
	const copyData, errorResponse, notice, copyBoth, parameterStatus = 'd', 'E', 'N', 'W', 'S'
	switch kind {
	case copyData:
		return s.receiveCopyData(ctx, link, body)
	case errorResponse, notice:
		var response pgproto3.ErrorResponse
		switch err := response.Decode(body); {
		case err != nil:
			return errMalformed
		case kind == errorResponse:
			return decodingError(pgconn.ErrorResponseToPgError(&response))
		case response.Code == missingPublication:
			return errSkipped
		}
		return nil
	case copyBoth, parameterStatus:
		return nil
	default:
		return errors.New("the source ended the replication stream")
	}
}

func (s *session) receiveCopyData(ctx context.Context, link *link, body []byte) error {
	const walData, walDataHeader, keepalive = 'w', 24, 'k'
	switch in := (cursor{rest: body}); in.byte() {
	case walData:
		lsn := in.lsn()
		in.take(walDataHeader - 8)
		return s.receive(ctx, in.rest, lsn)
	case keepalive:
		sent, _, wantsReply := in.lsn(), in.uint64(), in.byte() != 0
		if s.txn.open {
			return nil
		}
		if err := s.reach(sent); err != nil || !wantsReply {
			return err
		}
		// A server that shuts down waits until all it has sent is acknowledged.
		if err := errors.Join(s.commitProgress(ctx), s.out.drain(ctx), s.feed.Sync()); err != nil {
			return err
		}
		link.reportSoon()
		return nil
	default:
		return errMalformed
	}
}
