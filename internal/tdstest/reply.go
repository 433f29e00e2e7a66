package tdstest

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
)

const (
	tokenColumns     = 0x81
	tokenError       = 0xaa
	tokenLoginAck    = 0xad
	tokenRow         = 0xd1
	tokenEnvironment = 0xe3
	tokenDone        = 0xfd

	doneMore      = 0x01
	doneError     = 0x02
	doneCount     = 0x10
	doneAttention = 0x20

	// packetSize is the driver's default, and packetBody what fits in it.
	packetSize = 4096
	packetBody = packetSize - headerSize
)

// Reply is the answer to one request: any number of result sets and row
// counts. Rows go out as they are added, so a result may be of any size.
type Reply struct {
	conn net.Conn
	ctx  context.Context
	// packet is what has not been sent yet.
	packet, framed []byte
	types          []wireType
	// status and count are those of the DONE token that ends the current result.
	status uint16
	count  int64
	// ended says that the reply has no DONE token.
	ended bool
	err   error
}

// Context ends when the client cancels the request or hangs up.
func (r *Reply) Context() context.Context { return r.ctx }

// Columns starts a result set. It panics on a type that it does not know.
func (r *Reply) Columns(columns ...Column) {
	r.nextResult()
	r.types = r.types[:0]
	r.packet = appendNumber(append(r.packet, tokenColumns), uint64(len(columns)), 2)
	for _, column := range columns {
		wire := parseType(column.Type)
		r.types = append(r.types, wire)
		r.packet = append(r.packet, 0, 0, 0, 0, 1, 0) // no user type; nullable
		r.packet = appendName(wire.appendInfo(r.packet), column.Name)
	}
}

// Row adds a row to the result set. It fails once the client has gone or cancelled.
func (r *Reply) Row(values ...Value) error {
	if len(values) != len(r.types) {
		return fmt.Errorf("a row has %d values for %d columns", len(values), len(r.types))
	}
	row := append(r.packet, tokenRow)
	for i, value := range values {
		var err error
		if row, err = r.types[i].appendValue(row, value); err != nil {
			return fmt.Errorf("column %d: %w", i+1, err)
		}
	}
	r.packet = row
	r.count++
	if len(r.packet) < 16*packetBody {
		return nil
	}
	whole := (len(r.packet) - 1) / packetBody * packetBody
	r.send(r.packet[:whole], false)
	r.packet = r.packet[:copy(r.packet, r.packet[whole:])]
	if r.err != nil {
		return r.err
	}
	return r.ctx.Err()
}

// Table adds a whole result set.
func (r *Reply) Table(columns []Column, rows ...[]Value) error {
	r.Columns(columns...)
	for _, row := range rows {
		if err := r.Row(row...); err != nil {
			return err
		}
	}
	return nil
}

// Affected adds the row count of a statement.
func (r *Reply) Affected(rows int64) {
	r.nextResult()
	r.count = rows
}

func (r *Reply) nextResult() {
	if r.status != 0 {
		r.done(r.status | doneMore)
	}
	r.status, r.count = doneCount, 0
}

func (r *Reply) done(status uint16) {
	r.packet = appendNumber(append(r.packet, tokenDone), uint64(status), 4)
	r.packet = appendNumber(r.packet, uint64(r.count), 8)
}

func (r *Reply) token(kind byte, body []byte) {
	r.packet = append(appendNumber(append(r.packet, kind), uint64(len(body)), 2), body...)
}

func (r *Reply) fail(e Error) {
	const state, severity = 1, 16
	text := appendUTF16(nil, e.Message)
	body := append(appendNumber(nil, uint64(e.Number), 4), state, severity)
	body = append(appendNumber(body, uint64(len(text)/2), 2), text...)
	r.token(tokenError, append(body, 0, 0, 1, 0, 0, 0)) // no server, no procedure, line 1
	r.status, r.count = doneError, 0
}

func (r *Reply) finish() {
	if !r.ended {
		r.done(r.status)
	}
	r.send(r.packet, true)
}

func (r *Reply) send(data []byte, last bool) {
	r.framed = r.framed[:0]
	for len(data) > 0 {
		size, status := min(len(data), packetBody), byte(0)
		if last && size == len(data) {
			status = 1
		}
		r.framed = binary.BigEndian.AppendUint16(append(r.framed, packetReply, status), uint16(size+headerSize))
		r.framed = append(append(r.framed, 0, 0, 0, 0), data[:size]...)
		data = data[size:]
	}
	if r.err == nil {
		_, r.err = r.conn.Write(r.framed)
	}
}
