package preflight

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize"
)

const (
	littleSpace = humanize.GByte
	writeAccess = 2
)

// FreeSpace is what an ordinary user may still write to the disk of an existing path.
func FreeSpace(path string) (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(path, &disk)
	return int64(disk.Bavail) * int64(disk.Bsize), err //nolint:unconvert // The types differ between systems.
}

// Directory reports on one that Tailrace creates if need be, and writes to. It returns the free space, or 0.
func (f *Findings) Directory(path string) (free int64) {
	existing := path
	info, err := os.Stat(existing)
	for errors.Is(err, fs.ErrNotExist) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		info, err = os.Stat(existing)
	}
	if err == nil && !info.IsDir() {
		err = syscall.ENOTDIR
	}
	if err == nil {
		err = syscall.Access(existing, writeAccess)
	}
	if err == nil {
		free, err = FreeSpace(existing)
	}
	switch {
	case err != nil:
		f.Require(false, "%s cannot be written to (%w): create it as a directory of the user who runs Tailrace", path, err)
	case free < littleSpace:
		f.Warn("the disk of %s has only %s free: make room, or choose another", path, humanize.Bytes(uint64(free)))
	default:
		f.Note("the disk of %s has %s free", path, humanize.Bytes(uint64(free)))
	}
	return free
}

// File reports on a database's file, which Tailrace writes to and beside. It is false if the file does not exist.
func (f *Findings) File(path string) (exists bool) {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		f.Require(false, "create the directory of %s: %w", path, err)
		return false
	}
	f.Directory(filepath.Dir(path))
	err := syscall.Access(path, writeAccess)
	exists = !errors.Is(err, fs.ErrNotExist)
	f.Require(err == nil || !exists, "%s cannot be written (%w): give the user who runs Tailrace write access", path, err)
	return exists
}
