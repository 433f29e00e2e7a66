package kafka

import (
	"encoding/binary"
	"fmt"
	"iter"

	"tailrace/internal/fault"
	"tailrace/publish"
)

const (
	formatVersion = 2
	headerSize    = 18
	continuedFlag = 128
)

// kind says what a message means. The values are stored.
type kind uint8

const (
	// tombstone is a record with no value.
	tombstone kind = iota
	claim
	records
	abort
	checkpoint
	value
	release
	request
	taken
	hangUp
	reply
	success
	failure
	forgotten
)

// message is one record of a topic.
type message struct {
	key  string
	kind kind
	// continued says that the next message has more of the same body.
	continued bool
	epoch     int64
	sequence  uint64
	body      []byte
	// at is the Kafka offset of a message that was read.
	at int64
}

func (m *message) size() int {
	const recordOverhead = 32
	return len(m.key) + headerSize + len(m.body) + recordOverhead
}

func (m *message) encode() []byte {
	if m.kind == tombstone {
		return nil
	}
	encoded := append(make([]byte, 0, headerSize+len(m.body)), formatVersion, byte(m.kind))
	if m.continued {
		encoded[1] |= continuedFlag
	}
	encoded = binary.BigEndian.AppendUint64(encoded, uint64(m.epoch))
	return append(binary.BigEndian.AppendUint64(encoded, m.sequence), m.body...)
}

func (m *message) decode(encoded []byte) error {
	// Text is what strangers write, and no version will ever be that high.
	const firstForeign = ' '
	switch {
	case len(encoded) == 0:
		return nil
	case encoded[0] > formatVersion && encoded[0] < firstForeign:
		return fault.Setting("%w (format %d; this one reads up to %d): upgrade Tailrace", publish.ErrNewerFormat, encoded[0], formatVersion)
	case encoded[0] == 0 || encoded[0] > formatVersion || len(encoded) < headerSize:
		return fault.Setting("Tailrace did not write it: give the log a topic of its own")
	}
	m.kind, m.continued = kind(encoded[1]&^continuedFlag), encoded[1]&continuedFlag != 0
	m.epoch, m.sequence, m.body = int64(binary.BigEndian.Uint64(encoded[2:])), binary.BigEndian.Uint64(encoded[10:]), encoded[headerSize:]
	return nil
}

// pieces cuts the body into messages of up to limit bytes, and numbers them from *next on.
func (m message) pieces(limit int, next *uint64) iter.Seq[message] {
	return func(yield func(message) bool) {
		rest := m.body
		m.body = nil
		room := limit - m.size()
		for m.continued = true; m.continued; {
			size := min(len(rest), room)
			m.body, rest, m.continued, m.sequence = rest[:size], rest[size:], size < len(rest), *next
			if *next++; !yield(m) {
				return
			}
		}
	}
}

// joiner puts numbered pieces together again.
type joiner struct {
	next    uint64
	partial []byte
}

// add reports whether m completes a body, and then gives it all of that. It passes over repeats.
func (j *joiner) add(m *message) (whole bool, err error) {
	if m.sequence < j.next {
		return false, nil
	} else if m.sequence > j.next {
		return false, fmt.Errorf("%w: records are missing before Kafka offset %d", publish.ErrDamaged, m.at)
	}
	if j.next++; m.continued || j.partial != nil {
		j.partial = append(j.partial, m.body...)
		m.body = j.partial
	}
	if !m.continued {
		j.partial = nil
	}
	return !m.continued, nil
}
