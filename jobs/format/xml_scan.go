package format

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tailrace/internal/spelling"
	"tailrace/internal/textfile"
)

type xmlToken uint8

const (
	// otherToken is a comment, a declaration or an instruction.
	otherToken xmlToken = iota
	startToken
	endToken
	textToken
)

// xmlScanner splits a document into tokens, each of which is valid until the next. It is
// several times as fast as encoding/xml, to which it leaves all but tags and text.
type xmlScanner struct {
	input io.Reader
	// recodes says that the document's declaration decides its encoding.
	recodes bool
	// buffer starts at the offset base. Its tokens have been taken up to at, and its line breaks counted up to counted.
	buffer       []byte
	at, counted  int
	base, breaks int64
	ended        bool
	// closes says that the last tag was its own end too.
	closes bool

	name, text []byte
	attributes []xmlAttribute
	// decoded holds the values that differ from their spelling.
	decoded []byte
}

type xmlAttribute struct{ name, value []byte }

var (
	errShort = errors.New("the file ends before the document does")
	errTag   = errors.New("a tag is malformed")

	isNameByte, isPlainByte = func() (name, plain [256]bool) {
		for b := range 256 {
			name[b] = b >= utf8.RuneSelf || 'a' <= b|0x20 && b|0x20 <= 'z' || strings.IndexByte("0123456789_:.-", byte(b)) >= 0
			plain[b] = ' ' <= b && b < utf8.RuneSelf && strings.IndexByte("&<]", byte(b)) < 0 || b == '\n' || b == '\t'
		}
		return name, plain
	}()
	entities = map[string]rune{"lt": '<', "gt": '>', "amp": '&', "apos": '\'', "quot": '"'}
)

// start lets a byte order mark overrule the declaration, which editors leave as it is when they change the encoding.
func (s *xmlScanner) start(input io.Reader, encoding string) (err error) {
	var first [1]byte
	count, err := io.ReadFull(input, first[:])
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	s.recodes = encoding == "" && first[0] < utf8.RuneSelf
	s.input, err = textfile.Decode(io.MultiReader(bytes.NewReader(first[:count]), input), encoding)
	return err
}

func (s *xmlScanner) offset() int64 { return s.base + int64(s.at) }

func (s *xmlScanner) line() int64 {
	s.breaks, s.counted = s.breaks+int64(bytes.Count(s.buffer[s.counted:s.at], []byte("\n"))), s.at
	return s.breaks + 1
}

// next returns io.EOF after the last token.
func (s *xmlScanner) next() (xmlToken, error) {
	if s.closes {
		s.closes = false
		return endToken, nil
	}
	for {
		s.decoded = s.decoded[:0]
		token, length, err := s.scan(s.buffer[s.at:])
		switch {
		case err == nil:
			s.at += length
			return token, nil
		case s.ended && s.at == len(s.buffer):
			return otherToken, io.EOF
		case s.ended || !errors.Is(err, errShort):
			return otherToken, fmt.Errorf("line %d: %w", s.line(), err)
		}
		if err := s.fill(); err != nil {
			return otherToken, err
		}
	}
}

func (s *xmlScanner) fill() error {
	rest := s.buffer[s.at:]
	if line := s.line(); len(rest) > maxRecord {
		return fmt.Errorf("line %d: a tag or text is longer than %d MiB", line, maxRecord>>20)
	}
	s.buffer = slices.Grow(append(s.buffer[:0], rest...), max(len(rest), readBuffer/4))
	s.base, s.at, s.counted = s.offset(), 0, 0
	for len(s.buffer) < cap(s.buffer) && !s.ended {
		count, err := s.input.Read(s.buffer[len(s.buffer):cap(s.buffer)])
		if s.buffer, s.ended = s.buffer[:len(s.buffer)+count], errors.Is(err, io.EOF); err != nil && !s.ended {
			return err
		}
	}
	return nil
}

// scan takes the token that data starts with, or fails with errShort.
func (s *xmlScanner) scan(data []byte) (_ xmlToken, length int, err error) {
	const opening, closing = "<![CDATA[", "]]>"
	switch {
	case len(data) > 0 && data[0] != '<':
		if length = bytes.IndexByte(data, '<'); length < 0 && s.ended {
			length = len(data)
		} else if length < 0 {
			return otherToken, 0, errShort
		}
		s.text, err = s.decode(data[:length], textToken)
		return textToken, length, err
	case len(data) < len("<a>"):
		return otherToken, 0, errShort
	case data[1] == '/':
		var rest []byte
		if s.name, rest, err = cutName(data[2:]); err == nil && rest[0] != '>' {
			err = errTag
		}
		return endToken, len(data) - len(rest) + 1, err
	case data[1] != '!' && data[1] != '?':
		rest, err := s.scanStart(data[1:])
		return startToken, len(data) - len(rest), err
	case bytes.HasPrefix(data, []byte(opening)):
		if length = bytes.Index(data, []byte(closing)); length < 0 {
			return otherToken, 0, errShort
		}
		s.text, err = s.decode(data[len(opening):length], otherToken)
		return textToken, length + len(closing), err
	default:
		length, err = s.scanOther(data)
		return otherToken, length, err
	}
}

func skipSpaces(data []byte) []byte {
	for len(data) > 0 && (data[0] == ' ' || data[0] == '\n' || data[0] == '\t' || data[0] == '\r') {
		data = data[1:]
	}
	return data
}

