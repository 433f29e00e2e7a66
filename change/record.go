package change

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"time"
)

// Offset counts a log's records from 1. Everything downstream orders by it.
type Offset uint64

// Position is a place in the source's own stream. Only the source reads it.
type Position []byte

// RecordKind says what a record means. The values are stored.
type RecordKind uint8

// The kinds of record. Identify, Schema and Drop never share a transaction with rows.
const (
	// Insert has the whole row in New.
	Insert RecordKind = iota + 1
	// Update has the row in New, where absent cells kept their value. Old holds
	// at least the identity, or is empty if the identity did not change.
	Update
	// Delete has at least the identity in Old.
	Delete
	// Truncate empties the table.
	Truncate
	// Cascade precedes the Update or Delete (New is empty) of a parent row whose
	// foreign keys acted. Old and New hold at least the referenced columns.
	Cascade
	// Commit ends a transaction. An empty one only records progress.
	Commit
	// Identify names the source database.
	Identify
	// Schema defines a table. Unless it is stale, the rows are as they were:
	// columns match by id, and added ones hold their Fill.
	Schema
	// Drop says that the table is gone or no longer captured.
	Drop
	// Stale says in New why the stream has lost track of the table. Old is
	// [WholeSource] if it has lost track of all tables.
	Stale
	// Prune deletes the rows of a partition; see [Pruning].
	Prune

	// LastKind is the highest kind.
	LastKind = Prune
)

// WholeSource marks the Stale records of a gap in the stream.
const WholeSource = "gap"

// Record is one entry of the log. Its fields point into its reader's buffer.
type Record struct {
	Kind     RecordKind
	Table    TableID
	Old, New []byte
	// Mark, if there is one, is the record's own place in the source's stream, for a [Locator]. It is under 256 bytes.
	Mark []byte
}

// hasMark is set in the kind's byte if a length and a mark follow it.
const hasMark = 0x80

// CommitRecord ends a transaction that the source committed at the given time.
// Capture resumes after position. The time's bytes go into buffer.
func CommitRecord(position Position, at time.Time, buffer *[8]byte) Record {
	binary.BigEndian.PutUint64(buffer[:], uint64(at.UnixMicro()))
	return Record{Kind: Commit, Old: position, New: buffer[:]}
}

// SchemaRecord defines a table.
func SchemaRecord(t *Table) (Record, error) {
	definition, err := json.Marshal(t)
	return Record{Kind: Schema, Table: t.ID, New: definition}, err
}

// Position is a Commit's place in the source's stream.
func (r *Record) Position() Position { return r.Old }

// Time is when the source committed a Commit.
func (r *Record) Time() time.Time { return time.UnixMicro(Int(r.New)).UTC() }

// Text is the reason of a Stale record, or the name in an Identify.
func (r *Record) Text() string { return string(r.New) }

// AppendTo encodes the record.
func (r *Record) AppendTo(dst []byte) []byte {
	if len(r.Mark) == 0 {
		dst = append(dst, byte(r.Kind))
	} else {
		dst = append(append(dst, byte(r.Kind)|hasMark, byte(len(r.Mark))), r.Mark...)
	}
	dst = binary.AppendUvarint(dst, uint64(r.Table))
	dst = binary.AppendUvarint(dst, uint64(len(r.Old)))
	dst = binary.AppendUvarint(dst, uint64(len(r.New)))
	return append(append(dst, r.Old...), r.New...)
}

// ErrMalformed says that bytes are not a record.
var ErrMalformed = errors.New("malformed record")

// Decode reads the first record of src into r and returns what follows it.
func (r *Record) Decode(src []byte) (rest []byte, err error) {
	if len(src) < 2 {
		return nil, ErrMalformed
	}
	marked, markEnd := src[0]&hasMark != 0, 2+int(src[1])
	switch r.Kind = RecordKind(src[0] &^ hasMark); {
	case r.Kind < Insert || r.Kind > LastKind || marked && (markEnd == 2 || markEnd > len(src)):
		return nil, ErrMalformed
	case marked:
		r.Mark, src = src[2:markEnd], src[markEnd:]
	default:
		r.Mark, src = nil, src[1:]
	}
	var numbers [3]uint64
	for i := range numbers {
		value, size := binary.Uvarint(src)
		if size <= 0 || value > math.MaxUint32 {
			return nil, ErrMalformed
		}
		numbers[i], src = value, src[size:]
	}
	oldEnd, newEnd := numbers[1], numbers[1]+numbers[2]
	if newEnd > uint64(len(src)) || r.Kind == Commit && numbers[2] != 8 {
		return nil, ErrMalformed
	}
	r.Table, r.Old, r.New = TableID(numbers[0]), src[:oldEnd], src[oldEnd:newEnd]
	return src[newEnd:], nil
}

// Checkpoint is the state of a log just after a Commit. The zero value is an empty log.
type Checkpoint struct {
	Offset   Offset    `json:"offset"`
	Position Position  `json:"position,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	Catalog  Catalog   `json:"catalog"`
}
