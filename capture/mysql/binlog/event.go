// Package binlog decodes the events of MySQL's and MariaDB's binary log, and turns
// row events into canonical rows with no allocation per cell.
package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
)

// Type is what an event is for. Both servers' variants of an event share one.
type Type int

// The types of event.
const (
	Unknown    Type = iota
	Idle            // changes no table
	Rotate          // names the next file
	Format          // starts a file
	Begin           // starts a group, and may carry its GTID
	Query           // holds a statement
	Commit          // ends a transaction
	Prepare         // ends the rows of an XA transaction
	Map             // describes the table of the row events that follow
	Insert          // holds new rows
	Update          // holds pairs of rows
	Delete          // holds old rows
	JSONUpdate      // holds pairs of rows with JSON differences
	Payload         // holds a compressed transaction
	Incident        // says that the server failed to log something
)

var types = [256]Type{
	replication.ROTATE_EVENT: Rotate, replication.FORMAT_DESCRIPTION_EVENT: Format,
	replication.GTID_EVENT: Begin, replication.ANONYMOUS_GTID_EVENT: Begin,
	replication.GTID_TAGGED_LOG_EVENT: Begin, replication.MARIADB_GTID_EVENT: Begin,
	replication.QUERY_EVENT: Query, replication.MARIADB_QUERY_COMPRESSED_EVENT: Query, replication.EXECUTE_LOAD_QUERY_EVENT: Query,
	replication.XID_EVENT: Commit, replication.XA_PREPARE_LOG_EVENT: Prepare, replication.TABLE_MAP_EVENT: Map,
	replication.WRITE_ROWS_EVENTv1: Insert, replication.WRITE_ROWS_EVENTv2: Insert, replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1: Insert,
	replication.UPDATE_ROWS_EVENTv1: Update, replication.UPDATE_ROWS_EVENTv2: Update, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: Update,
	replication.DELETE_ROWS_EVENTv1: Delete, replication.DELETE_ROWS_EVENTv2: Delete, replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: Delete,
	replication.PARTIAL_UPDATE_ROWS_EVENT: JSONUpdate, replication.TRANSACTION_PAYLOAD_EVENT: Payload, replication.INCIDENT_EVENT: Incident,

	replication.STOP_EVENT: Idle, replication.HEARTBEAT_EVENT: Idle, replication.HEARTBEAT_LOG_EVENT_V2: Idle,
	replication.PREVIOUS_GTIDS_EVENT: Idle, replication.ROWS_QUERY_EVENT: Idle, replication.VIEW_CHANGE_EVENT: Idle,
	replication.MARIADB_ANNOTATE_ROWS_EVENT: Idle, replication.MARIADB_BINLOG_CHECKPOINT_EVENT: Idle,
	replication.MARIADB_GTID_LIST_EVENT: Idle, replication.MARIADB_START_ENCRYPTION_EVENT: Idle,
	// These only serve the statement that follows them.
	replication.INTVAR_EVENT: Idle, replication.RAND_EVENT: Idle, replication.USER_VAR_EVENT: Idle,
	replication.BEGIN_LOAD_QUERY_EVENT: Idle, replication.APPEND_BLOCK_EVENT: Idle, replication.DELETE_FILE_EVENT: Idle,
}

const (
	headerSize   = 19
	checksumSize = 4
)

// Event is one event. Its body points into the bytes that it was parsed from.
type Event struct {
	Type Type
	Code replication.EventType
	// Seconds is the Unix time at which its statement began.
	Seconds uint32
	// Server is the id of the one that made the change.
	Server uint32
	// end holds the low 32 bits of the offset after the event, or 0.
	end, size uint32
	flags     uint16
	Body      []byte
}

// Parser reads the events of one dump in order.
type Parser struct{ checksums bool }

// ErrChecksum says that an event was damaged, at the server or on its way.
var ErrChecksum = errors.New("an event in the binlog fails its checksum")

// Parse reads the first event of data into event and returns what follows it.
func (p *Parser) Parse(data []byte, event *Event) (rest []byte, err error) {
	size := eventSize(data)
	if size < headerSize || size > len(data) {
		return nil, errMalformed
	}
	*event = Event{
		Type: types[data[4]], Code: replication.EventType(data[4]), Seconds: binary.LittleEndian.Uint32(data),
		Server: binary.LittleEndian.Uint32(data[5:]), size: uint32(size), end: binary.LittleEndian.Uint32(data[13:]),
		flags: binary.LittleEndian.Uint16(data[17:]), Body: data[headerSize:size],
	}
	switch summed := size - checksumSize; {
	case event.Type == Format:
		p.checksums = data[summed-1] == byte(replication.BINLOG_CHECKSUM_ALG_CRC32)
	case !p.checksums:
	case summed < headerSize || crc32.ChecksumIEEE(data[:summed]) != binary.LittleEndian.Uint32(data[summed:]):
		return nil, ErrChecksum
	default:
		event.Body = data[headerSize:summed]
	}
	return data[size:], nil
}