// cutName also passes over the spaces after the name. The rest is not empty.
func cutName(data []byte) (name, rest []byte, _ error) {
	end, bits := 0, byte(0)
	for ; end < len(data) && isNameByte[data[end]]; end++ {
		bits |= data[end]
	}
	switch name, rest = data[:end], skipSpaces(data[end:]); {
	case len(rest) == 0:
		return nil, nil, errShort
	case end == 0 || name[0] <= '9':
		return nil, nil, errTag
	case bits >= utf8.RuneSelf && !utf8.Valid(name):
		return nil, nil, spelling.ErrEncoding
	}
	return name, rest, nil
}

func (s *xmlScanner) scanStart(data []byte) (rest []byte, err error) {
	s.attributes = s.attributes[:0]
	for s.name, rest, err = cutName(data); err == nil; {
		switch {
		case len(rest) == 0 || len(rest) == 1 && rest[0] == '/':
			return nil, errShort
		case rest[0] == '>':
			return rest[1:], nil
		case rest[0] == '/' && rest[1] == '>':
			s.closes = true
			return rest[2:], nil
		}
		rest, err = s.scanAttribute(rest)
	}
	return nil, err
}

func (s *xmlScanner) scanAttribute(data []byte) ([]byte, error) {
	name, rest, err := cutName(data)
	if err != nil {
		return nil, err
	}
	quoted := skipSpaces(rest[1:])
	if len(quoted) == 0 {
		return nil, errShort
	} else if rest[0] != '=' || quoted[0] != '"' && quoted[0] != '\'' {
		return nil, errors.New(`an attribute is not written as name="value"`)
	}
	value, rest, closed := bytes.Cut(quoted[1:], quoted[:1])
	if !closed {
		return nil, errShort
	}
	value, err = s.decode(value, startToken)
	s.attributes = append(s.attributes, xmlAttribute{name, value})
	return skipSpaces(rest), err
}

// decode checks the characters of a text, of an attribute, or else of a CDATA section, and replaces references and line ends.
// In an attribute, XML takes a line end or a tab for a space.
func (s *xmlScanner) decode(raw []byte, within xmlToken) (_ []byte, err error) {
	start, copied := len(s.decoded), 0
	for at := 0; at < len(raw); {
		if isPlainByte[raw[at]] && (raw[at] >= ' ' || within != startToken) {
			at++
			continue
		}
		character, size := utf8.DecodeRune(raw[at:])
		replaced := character == '&' && within != otherToken
		switch {
		case character == utf8.RuneError && size == 1:
			return nil, spelling.ErrEncoding
		case character == '<' && within == startToken, within == textToken && bytes.HasPrefix(raw[at:], []byte("]]>")):
			return nil, errors.New("a < or > needs to be written &lt; or &gt;")
		case character == '\r' || character == '\n' || character == '\t':
			if character, replaced = '\n', true; within == startToken {
				character = ' '
			}
			if bytes.HasPrefix(raw[at:], []byte("\r\n")) {
				size++
			}
		case replaced:
			if character, size, err = cutReference(raw[at:]); err != nil {
				return nil, err
			}
		}
		if character < ' ' && !strings.ContainsRune("\t\n\r", character) || character|1 == 0xFFFF || !utf8.ValidRune(character) {
			return nil, fmt.Errorf("XML does not allow the character %U", character)
		} else if replaced {
			s.decoded, copied = utf8.AppendRune(append(s.decoded, raw[copied:at]...), character), at+size
		}
		at += size
	}
	if copied == 0 {
		return raw, nil
	}
	s.decoded = append(s.decoded, raw[copied:]...)
	return s.decoded[start:], nil
}

func cutReference(raw []byte) (character rune, size int, _ error) {
	name, _, closed := bytes.Cut(raw[1:], []byte(";"))
	character, known := entities[string(name)]
	if digits, numeric := bytes.CutPrefix(name, []byte("#")); numeric {
		base := 10
		if hex, isHex := bytes.CutPrefix(digits, []byte("x")); isHex {
			digits, base = hex, 16
		}
		number, err := strconv.ParseUint(string(digits), base, 31)
		character, known = rune(number), err == nil
	}
	if !known || !closed {
		return 0, 0, errors.New("an & starts no entity of XML's own: write it &amp;")
	}
	return character, len(name) + len("&;"), nil
}

func (s *xmlScanner) scanOther(data []byte) (length int, err error) {
	var charset string
	tokens := xml.NewDecoder(bytes.NewReader(data))
	tokens.CharsetReader = func(name string, input io.Reader) (io.Reader, error) {
		charset = name
		return input, nil
	}
	_, err = tokens.RawToken()
	length = int(tokens.InputOffset())
	if syntax, malformed := errors.AsType[*xml.SyntaxError](err); malformed && length == len(data) {
		return 0, errShort
	} else if malformed {
		return 0, errors.New(syntax.Msg)
	} else if err == nil && s.recodes && charset != "" && !strings.HasPrefix(strings.ToLower(charset), "utf") {
		s.buffer, s.ended, s.recodes = s.buffer[:s.at+length], false, false
		s.input, err = textfile.Decode(io.MultiReader(bytes.NewReader(bytes.Clone(data[length:])), s.input), charset)
	}
	return length, err
}
