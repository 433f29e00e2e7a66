package publish

import (
	"fmt"
	"os"

	"tailrace/change"
)

// OpenCache replaces what is in dir with an empty log that is to take the records of another, from start
// on. It is never synced, so it is of no use once closed. Before it reads past its head it calls
// fetch, which returns when the cache has that offset, or else all that the other log has.
func OpenCache(dir, id string, start change.Checkpoint, fetch func(change.Offset) error) (*Log, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, fmt.Errorf("empty the log's cache: %w", err)
	}
	return open(dir, settings{
		frameSize: FrameSize, segmentSize: SegmentSize, origin: description{ID: id, Start: start}, fetch: fetch,
		openFile: func(path string) (segmentFile, error) {
			file, err := openDiskFile(path)
			return unsyncedFile{file}, err
		},
	})
}

type unsyncedFile struct{ segmentFile }

func (unsyncedFile) SyncData() error { return nil }
