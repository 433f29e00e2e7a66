package sqlserver

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"

	"tailrace/change"
	"tailrace/internal/fault"
)

// lsn is a place in the transaction log.
type lsn [10]byte

func (l lsn) before(other lsn) bool { return bytes.Compare(l[:], other[:]) < 0 }

// Scan takes NULL for zero.
func (l *lsn) Scan(value any) error {
	raw, _ := value.([]byte)
	if *l = (lsn{}); value != nil && len(raw) != len(l) {
		return errors.New("an LSN does not have 10 bytes")
	}
	copy(l[:], raw)
	return nil
}

// commit is a row of cdc.lsn_time_mapping.
type commit struct {
	lsn lsn
	// clock is the server's local time in microseconds. After a restore, the same LSN has another.
	clock int64
}

// position is a [change.Position] taken apart.
type position struct {
	commit
	// mark is the highest up to the commit.
	mark int64
}

const (
	positionFormat = "mssql1"
	positionSize   = len(positionFormat) + len(lsn{}) + 8 + 8
)

func (p position) appendTo(dst []byte) change.Position {
	dst = append(append(dst, positionFormat...), p.lsn[:]...)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(p.clock)), uint64(p.mark))
}

var errForeignPosition = fault.Setting("the state directory was written by trigger capture or by a later version of Tailrace: " +
	"go back to that, or run `tailrace teardown` with it and use a new state directory")

func decodePosition(encoded change.Position) (p position, err error) {
	if len(encoded) == 0 {
		return p, nil
	}
	rest, known := bytes.CutPrefix(encoded, []byte(positionFormat))
	if !known || len(encoded) != positionSize {
		return p, errForeignPosition
	}
	rest = rest[copy(p.lsn[:], rest):]
	p.clock, p.mark = change.Int(rest[:8]), change.Int(rest[8:])
	return p, nil
}

// Locator reads the LSN of a commit, and a row's own LSN and serial number from its record's mark.
func (c *cdc) Locator() change.Locator {
	return func(encoded change.Position, row []byte) (change.Coordinates, bool) {
		p, err := decodePosition(encoded)
		at := change.Coordinates{CommitLSN: p.lsn, ChangeLSN: p.lsn, Row: 1}
		if len(row) == len(p.lsn)+1 {
			at.ChangeLSN, at.Row = lsn(row), uint64(row[len(p.lsn)])
		}
		return at, err == nil && len(encoded) > 0
	}
}

// CompareTo implements [capture.Comparable]. The transaction that commits at the place is not before it.
func (c *cdc) CompareTo(place string) (func(change.Position) int, error) {
	raw, err := hex.DecodeString(strings.TrimPrefix(strings.ReplaceAll(place, ":", ""), "0x"))
	if err != nil || len(raw) != len(lsn{}) {
		return nil, errors.New("an LSN, such as 00000027:00000758:0005")
	}
	return func(encoded change.Position) int {
		if p, _ := decodePosition(encoded); p.lsn.before(lsn(raw)) { // Capture refuses a log with another kind of position.
			return -1
		}
		return 1
	}, nil
}
