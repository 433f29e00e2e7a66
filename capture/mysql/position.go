package mysql

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"tailrace/change"
)

// place is a spot in one server's binlog.
type place struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

func (p place) fileNumber() uint64 {
	n, _ := strconv.ParseUint(p.File[strings.LastIndexByte(p.File, '.')+1:], 10, 32)
	return n
}

func (p place) reached(goal place) bool {
	if p.File == goal.File {
		return p.Offset >= goal.Offset
	}
	return p.fileNumber() > goal.fileNumber()
}

// position is a boundary between two groups of events.
//
// It is stored as a version (1 byte), the epoch (4), the file's number (4), the
// offset (8), the last GTID's number (8), and then in JSON the fields that seldom
// change. The first four fields order positions when compared as bytes.
type position struct {
	// epoch counts the failovers and gaps, after which places start anew.
	epoch  uint32
	offset uint64
	Server string `json:"server"`
	File   string `json:"file"`
	// Created tells the file from a later one of the same name.
	Created uint32 `json:"created"`
	// GTIDs is nil unless every transaction so far had one.
	GTIDs *gtids `json:"gtids,omitempty"`
	// Seeking says that transactions that were read elsewhere may follow this place, so only the GTIDs can resume.
	Seeking bool `json:"seeking,omitempty"`
	// Untriggered is where the binlog ended when the catalog showed that a statement here fired no trigger.
	Untriggered *place `json:"untriggered,omitempty"`
	// Prepared says where each undecided XA transaction begins.
	Prepared map[string]place `json:"prepared,omitempty"`

	// rest caches the JSON. Whoever changes one of its fields clears it.
	rest       []byte
	fileNumber uint64
}

const (
	positionVersion = 1
	orderSize       = 17
	fixedSize       = orderSize + 8
)

func (p *position) place() place { return place{p.File, p.offset} }

func appendOrder(dst []byte, epoch uint32, fileNumber, offset uint64) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, positionVersion), epoch)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(dst, uint32(fileNumber)), offset)
}

func (p *position) appendTo(dst []byte) change.Position {
	if p.rest == nil {
		p.rest, _ = json.Marshal(p) // Strings and numbers always marshal.
		p.fileNumber = p.place().fileNumber()
	}
	var last uint64
	if p.GTIDs != nil {
		last = p.GTIDs.last
	}
	return append(binary.BigEndian.AppendUint64(appendOrder(dst, p.epoch, p.fileNumber, p.offset), last), p.rest...)
}

func parsePosition(stored change.Position) (p position, err error) {
	if len(stored) < fixedSize || stored[0] != positionVersion || json.Unmarshal(stored[fixedSize:], &p) != nil {
		return p, errForeignLog
	}
	p.readFixed(stored)
	return p, nil
}

func (p *position) readFixed(stored change.Position) {
	p.epoch, p.offset = binary.BigEndian.Uint32(stored[1:]), binary.BigEndian.Uint64(stored[9:])
	if p.GTIDs != nil {
		p.GTIDs.last = binary.BigEndian.Uint64(stored[orderSize:])
	}
}
