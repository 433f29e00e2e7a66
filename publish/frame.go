package publish

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/s2"

	"tailrace/change"
)

const (
	frameHeaderSize = 21
	checksumSize    = 4

	// maxRecordSize leaves room in an S2 block for the rest of a frame.
	maxRecordSize = math.MaxUint32 - 64<<20
	// maxIdleBuffer is the most that a buffer keeps after an outsize row.
	maxIdleBuffer = 8 << 20
)

type frameFlags uint8

const (
	endsInCommit frameFlags = 1 << iota
	changesCatalog
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// errTorn says that a frame is incomplete or fails a checksum. Whether that is
// damage depends on whether it had been synced.
var errTorn = errors.New("a frame is incomplete or fails its checksum")

// place is a boundary between frames of a segment.
type place struct {
	at int64
	// chain is the checksum that the next frame's continues.
	chain uint32
}

type frameHeader struct {
	size       uint32
	flags      frameFlags
	last       change.Offset
	payloadSum uint32
	end        place
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

func appendSealed(dst, data []byte) []byte {
	return binary.BigEndian.AppendUint32(append(dst, data...), checksum(data))
}

// unseal splits off the checksum that ends sealed, and checks it.
func unseal(sealed []byte) (data []byte, intact bool) {
	data = sealed[:len(sealed)-checksumSize]
	return data, checksum(data) == binary.BigEndian.Uint32(sealed[len(data):])
}

// resize returns size bytes of unspecified content, in buffer if that suits.
func resize(buffer []byte, size int) []byte {
	if cap(buffer) > maxIdleBuffer && size < cap(buffer)/2 {
		buffer = nil
	}
	return slices.Grow(buffer[:0], size)[:size]
}

// encodeFrame overwrites buffer with the frame that follows start.
func encodeFrame(buffer []byte, start place, flags frameFlags, last change.Offset, records []byte) (frame []byte, end place) {
	frame = resize(buffer, frameHeaderSize+s2.MaxEncodedLen(len(records)))
	payload := s2.Encode(frame[frameHeaderSize:], records) //nolint:staticcheck // A block of its successor, MinLZ, holds 8 MB, and a row can be larger.
	header := binary.BigEndian.AppendUint32(frame[:0], uint32(len(payload)))
	header = binary.BigEndian.AppendUint64(append(header, byte(flags)), uint64(last))
	header = binary.BigEndian.AppendUint32(header, checksum(payload))
	chain := crc32.Update(start.chain, castagnoli, header)
	binary.BigEndian.PutUint32(frame[len(header):], chain)
	frame = frame[:frameHeaderSize+len(payload)]
	return frame, place{at: start.at + int64(len(frame)), chain: chain}
}

// frameDecoder reads frames into buffers that it reuses.
type frameDecoder struct {
	head             [frameHeaderSize]byte
	payload, records []byte
}

// header reads the header at start. It returns io.EOF if the file ends there.
func (d *frameDecoder) header(file io.ReaderAt, start place) (frameHeader, error) {
	if n, err := file.ReadAt(d.head[:], start.at); n == 0 {
		return frameHeader{}, err
	} else if n < frameHeaderSize {
		return frameHeader{}, tornIfShort(err)
	}
	chain := crc32.Update(start.chain, castagnoli, d.head[:frameHeaderSize-checksumSize])
	if chain != binary.BigEndian.Uint32(d.head[frameHeaderSize-checksumSize:]) {
		return frameHeader{}, errTorn
	}
	size := binary.BigEndian.Uint32(d.head[:])
	return frameHeader{
		size:       size,
		flags:      frameFlags(d.head[4]),
		last:       change.Offset(binary.BigEndian.Uint64(d.head[5:])),
		payloadSum: binary.BigEndian.Uint32(d.head[13:]),
		end:        place{at: start.at + frameHeaderSize + int64(size), chain: chain},
	}, nil
}

// body reads a frame's records, which are valid until the next call.
func (d *frameDecoder) body(file io.ReaderAt, header frameHeader) ([]byte, error) {
	d.payload = resize(d.payload, int(header.size))
	if n, err := file.ReadAt(d.payload, header.end.at-int64(header.size)); n < len(d.payload) {
		return nil, tornIfShort(err)
	}
	if checksum(d.payload) != header.payloadSum {
		return nil, errTorn
	}
	size, err := s2.DecodedLen(d.payload)
	if err == nil {
		d.records, err = s2.Decode(resize(d.records, size), d.payload)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return d.records, nil
}

func tornIfShort(err error) error {
	if errors.Is(err, io.EOF) {
		return errTorn
	}
	return err
}
