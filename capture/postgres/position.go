package postgres

import (
	"encoding/binary"

	"github.com/jackc/pglogrepl"

	"tailrace/change"
	"tailrace/internal/fault"
)

// LSN is a place in the write-ahead log.
type LSN = pglogrepl.LSN

const (
	positionVersion = 1
	positionSize    = 1 + 4 + 8 + 8 + 8
)

// position says that the log holds every transaction whose commit record starts below lsn.
type position struct {
	// epoch counts the slots that the log has had. LSNs of different epochs do
	// not compare, since a restored server uses them again.
	epoch uint32
	// lsn is 0 between losing a slot and making the next.
	lsn LSN
	// witness is the last transaction received. A server that replays this stretch
	// of its WAL without it has another history.
	witness commitMark
}

// commitMark tells a commit record from any other. The time is in microseconds since 2000.
type commitMark struct {
	lsn  LSN
	time int64
}

func (p position) appendTo(dst []byte) change.Position {
	dst = binary.BigEndian.AppendUint32(append(dst, positionVersion), p.epoch)
	dst = binary.BigEndian.AppendUint64(dst, uint64(p.lsn))
	dst = binary.BigEndian.AppendUint64(dst, uint64(p.witness.lsn))
	return binary.BigEndian.AppendUint64(dst, uint64(p.witness.time))
}

func decodePosition(encoded change.Position) (position, error) {
	if len(encoded) == 0 {
		return position{}, nil
	}
	if len(encoded) != positionSize || encoded[0] != positionVersion {
		return position{}, fault.Setting("the log was written by another kind of capture or a newer Tailrace: use a new state directory")
	}
	in := cursor{rest: encoded[1:]}
	return position{epoch: in.uint32(), lsn: in.lsn(), witness: commitMark{lsn: in.lsn(), time: int64(in.uint64())}}, nil
}
