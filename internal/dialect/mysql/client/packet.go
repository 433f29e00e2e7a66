package client

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/internal/dialect/mysql"
)

const (
	headerSize = 4
	bufferSize = 256 << 10
)

var errMalformed = errors.New("the server sent a malformed packet")

// Command sends a command of the client protocol.
func (c *Conn) Command(payload []byte) error {
	var framed []byte
	for sequence, size := 0, wire.MaxPayloadLen; size == wire.MaxPayloadLen; sequence++ {
		size = min(len(payload), wire.MaxPayloadLen)
		framed = append(binary.LittleEndian.AppendUint32(framed, uint32(size|sequence<<24)), payload[:size]...)
		payload = payload[size:]
	}
	_, err := c.socket.Write(framed)
	return err
}

// Packet returns the next packet, which is never empty and is valid until the
// next call. An error packet comes back as an error.
func (c *Conn) Packet() ([]byte, error) {
	const messageStart = 9 // after the marker, the number, '#' and the SQLSTATE
	packet, err := c.packets.next()
	switch {
	case err != nil:
		c.Close()
		return nil, fmt.Errorf("the connection was lost: %w", err)
	case len(packet) > 0 && packet[0] != wire.ERR_HEADER:
		return packet, nil
	case len(packet) < messageStart:
		return nil, errMalformed
	default:
		return nil, mysql.Classify(&wire.MyError{
			Code: binary.LittleEndian.Uint16(packet[1:]), State: string(packet[4:messageStart]), Message: string(packet[messageStart:]),
		})
	}
}

// Ready reports whether [Conn.Packet] would return without waiting.
func (c *Conn) Ready() bool {
	unread := c.packets.unread
	return len(unread) >= headerSize && len(unread) >= headerSize+payloadSize(unread)
}

// IsEOF reports whether a packet ends a run of rows or events.
func IsEOF(packet []byte) bool { return packet[0] == wire.EOF_HEADER && len(packet) < 9 }

func payloadSize(header []byte) int { return int(binary.LittleEndian.Uint32(header) & 0xffffff) }

type packetReader struct {
	source         io.Reader
	buffer, unread []byte
}

func (r *packetReader) next() ([]byte, error) {
	var joined []byte
	for {
		if err := r.fill(headerSize); err != nil {
			return nil, err
		}
		size := payloadSize(r.unread)
		if err := r.fill(headerSize + size); err != nil {
			return nil, err
		}
		payload := r.unread[headerSize : headerSize+size]
		r.unread = r.unread[headerSize+size:]
		if size < wire.MaxPayloadLen && joined == nil {
			return payload, nil
		}
		if joined = append(joined, payload...); size < wire.MaxPayloadLen {
			return joined, nil
		}
	}
}

func (r *packetReader) fill(size int) error {
	if len(r.unread) >= size {
		return nil
	}
	if len(r.buffer) < size {
		r.buffer = make([]byte, size+bufferSize)
	}
	held := copy(r.buffer, r.unread)
	for held < size {
		n, err := r.source.Read(r.buffer[held:])
		if held += n; err != nil && held < size {
			r.unread = nil
			return err
		}
	}
	r.unread = r.buffer[:held]
	return nil
}
