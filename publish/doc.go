// Package publish is the subscription log of one source: one writer appends
// records, and any number of readers follow the part that is on disk.
//
// A log is a directory. All numbers in it are big-endian, and all checksums are CRC-32C.
//
// # Segments
//
// A segment is named by the offset that precedes its first record, in 20 digits,
// and ".log". It comes into being whole, by a rename, and only after its
// predecessor has been synced. It starts with
//
//	8  "TAILRACE"
//	4  the format version
//	4  the size of the description
//	4  the checksum of those 16 bytes
//	   the description: JSON with the log's id and the [change.Checkpoint] so far
//	4  the checksum of the description
//
// The first 20 bytes keep their meaning in every version. Frames follow:
//
//	4  the size of the payload
//	1  flags: 1 ends in a Commit, 2 changes the catalog
//	8  the offset of the last record
//	4  the checksum of the payload
//	4  the checksum of those 17 bytes, continued from the previous such checksum
//	   (for the first frame, from the description's)
//	   the payload: records as in package change, in one S2 block
//
// A frame either ends in a Commit or holds only records of one open transaction.
// So a rollback truncates the file, and a transaction of any size needs one frame
// of memory. Because checksums are chained, a frame that was rolled back cannot
// pass for part of what replaced it. A segment ends in a Commit.
//
// # The mark
//
// The file "synced" holds the format version (4), the offset of the last synced
// Commit (8) and their checksum (4). It is rewritten after each sync and is not
// synced itself, so it may lag after a power cut but never leads. Readers in
// other processes stop at it.
//
// # Repair
//
// [Open] reads the last segment up to the first frame that is incomplete or fails
// a checksum, and cuts the file after the last Commit before that. If this would
// lose anything up to the mark, the log is damaged and nothing is cut. Damage in
// earlier segments, or that comes about later, is reported by the reader that meets
// it. The [Log] then serves only what follows its head, and starts a new segment.
package publish

import "errors"

var (
	// ErrLocked says that another process has the log open for writing.
	ErrLocked = errors.New("another tailrace process is using this state directory")
	// ErrDamaged says that bytes which had been synced are wrong or missing.
	ErrDamaged = errors.New("the log is damaged")
	// ErrNewerFormat says that a later release wrote the log.
	ErrNewerFormat = errors.New("the log was written by a newer Tailrace")
	// ErrNotRetained says that an offset is not that of a retained, synced Commit.
	ErrNotRetained = errors.New("the log does not hold that offset")
	// ErrClosed says that the log has been closed.
	ErrClosed = errors.New("the log is closed")
)
