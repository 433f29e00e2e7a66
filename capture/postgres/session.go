package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// progressPause is the least time between commits that only record progress.
const progressPause = 10 * time.Second

var (
	// errStartAgain drops the open transaction and reads on from the last commit.
	errStartAgain = errors.New("start again from the last commit")
	// errBehind leaves the stream for windows.
	errBehind = errors.New("the stream has fallen behind")
)

// lostHistory says why the slot cannot continue the log. A new slot and a gap follow.
type lostHistory string

func (reason lostHistory) Error() string { return string(reason) }

// session is one call of Stream.
type session struct {
	*Source
	feed    *capture.Feed
	control *pgx.Conn
	out     writer
	// background holds the watcher and a scan.
	background sync.WaitGroup

	// The catalog: tables and leaves by OID, as the log has them and the survey shows them.
	survey     *survey
	tables     map[uint32]*captured
	leaves     map[uint32]carried
	binary     bool
	setbacks   map[uint32]setback
	admissions map[uint32]admission
	backfills  map[uint32]*pg.Snapshot
	// defined is survey for the watcher, which sets outdated when the catalog differs from it.
	defined  atomic.Pointer[survey]
	outdated atomic.Bool

	// at is the position of the last commit. reached is not below it, or is 0 while
	// the slot replays what the log has.
	at      position
	reached LSN
	// witnessed says that the replay has shown at.witness or need not. proven says
	// that the replay is over, so that the slot may move.
	witnessed bool
	proven    atomic.Bool
	// acknowledged is the last position that the slot was given.
	acknowledged LSN
	// restartPoint is what markRestartPoint returned for the last window.
	restartPoint LSN

	// reading says that pgoutput is running with its options fixed.
	reading      bool
	windowsFail  bool
	described    map[uint32]*described
	txn          transaction
	transactions int
	message      message
	record       change.Record
	encoded      []byte
	timeCell     [8]byte

	// due has the next commit followed by betweenTransactions.
	due                  bool
	progressDue, scanDue time.Time
	// retryDue is when a setback may be tried again, or zero.
	retryDue time.Time
	catchUps catchUps
}

// Stream catches up in windows, and streams once it is near the head.
func (src *Source) Stream(ctx context.Context, feed *capture.Feed) error {
	control, err := src.connect(ctx)
	if err != nil {
		return err
	}
	defer pg.Close(control)
	problems, err := src.serverProblems(ctx, control)
	if err != nil || len(problems) > 0 {
		return errors.Join(append(problems, err)...)
	}
	identity, err := pg.DatabaseIdentity(ctx, control)
	if err != nil {
		return err
	}
	if err := feed.Identify(identity); err != nil {
		return err
	}
	s := &session{
		Source: src, feed: feed, control: control, out: writer{feed: feed, conn: control},
		setbacks: map[uint32]setback{}, admissions: map[uint32]admission{}, backfills: map[uint32]*pg.Snapshot{},
		progressDue: time.Now().Add(progressPause), scanDue: time.Now().Add(shortestScanPause),
	}
	ctx, cancel := context.WithCancel(ctx)
	defer src.Reach(0)
	defer s.close()
	defer cancel()
	if err := s.loadTables(); err != nil {
		return err
	}
	s.background.Go(func() { s.watch(ctx) })
	var lost lostHistory
	for {
		err := s.follow(ctx, lost)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		lost, _ = errors.AsType[lostHistory](err)
		if lost == "" && !errors.Is(err, errStartAgain) {
			return err
		}
		if err := s.out.rollback(ctx); err != nil {
			return err
		}
	}
}

func (s *session) follow(ctx context.Context, lost lostHistory) error {
	s.txn, s.reading, s.due = transaction{}, false, false
	slot, err := s.openSlot(ctx, lost)
	if err != nil {
		return err
	}
	s.outdated.Store(true)
	for starting := true; ; starting = false {
		if err := s.readWindows(ctx, slot, starting); err != nil {
			return err
		}
		if err := s.readStream(ctx); !errors.Is(err, errBehind) {
			return err
		}
		if slot, err = s.awaitIdleSlot(ctx, s.control); err != nil {
			return err
		}
	}
}

// beginReading returns the options for a run of pgoutput, which describes each relation anew.
func (s *session) beginReading() [][2]string {
	s.reading, s.described = true, map[uint32]*described{}
	return [][2]string{{"proto_version", "1"}, {"publication_names", pg.Quote(s.name)}, {"messages", "true"}, {"binary", fmt.Sprint(s.binary)}}
}

// betweenTransactions does what has come due.
func (s *session) betweenTransactions(ctx context.Context) error {
	s.due = false
	if err := s.serveCatchUps(ctx); err != nil {
		return err
	}
	now := time.Now()
	if s.outdated.Load() || !s.retryDue.IsZero() && now.After(s.retryDue) {
		if err := s.refresh(ctx, false); err != nil {
			return err
		}
	}
	if now.After(s.progressDue) {
		return s.commitProgress(ctx)
	}
	return nil
}

// close tells the slot of a last window, which the next run would otherwise decode again.
func (s *session) close() {
	s.background.Wait()
	for _, snapshot := range s.backfills {
		snapshot.Close()
	}
	if s.syncedLSN() <= s.acknowledged {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := s.advanceSlot(ctx); err != nil {
		s.options.Logger.Debug("the slot stays behind the log until the next start", "error", err)
	}
}

// syncedLSN is how far the slot may move, or 0. Any goroutine may call it.
func (s *session) syncedLSN() LSN {
	synced, err := decodePosition(s.feed.Synced())
	if err != nil || !s.proven.Load() {
		return 0
	}
	return synced.lsn
}

// decodingError recognizes the errors that the slot would meet again at the same place.
func decodingError(err error) error {
	const badEncoding, untranslatable = "22021", "22P05"
	switch err = pg.Classify(err); pg.Code(err) {
	case pg.UndefinedObject:
		return lostHistory("the publication or the replication slot was dropped")
	case badEncoding, untranslatable:
		return lostHistory("the stream holds text that cannot be converted to UTF-8")
	default:
		return fmt.Errorf("read the replication slot: %w", err)
	}
}

// missingPublication is the code of the warning with which version 18 skips changes.
const missingPublication = "55000"

const errSkipped = lostHistory("the publication was missing for a time")

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
