package format

import (
	"bufio"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"tailrace/internal/textfile"
)

// xmlScanner adds to encoding/xml a limit on a token's size, and the rule for line ends in attributes.
type xmlScanner struct {
	tokens *xml.Decoder
	input  *bufio.Reader
	// raw is what has been read since the last token.
	raw   []byte
	names []xml.Name
}

var (
	errLongToken = fmt.Errorf("a tag or text is longer than %d MiB", maxRecord>>20)
	asSpaces     = strings.NewReplacer("\r\n", " ", "\r", " ", "\n", " ", "\t", " ")
)

// start lets a byte order mark overrule the declaration, which editors leave as it is when they change the encoding.
func (s *xmlScanner) start(input io.Reader, encoding string) error {
	s.input = bufio.NewReaderSize(input, readBuffer)
	first, err := s.input.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	recodes := encoding == "" && len(first) == 1 && first[0] < utf8.RuneSelf
	s.tokens = xml.NewDecoder(s)
	s.tokens.CharsetReader = func(charset string, _ io.Reader) (io.Reader, error) {
		if !recodes || strings.HasPrefix(strings.ToLower(charset), "utf") {
			return s, nil
		}
		recodes = false
		return s, s.decode(charset)
	}
	return s.decode(encoding)
}

func (s *xmlScanner) decode(encoding string) error {
	text, err := textfile.Decode(s.input, encoding)
	s.input = bufio.NewReaderSize(text, readBuffer)
	return err
}

// Read makes the scanner an [io.Reader]. The decoder calls only ReadByte.
func (s *xmlScanner) Read(into []byte) (int, error) { return s.input.Read(into) }

func (s *xmlScanner) ReadByte() (byte, error) {
	if len(s.raw) > maxRecord {
		return 0, errLongToken
	}
	next, err := s.input.ReadByte()
	s.raw = append(s.raw, next)
	return next, err
}

func (s *xmlScanner) offset() int64 { return s.tokens.InputOffset() }

func (s *xmlScanner) line() int64 {
	line, _ := s.tokens.InputPos()
	return int64(line)
}

// repeated finds a name that two attributes have.
func (s *xmlScanner) repeated(attributes []xml.Attr) (name string, found bool) {
	s.names = s.names[:0]
	for _, attribute := range attributes {
		s.names = append(s.names, attribute.Name)
	}
	slices.SortFunc(s.names, func(a, b xml.Name) int {
		return cmp.Or(strings.Compare(a.Local, b.Local), strings.Compare(a.Space, b.Space))
	})
	for i := 1; i < len(s.names); i++ {
		if s.names[i] == s.names[i-1] {
			return s.names[i].Local, true
		}
	}
	return "", false
}

func hasBreaks(attribute xml.Attr) bool { return strings.ContainsAny(attribute.Value, "\n\t") }

// next returns a token that is valid until the next, and io.EOF after the last.
func (s *xmlScanner) next() (xml.Token, error) {
	s.raw = s.raw[:0]
	token, err := s.tokens.RawToken()
	if element, starts := token.(xml.StartElement); starts && slices.ContainsFunc(element.Attr, hasBreaks) {
		// Only the spelling tells these from references such as &#10;. The text before may have taken the <.
		token, err = xml.NewDecoder(strings.NewReader("<" + asSpaces.Replace(strings.TrimPrefix(string(s.raw), "<")))).RawToken()
	}
	if err == nil || errors.Is(err, io.EOF) {
		return token, err
	} else if syntax, malformed := errors.AsType[*xml.SyntaxError](err); malformed {
		err = errors.New(syntax.Msg)
	}
	return nil, fmt.Errorf("line %d: %w", s.line(), err)
}
