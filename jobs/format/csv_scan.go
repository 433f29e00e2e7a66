package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// csvScanner splits records. Unlike encoding/csv it tells "" from an empty
// field, keeps a quoted \r\n, and allocates nothing.
type csvScanner struct {
	*lines
	delimiter, null []byte
	quote           byte
	// spaced says that a space follows each delimiter.
	spaced bool
	// raw and text hold a record that has quotes, as it is and without them.
	raw, text []byte
	ends      []int
}

func (s *csvScanner) cut(line []byte) (before, after []byte, found bool) {
	if len(s.delimiter) > 1 {
		return bytes.Cut(line, s.delimiter)
	}
	switch at := bytes.IndexByte(line, s.delimiter[0]); {
	case at < 0:
		return line, nil, false
	case s.spaced:
		return line[:at], bytes.TrimPrefix(line[at+1:], []byte(" ")), true
	default:
		return line[:at], line[at+1:], true
	}
}

func (s *csvScanner) bare(text []byte) field {
	if len(text) == len(s.null) && bytes.Equal(text, s.null) {
		return field{}
	}
	return field{text, isText}
}

func (s *csvScanner) scan(into *record) error {
	line, err := s.next()
	if err != nil {
		return err
	}
	into.line, into.raw, into.fields = s.number, trimEnding(line), into.fields[:0]
	if bytes.IndexByte(into.raw, s.quote) >= 0 {
		return s.scanQuoted(line, into)
	}
	for rest, more := into.raw, true; more; {
		var text []byte
		text, rest, more = s.cut(rest)
		into.fields = append(into.fields, s.bare(text))
	}
	return nil
}

func (s *csvScanner) trimSpaces(text []byte) []byte {
	for len(text) > 0 && text[0] == ' ' && s.delimiter[0] != ' ' {
		text = text[1:]
	}
	return text
}

func (s *csvScanner) scanQuoted(line []byte, into *record) (err error) {
	s.raw, s.text, s.ends = append(s.raw[:0], line...), s.text[:0], s.ends[:0]
	for more := true; more; {
		var text []byte
		if opening := s.trimSpaces(line); len(opening) > 0 && opening[0] == s.quote {
			if line, err = s.unquote(opening[1:], into.line); err != nil {
				return err
			}
			if text, line, more = s.cut(line); !isBlank(text) {
				into.problem = fmt.Sprintf("field %d goes on after its closing quote: double each quote inside it, or set quote: none", len(s.ends)+1)
			}
			into.fields = append(into.fields, field{form: isText})
		} else {
			if text, line, more = s.cut(line); !more {
				text = trimEnding(text)
			}
			s.text, into.fields = append(s.text, text...), append(into.fields, s.bare(text))
		}
		s.ends = append(s.ends, len(s.text))
	}
	start := 0
	for i, end := range s.ends {
		into.fields[i].data, start = s.text[start:end], end
	}
	into.raw = trimEnding(s.raw)
	return nil
}

// unquote adds a quoted field to the text, and returns what follows its closing quote.
func (s *csvScanner) unquote(line []byte, first int64) (rest []byte, err error) {
	for {
		switch at := bytes.IndexByte(line, s.quote); {
		case at < 0:
			s.text = append(s.text, line...)
			if line, err = s.next(); errors.Is(err, io.EOF) || s.limited && len(s.text) > maxRecord {
				return nil, fmt.Errorf("line %d: a quote is never closed: close it, or set quote: none", first)
			} else if err != nil {
				return nil, err
			}
			s.raw = append(s.raw, line...)
		case at+1 < len(line) && line[at+1] == s.quote:
			s.text, line = append(s.text, line[:at+1]...), line[at+2:]
		default:
			s.text = append(s.text, line[:at]...)
			return line[at+1:], nil
		}
	}
}
