package publish

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/internal/durable"
)

const (
	magic         = "TAILRACE"
	formatVersion = 1
	preambleSize  = len(magic) + 8 + checksumSize

	segmentSuffix = ".log"
	// draftName holds a new segment until it is whole.
	draftName = "segment.new"
	markName  = "synced"
	lockName  = "lock"
	markSize  = 12 + checksumSize

	fileMode = 0o600
)

// description is what a segment says about itself.
type description struct {
	ID    string            `json:"id"`
	Start change.Checkpoint `json:"start"`
}

func segmentName(start change.Offset) string { return fmt.Sprintf("%020d%s", start, segmentSuffix) }

func segmentPath(dir string, start change.Offset) string {
	return filepath.Join(dir, segmentName(start))
}

// listSegments returns the starts of the segments, in order.
func listSegments(dir string) ([]change.Offset, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var starts []change.Offset
	for _, entry := range entries {
		start, err := strconv.ParseUint(strings.TrimSuffix(entry.Name(), segmentSuffix), 10, 64)
		if err == nil && entry.Name() == segmentName(change.Offset(start)) {
			starts = append(starts, change.Offset(start))
		}
	}
	return starts, nil
}

func encodeSegmentHeader(about description) ([]byte, place, error) {
	text, err := json.Marshal(about)
	preamble := binary.BigEndian.AppendUint32([]byte(magic), formatVersion)
	preamble = binary.BigEndian.AppendUint32(preamble, uint32(len(text)))
	header := appendSealed(appendSealed(nil, preamble), text)
	return header, place{at: int64(len(header)), chain: checksum(text)}, err
}

// decodeSegmentHeader returns a segment's description and where its frames begin.
func decodeSegmentHeader(file io.ReaderAt) (about description, frames place, err error) {
	preamble, err := readSealed(file, 0, int64(preambleSize))
	if err != nil {
		return about, frames, err
	}
	switch version := binary.BigEndian.Uint32(preamble[len(magic):]); {
	case string(preamble[:len(magic)]) != magic || version == 0:
		return about, frames, fmt.Errorf("%w: this is not a segment", ErrDamaged)
	case version > formatVersion:
		return about, frames, fmt.Errorf("%w (format %d; this one reads up to %d): upgrade Tailrace", ErrNewerFormat, version, formatVersion)
	}
	size := int64(binary.BigEndian.Uint32(preamble[len(magic)+4:])) + checksumSize
	text, err := readSealed(file, int64(preambleSize), size)
	if err != nil {
		return about, frames, err
	}
	if err := json.Unmarshal(text, &about); err != nil {
		return about, frames, fmt.Errorf("%w: the segment's description: %w", ErrDamaged, err)
	}
	return about, place{at: int64(preambleSize) + size, chain: checksum(text)}, nil
}

func readSealed(file io.ReaderAt, at, size int64) ([]byte, error) {
	sealed, err := io.ReadAll(io.NewSectionReader(file, at, size))
	if err != nil {
		return nil, err
	}
	if int64(len(sealed)) == size {
		if data, intact := unseal(sealed); intact {
			return data, nil
		}
	}
	return nil, fmt.Errorf("%w: the segment's header is incomplete or fails its checksum", ErrDamaged)
}

// createSegment makes an empty segment durable and returns where its frames begin.
func createSegment(dir string, about description) (place, error) {
	header, frames, err := encodeSegmentHeader(about)
	if err != nil {
		return frames, err
	}
	path, draft := segmentPath(dir, about.Start.Offset), filepath.Join(dir, draftName)
	// A roll that failed may have got this far, and readers may have that file open.
	if _, err := os.Stat(path); err == nil {
		return frames, durable.Sync(dir)
	}
	if err := os.WriteFile(draft, header, fileMode); err != nil {
		return frames, err
	}
	if err := durable.Sync(draft); err != nil {
		return frames, err
	}
	if err := os.Rename(draft, path); err != nil {
		return frames, err
	}
	return frames, durable.Sync(dir)
}

func encodeMark(synced change.Offset) []byte {
	return appendSealed(nil, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, formatVersion), uint64(synced)))
}

// readMark returns an offset that has certainly been synced: 0 if the mark is missing or torn.
func readMark(dir string) (change.Offset, error) {
	// A read that overlaps the daemon's write can be torn, and the next one is not.
	for range 3 {
		sealed, err := os.ReadFile(filepath.Join(dir, markName))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return 0, err
		}
		if len(sealed) != markSize {
			break
		}
		if mark, intact := unseal(sealed); intact && binary.BigEndian.Uint32(mark) == formatVersion {
			return change.Offset(binary.BigEndian.Uint64(mark[4:])), nil
		}
	}
	return 0, nil
}