func eventSize(data []byte) int {
	if len(data) < headerSize {
		return 0
	}
	return int(binary.LittleEndian.Uint32(data[9:]))
}

// Advance returns the offset after the event, given one before it in the same
// file. Offsets in events wrap at 4 GiB, and MariaDB 11.4 leaves most of them out.
func (e *Event) Advance(offset uint64) uint64 {
	step := e.end - uint32(offset)
	switch madeUp := e.flags&replication.LOG_EVENT_ARTIFICIAL_F != 0 || e.Type == Format ||
		e.Code == replication.HEARTBEAT_EVENT || e.Code == replication.MARIADB_START_ENCRYPTION_EVENT; {
	case madeUp && (e.end == 0 || uint64(e.end) < offset):
		return offset
	case e.end == 0:
		return offset + uint64(e.size)
	default:
		return offset + uint64(step)
	}
}

// Size is the number of bytes that the event takes in its file.
func (e *Event) Size() uint64 { return uint64(e.size) }

// Rotation is where a Rotate event leads.
func (e *Event) Rotation() (file string, offset uint64) {
	c := cursor{rest: e.Body}
	offset = c.little(8)
	return string(c.rest), offset
}

// Group is what a Begin event says.
type Group struct {
	// Origin is a MySQL GTID's UUID and tag, or a MariaDB GTID's domain and server. Number is 0 if there is no GTID.
	Origin Origin
	Number uint64
	// Open says that the group is a transaction although no BEGIN follows.
	Open bool
	// XA says that it is the first phase of an XA transaction.
	XA bool
}

// Origin is the part of a GTID before its number.
type Origin struct {
	uuid           uuid.UUID
	tag            string
	domain, server uint32
}

func (o Origin) String() string {
	switch {
	case o.uuid == uuid.Nil:
		return fmt.Sprintf("%d-%d-", o.domain, o.server)
	case o.tag == "":
		return o.uuid.String() + ":"
	default:
		return o.uuid.String() + ":" + o.tag + ":"
	}
}

// Group reads a Begin event.
func (e *Event) Group() (group Group, err error) {
	const standalone, preparedXA = 1, 64
	c := cursor{rest: e.Body}
	switch e.Code {
	case replication.MARIADB_GTID_EVENT:
		group.Number, group.Origin = c.little(8), Origin{domain: uint32(c.little(4)), server: e.Server}
		flags := c.little(1)
		group.Open, group.XA = flags&standalone == 0, flags&preparedXA != 0
	case replication.GTID_TAGGED_LOG_EVENT:
		var tagged replication.GtidTaggedLogEvent
		if tagged.Decode(e.Body) != nil {
			return group, errMalformed
		}
		copy(group.Origin.uuid[:], tagged.SID)
		group.Origin.tag, group.Number = tagged.Tag.String(), uint64(tagged.GNO)
	default:
		c.bytes(1)
		copy(group.Origin.uuid[:], c.bytes(len(uuid.Nil)))
		group.Number = c.little(8)
	}
	return group, c.err()
}

// Prepared reads a Prepare event. The id is spelt as in the XA COMMIT that the server logs.
func (e *Event) Prepared() (xid string, onePhase bool, err error) {
	c := cursor{rest: e.Body}
	onePhase = c.little(1) != 0
	format, global, branch := c.little(4), int(c.little(4)), int(c.little(4))
	return fmt.Sprintf("X'%x',X'%x',", c.bytes(global), c.bytes(branch)) + strconv.FormatUint(format, 10), onePhase, c.err()
}

// Unpack passes on the events in a Payload, and inflates only one at a time.
func (e *Event) Unpack(visit func(*Event) error) error {
	const compressionField, none = 2, 255
	c, compressed := cursor{rest: e.Body}, true
	for field := c.packed(); field != 0; field = c.packed() {
		if value := (cursor{rest: c.bytes(c.packed())}); field == compressionField {
			compressed = value.packed() != none
		}
	}
	if c.failed {
		return errMalformed
	}
	var stream io.Reader = bytes.NewReader(c.rest)
	if compressed {
		inflater, err := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer inflater.Close()
		stream = inflater
	}
	var raw bytes.Buffer
	var inner Event
	for {
		raw.Reset()
		if n, err := io.CopyN(&raw, stream, headerSize); n == 0 && errors.Is(err, io.EOF) {
			return nil
		}
		// A short read leaves an event that does not parse.
		_, _ = io.CopyN(&raw, stream, int64(eventSize(raw.Bytes())-headerSize))
		if _, err := new(Parser).Parse(raw.Bytes(), &inner); err != nil || inner.Type == Payload {
			return errMalformed
		}
		if err := visit(&inner); err != nil {
			return err
		}
	}
}
