package e2e

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"tailrace/internal/rig"
)

// limitFiles has each write of a process fail that would take a file past a size. Unlike a small disk, it needs no root.
func limitFiles(t *testing.T, process *rig.Process, size uint64) (lift func()) {
	t.Helper()
	var usual unix.Rlimit
	check(t, unix.Prlimit(process.ID(), unix.RLIMIT_FSIZE, nil, &usual))
	check(t, unix.Prlimit(process.ID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil))
	return func() { check(t, unix.Prlimit(process.ID(), unix.RLIMIT_FSIZE, &usual, nil)) }
}

// beyond is a size that the log soon reaches, and that the status file does not.
func beyond(logSize int64) uint64 { return uint64(max(logSize, 8000)) + 1001 }

func TestFullStateDisk(t *testing.T) {
	forAllAtOnce(t, serverKinds, func(t *testing.T, kind sourceKind) {
		b := newBank(t, newSource(t, kind.flavor), 1000)
		p := newPipeline(t, b.database, kind.capture, newTarget(t, postgres))
		events := newSink(t, kafka)
		p.Subscribe("events", events.url)
		stopTrade := b.trade(t)
		p.start()
		p.awaitFlow()

		// First the log runs out of room in the middle of a frame, and then nothing can be written at all.
		_, size := p.lastSegment()
		lift := limitFiles(t, p.daemon, beyond(size))
		p.awaitError("source", "free space")
		limitFiles(t, p.daemon, 0)
		p.eventually(func() error {
			if status, err := p.Run("status"); err == nil || !strings.Contains(status.Output(), "cannot write to") {
				return errors.New("status passes an old report off as the present one")
			}
			return nil
		})
		lift()
		p.awaitFlow()

		// Nor is anything lost if the daemon dies meanwhile.
		_, size = p.lastSegment()
		limitFiles(t, p.daemon, beyond(size))
		p.awaitError("source", "free space")
		p.kill()
		stopTrade()
		p.once()
		check(t, events.equal(b.database, "pgbench_tellers", "tid", "tbalance")())
		p.requireNoReload()
	})
}
