package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"tailrace/internal/spelling"
)

const (
	readBuffer = 256 << 10
	// maxRecord keeps a lost quote or line break from filling the memory. Files with a schema have no limit.
	maxRecord = 128 << 20
)

// lines reads a text file line by line.
type lines struct {
	input *bufio.Reader
	// end is the byte that ends a line, which on old Macs is a carriage return.
	end     byte
	number  int64
	limited bool
	long    []byte
}

func (r *Reader) openLines() (*lines, error) {
	text, err := r.openText()
	if err != nil {
		return nil, err
	}
	size := int64(readBuffer)
	if info, err := r.file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 && !isGzip(r.path) {
		size = min(size, utf8.UTFMax*info.Size()) // That holds it all in any encoding.
	}
	l := &lines{input: bufio.NewReaderSize(text, int(size)), end: '\n', limited: r.written == nil}
	head, err := l.input.Peek(l.input.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch {
	case r.written != nil:
	case bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("\x1f\x8b")) || bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("it is a workbook or an archive: save it as text, or name a gzip file .gz")
	case bytes.IndexByte(head[:min(len(head), 2)], 0) >= 0:
		return nil, errors.New("it looks like UTF-16 with no byte order mark: set encoding to utf-16le or utf-16be")
	case endsWithCarriageReturns(head, r.options.quote()):
		l.end = '\r'
	}
	for range r.options.Skip {
		if _, err := l.next(); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return l, nil
}

func endsWithCarriageReturns(head []byte, quote byte) bool {
	quoted := false
	for i, b := range head {
		switch {
		case (b == '\n' || b == '\r') && !quoted:
			return b == '\r' && !bytes.HasPrefix(bytes.TrimLeft(head[i:], "\r"), []byte("\n"))
		case b == quote:
			quoted = !quoted
		}
	}
	return false
}

// next returns a line with its ending. It is valid until the next call.
func (l *lines) next() ([]byte, error) {
	line, err := l.input.ReadSlice(l.end)
	if errors.Is(err, bufio.ErrBufferFull) {
		for l.long = append(l.long[:0], line...); errors.Is(err, bufio.ErrBufferFull); l.long = append(l.long, line...) {
			if l.limited && len(l.long) > maxRecord {
				return nil, fmt.Errorf("line %d is longer than %d MiB", l.number+1, maxRecord>>20)
			}
			line, err = l.input.ReadSlice(l.end)
		}
		line = l.long
	}
	if err != nil {
		// DOS ends a file with Ctrl-Z.
		if !errors.Is(err, io.EOF) || len(line) == 0 || string(line) == "\x1a" {
			return nil, err
		}
	}
	l.number++
	return line, nil
}

func trimEnding(line []byte) []byte {
	for len(line) > 0 && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
		line = line[:len(line)-1]
	}
	return line
}

func isBlank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }

var badEncoding = spelling.ErrEncoding.Error()
