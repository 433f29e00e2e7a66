package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// The kinds of pgoutput message, in version 1 of its protocol.
const (
	beginMessage    = 'B'
	commitMessage   = 'C'
	relationMessage = 'R'
	insertMessage   = 'I'
	updateMessage   = 'U'
	deleteMessage   = 'D'
	truncateMessage = 'T'
	logicalMessage  = 'M'
	originMessage   = 'O'
	typeMessage     = 'Y'
	// streamAbortMessage is sent unasked by some servers, for changes that they never sent.
	streamAbortMessage = 'A'
)

// The tags of tuples and of the values in them.
const (
	newTuple, keyTuple, wholeOldTuple = 'N', 'K', 'O'

	nullValue, unchangedValue, textValue, binaryValue = 'n', 'u', 't', 'b'
)

const fullIdentity = 'f'

var errMalformed = errors.New("the server sent a malformed replication message")

// message is the last one decoded. Its kind says which fields are set. All but
// layout are valid only until the next is decoded or the input is reused.
type message struct {
	kind byte
	// Begin and Commit.
	commit commitMark
	xid    uint32
	end    LSN
	// Relation, Insert, Update and Delete.
	relation uint32
	layout   *layout
	// oldTag is 0 if there is no old tuple.
	oldTag   byte
	old, new []value
	// Truncate.
	relations []uint32
	// Logical message.
	transactional   bool
	prefix, content []byte
}

type value struct {
	tag  byte
	data []byte
}

// layout describes the tuples of a relation from here on.
type layout struct {
	identity byte
	fields   []field
}

type field struct {
	name    string
	typeOID uint32
	// inOld says that old tuples carry the field.
	inOld bool
}

// decode allocates only for a Relation message.
func (m *message) decode(data []byte) error {
	in := cursor{rest: data}
	switch m.kind = in.byte(); m.kind {
	case beginMessage:
		m.commit, m.xid = commitMark{lsn: in.lsn(), time: int64(in.uint64())}, in.uint32()
	case commitMessage:
		in.byte()
		m.commit.lsn, m.end, m.commit.time = in.lsn(), in.lsn(), int64(in.uint64())
	case relationMessage:
		m.relation, m.layout = in.uint32(), in.layout()
	case insertMessage, updateMessage, deleteMessage:
		m.decodeRow(&in)
	case truncateMessage:
		count := in.uint32()
		in.byte()
		for m.relations = m.relations[:0]; count > 0 && !in.failed; count-- {
			m.relations = append(m.relations, in.uint32())
		}
	case logicalMessage:
		m.transactional = in.byte()&1 != 0
		in.lsn()
		m.prefix, m.content = in.string(), in.counted()
	case originMessage, typeMessage, streamAbortMessage:
		return nil
	default:
		return fmt.Errorf("the server sent a replication message of the unknown kind %q", m.kind)
	}
	if in.failed || len(in.rest) > 0 {
		return errMalformed
	}
	return nil
}

func (m *message) decodeRow(in *cursor) {
	m.relation, m.oldTag, m.old, m.new = in.uint32(), 0, m.old[:0], m.new[:0]
	tag := in.byte()
	if m.kind != insertMessage && (tag == keyTuple || tag == wholeOldTuple) {
		m.oldTag, m.old = tag, in.tuple(m.old)
		if m.kind == deleteMessage {
			return
		}
		tag = in.byte()
	}
	in.failed = in.failed || tag != newTuple || m.kind == deleteMessage
	m.new = in.tuple(m.new)
}

// cursor reads big-endian fields. Past the end it yields zeros and remembers the failure.
type cursor struct {
	rest   []byte
	failed bool
}

var zeros [8]byte

func (c *cursor) take(size int) []byte {
	if size < 0 || size > len(c.rest) {
		c.rest, c.failed = nil, true
		return zeros[:]
	}
	taken := c.rest[:size]
	c.rest = c.rest[size:]
	return taken
}

func (c *cursor) byte() byte      { return c.take(1)[0] }
func (c *cursor) uint16() uint16  { return binary.BigEndian.Uint16(c.take(2)) }
func (c *cursor) uint32() uint32  { return binary.BigEndian.Uint32(c.take(4)) }
func (c *cursor) uint64() uint64  { return binary.BigEndian.Uint64(c.take(8)) }
func (c *cursor) lsn() LSN        { return LSN(c.uint64()) }
func (c *cursor) counted() []byte { return c.take(int(int32(c.uint32()))) }

func (c *cursor) string() []byte {
	text := c.take(bytes.IndexByte(c.rest, 0))
	c.byte()
	return text
}

func (c *cursor) tuple(values []value) []value {
	const tagAndLength = 5
	count := c.uint16()
	rest := c.rest // Going through the cursor would cost more than the rest of a cell's way to the log.
	for ; count > 0 && len(rest) > 0; count-- {
		if tag := rest[0]; tag == nullValue || tag == unchangedValue {
			values, rest = append(values, value{tag: tag}), rest[1:]
		} else if tag != textValue && tag != binaryValue || len(rest) < tagAndLength {
			break
		} else if end := tagAndLength + uint64(binary.BigEndian.Uint32(rest[1:])); end <= uint64(len(rest)) {
			values, rest = append(values, value{tag, rest[tagAndLength:end]}), rest[end:]
		} else {
			break
		}
	}
	c.rest, c.failed = rest, c.failed || count > 0
	return values
}

func (c *cursor) layout() *layout {
	c.string() // The schema and the name: relations are known by their OID.
	c.string()
	read := &layout{identity: c.byte()}
	for count := c.uint16(); count > 0 && !c.failed; count-- {
		read.fields = append(read.fields, field{inOld: c.byte()&1 != 0, name: string(c.string()), typeOID: c.uint32()})
		c.uint32() // The type's modifier.
	}
	return read
}
