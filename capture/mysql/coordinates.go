package mysql

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"regexp"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/change"
)

// entry is the event that is being read. Rows that are unpacked or read again have
// the entry that led to them, so that no row comes with a lower one than the last.
type entry struct {
	offset uint64
	server uint32
	rows   uint32
	mark   [8 + 4 + 4]byte
}

// nextMark is valid until the next call.
func (e *entry) nextMark() []byte {
	e.rows++
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(e.mark[:0], e.offset), e.server), e.rows-1)
}

// Locator implements [capture.Locatable].
func (*Source) Locator() change.Locator {
	var at position
	var last []byte
	return func(stored change.Position, mark []byte) (found change.Coordinates, known bool) {
		if len(stored) >= fixedSize && len(last) > 0 && bytes.Equal(stored[fixedSize:], last) {
			at.readFixed(stored)
		} else if parsed, err := parsePosition(stored); err != nil {
			return found, false
		} else {
			at, last = parsed, append(last[:0], stored[fixedSize:]...)
		}
		found = change.Coordinates{File: at.File, Commit: at.offset, Change: at.offset}
		if at.GTIDs != nil {
			found.Origin, found.Transaction = at.GTIDs.Run, at.GTIDs.last
		}
		if len(mark) == len(entry{}.mark) {
			found.Change, found.Server, found.Row = binary.BigEndian.Uint64(mark), binary.BigEndian.Uint32(mark[8:]), uint64(binary.BigEndian.Uint32(mark[12:]))
		}
		return found, true
	}
}

var writtenPlace = regexp.MustCompile(`^(.+\.\d+):(\d+)$`)

// CompareTo implements [capture.Comparable]. A position of another server's binlog, or without GTIDs, is after any place.
func (*Source) CompareTo(written string) (func(change.Position) int, error) {
	compare, err := comparisonWith(written)
	if err != nil {
		return nil, errors.New("a place in the binlog, such as binlog.000003:154, or a set of GTIDs")
	}
	return func(stored change.Position) int {
		at, err := parsePosition(stored)
		if err != nil {
			return -1 // The log is new.
		}
		return compare(&at)
	}, nil
}

func comparisonWith(written string) (func(*position) int, error) {
	if parts := writtenPlace.FindStringSubmatch(written); parts != nil {
		offset, err := strconv.ParseUint(parts[2], 10, 64)
		goal := place{parts[1], offset}
		return func(at *position) int {
			if !strings.HasPrefix(at.File, goal.File[:strings.LastIndexByte(goal.File, '.')+1]) {
				return 1
			}
			return cmp.Or(cmp.Compare(at.place().fileNumber(), goal.fileNumber()), cmp.Compare(at.offset, goal.Offset))
		}, err
	}
	flavor := wire.MariaDBFlavor
	if strings.Contains(written, ":") {
		flavor = wire.MySQLFlavor
	}
	goal, err := wire.ParseGTIDSet(flavor, written)
	return func(at *position) int {
		if at.GTIDs == nil || at.GTIDs.MariaDB != (flavor == wire.MariaDBFlavor) {
			return 1
		}
		switch read, err := at.GTIDs.all(); {
		case err != nil || !goal.Contain(read):
			return 1
		case read.Contain(goal):
			return 0
		default:
			return -1
		}
	}, err
}
