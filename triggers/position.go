package triggers

import (
	"encoding/binary"

	"tailrace/change"
	"tailrace/internal/fault"
)

const (
	// positionFormat comes first, and covers the engines' marks too.
	positionFormat = "trigger1"
	positionHeader = len(positionFormat) + 8
)

// position is a [change.Position] taken apart.
type position struct {
	// serial counts the reader's commits.
	serial uint64
	mark   Mark
}

func (p position) encode() change.Position {
	return append(binary.BigEndian.AppendUint64([]byte(positionFormat), p.serial), p.mark...)
}

func decodePosition(encoded change.Position) (position, error) {
	if len(encoded) == 0 {
		return position{}, nil
	}
	if len(encoded) < positionHeader || string(encoded[:len(positionFormat)]) != positionFormat {
		return position{}, fault.Setting("the state directory was written by log capture or by a later version of Tailrace: " +
			"go back to that, or run `tailrace teardown` with it and use a new state directory")
	}
	return position{binary.BigEndian.Uint64(encoded[len(positionFormat):]), Mark(encoded[positionHeader:])}, nil
}

// Cut is the state that the log reached with the reader's commit number Serial.
type Cut struct {
	TableReader
	Serial uint64
}

// Contains implements [capture.Snapshot].
func (c Cut) Contains(encoded change.Position) bool {
	p, err := decodePosition(encoded)
	return err == nil && p.serial <= c.Serial
}
