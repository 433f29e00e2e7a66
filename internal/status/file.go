package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"tailrace/internal/fault"
)

const (
	fileVersion     = 1
	fileName        = "status.json"
	lockName        = "status.lock"
	publishInterval = 500 * time.Millisecond
	// A reader holds the lock for a moment, so the daemon tries for this long.
	lockPatience = time.Second
)

// Published is the last report that a daemon wrote to its state directory.
type Published struct {
	Version int `json:"version"`
	// Running says whether a daemon has the state directory now.
	Running bool `json:"running"`
	// Written is when the report last changed.
	Written time.Time `json:"written,omitzero"`
	Report
}

// Publish dates a report for storing.
func Publish(report Report) Published {
	return Published{Version: fileVersion, Written: time.Now(), Report: report}
}

// LockPath is the file that every run in a state directory opens, and so belongs to the user who runs there.
func LockPath(stateDir string) string { return filepath.Join(stateDir, lockName) }

// Claim keeps the board's report in stateDir for [Read] until release is called,
// which writes it once more. It fails if another process has the directory.
// A failed write is tried again, since a full disk is no reason to stop applying.
func (b *Board) Claim(stateDir string) (release func(), err error) {
	lock, err := lockDir(stateDir)
	if err != nil {
		return nil, err
	}
	b.file.moveTo(stateDir)
	released := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		ticker := time.NewTicker(publishInterval)
		defer ticker.Stop()
		for {
			b.Store()
			select {
			case <-ticker.C:
			case <-released:
				return
			}
		}
	})
	return func() {
		close(released)
		writing.Wait()
		b.Store()
		b.file.moveTo("")
		_ = lock.Close() // The lock goes with the process in any case.
	}, nil
}

// file is where a board is stored.
type file struct {
	sync.Mutex
	// stateDir is empty unless it is claimed, and written nil unless the last write succeeded.
	stateDir string
	written  *Report
}

func (f *file) moveTo(stateDir string) {
	f.Lock()
	defer f.Unlock()
	f.stateDir, f.written = stateDir, nil
}

// Store brings the claimed directory's report up to date at once.
func (b *Board) Store() {
	f := &b.file
	f.Lock()
	defer f.Unlock()
	if report := b.Report(); f.stateDir != "" && !reflect.DeepEqual(&report, f.written) {
		if f.written = &report; write(f.stateDir, report) != nil {
			f.written = nil
		}
	}
}

func lockDir(stateDir string) (*flock.Flock, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, fault.Setting("create the state directory: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	lock := flock.New(LockPath(stateDir))
	_, err := lock.TryLockContext(ctx, 10*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fault.Setting("another tailrace is running with the state directory %s: stop it first", stateDir)
	} else if err != nil {
		return nil, fault.Setting("lock the state directory: %w", err)
	}
	return lock, nil
}

func write(stateDir string, report Report) error {
	content, err := json.Marshal(Publish(report))
	if err != nil {
		return err
	}
	path := filepath.Join(stateDir, fileName)
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		// Emptying takes no space, and keeps an old report from passing for the present one.
		return errors.Join(err, os.Truncate(path, 0))
	}
	return os.Rename(path+".new", path)
}

// IsRunning reports whether a process has the state directory.
func IsRunning(stateDir string) bool {
	running, _ := isLocked(stateDir) // Whoever goes on to use the directory meets that error too.
	return running
}

func isLocked(stateDir string) (bool, error) {
	lock := flock.New(LockPath(stateDir), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && !free, errors.Join(err, lock.Close())
}

// Read returns what was last published. If nothing ever was, Written is zero.
func Read(stateDir string) (Published, error) {
	running, err := isLocked(stateDir)
	if err != nil {
		return Published{}, fmt.Errorf("read the status: %w", err)
	}
	path := filepath.Join(stateDir, fileName)
	published := Published{Version: fileVersion}
	content, err := os.ReadFile(path)
	if err == nil && len(content) == 0 && running {
		return Published{Running: true}, fmt.Errorf("the daemon is running but cannot write to %s: free space on that disk; the daemon's log has the cause", stateDir)
	} else if err == nil {
		err = json.Unmarshal(content, &published)
	}
	if published.Version > fileVersion {
		return Published{}, fmt.Errorf("%s was written by a newer Tailrace: use that one", path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Published{}, fmt.Errorf("read %s, which the daemon writes anew when it starts: %w", path, err)
	}
	if published.Running = running; !running {
		// A daemon that was killed had no chance to say so.
		published.Console, published.Refused = "", ""
		for i := range published.Sources {
			published.Sources[i].State = Stopped
		}
		for i := range published.Subscribers {
			published.Subscribers[i].State = Stopped
		}
	}
	return published, nil
}
