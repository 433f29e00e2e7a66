package postgres

import (
	"cmp"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/jackc/pglogrepl"

	"tailrace/change"
)

// markSize is that of a record's mark: its LSN and its transaction's id.
const markSize = 8 + 4

func appendMark(dst []byte, lsn LSN, xid uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, uint64(lsn)), xid)
}

// Locator implements [capture.Locatable].
func (*Source) Locator() change.Locator {
	return func(encoded change.Position, mark []byte) (change.Coordinates, bool) {
		at, err := decodePosition(encoded)
		found := change.Coordinates{Commit: uint64(at.lsn), Change: uint64(at.lsn)}
		if len(mark) == markSize {
			found.Change, found.Transaction = binary.BigEndian.Uint64(mark), uint64(binary.BigEndian.Uint32(mark[8:]))
		}
		return found, err == nil && at.lsn != 0
	}
}

// CompareTo implements [capture.Comparable].
func (*Source) CompareTo(place string) (func(change.Position) int, error) {
	lsn, err := pglogrepl.ParseLSN(place)
	if err != nil {
		number, err := strconv.ParseUint(place, 10, 64)
		if lsn = LSN(number); err != nil {
			return nil, errors.New("an LSN, such as 0/16E9058 or 24023128")
		}
	}
	return func(encoded change.Position) int {
		at, _ := decodePosition(encoded) // Capture refuses a log with such a position.
		return cmp.Compare(at.lsn, lsn)
	}, nil
}
