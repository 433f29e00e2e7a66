package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"tailrace/change"
)

// span is a field's characters within a line.
type span struct{ start, end int }

func spansOf(columns []Column) ([]span, error) {
	var spans []span
	end := 0
	for _, column := range columns {
		if column.Width == 0 {
			return nil, fmt.Errorf("column %q needs a width", column.Name)
		}
		start := cmp.Or(column.Start, end+1) - 1
		end = start + column.Width
		spans = append(spans, span{start, end})
	}
	return spans, nil
}

type positionalDecoder struct {
	*lines
	spans []span
	null  []byte
	// whole says that the spans are meant to cover the line.
	whole, quoted, keepEmpty bool
	offsets                  []int
}

func (r *Reader) startPositional() error {
	columns := r.options.Columns
	if r.written != nil {
		columns = r.written.Options.Columns
	}
	d := &positionalDecoder{
		null: []byte(r.options.NullText), quoted: r.written != nil && r.written.Quoted, keepEmpty: r.options.KeepEmptyRows,
		whole: !slices.ContainsFunc(columns, func(c Column) bool { return c.Start > 0 }),
	}
	var err error
	if d.spans, err = spansOf(columns); err != nil {
		return err
	}
	if d.lines, err = r.openLines(); err != nil {
		return err
	}
	for header := orDefault(r.options.Header, false); header; {
		line, err := d.lines.next()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		header = err == nil && isBlank(line)
	}
	r.find(namesOf(columns, func(c Column) string { return c.Name }))
	r.decoder = d
	return nil
}

func (d *positionalDecoder) next(into *record) error {
	line, err := d.lines.next()
	for err == nil && !d.keepEmpty && isBlank(line) {
		line, err = d.lines.next()
	}
	if err != nil {
		return err
	}
	line = trimEnding(line)
	into.line, into.raw, into.fields, d.offsets = d.number, line, into.fields[:0], d.offsets[:0]
	if utf8.RuneCount(line) != len(line) {
		for at, b := range line {
			if utf8.RuneStart(b) {
				d.offsets = append(d.offsets, at)
			}
		}
	}
	switch {
	case !utf8.Valid(line):
		into.problem = badEncoding
	case d.whole && !isBlank(line[d.offset(line, d.spans[len(d.spans)-1].end):]):
		into.problem = "the line is longer than its columns: check the widths, or give a column a start if the rest is to be passed over"
	}
	for _, s := range d.spans {
		switch text := bytes.TrimRight(line[d.offset(line, s.start):d.offset(line, s.end)], " "); {
		case bytes.Equal(text, d.null):
			into.fields = append(into.fields, field{})
		case d.quoted && bytes.HasPrefix(text, []byte(`"`)):
			into.fields = append(into.fields, field{text, isString})
		default:
			into.fields = append(into.fields, field{text, isText})
		}
	}
	return nil
}

// offset finds a character. A short line is one whose last blanks were trimmed.
func (d *positionalDecoder) offset(line []byte, character int) int {
	switch {
	case len(d.offsets) == 0:
		return min(character, len(line))
	case character < len(d.offsets):
		return d.offsets[character]
	default:
		return len(line)
	}
}

// positionalEncoder only measures, if it has no spans.
type positionalEncoder struct {
	spans  []span
	widths []int
	null   []byte
	quoted bool
	text   []byte
}

func (e *positionalEncoder) end(dst []byte) []byte { return append(dst, '\n') }

func (e *positionalEncoder) field(dst []byte, at int, kind change.Kind, text []byte) (_ []byte, err error) {
	switch {
	case text == nil:
		text, kind = e.null, change.Text
	case e.quoted && (len(text) == 0 || text[0] == '"' || text[0] == 0xef || text[len(text)-1] == ' ' || bytes.Equal(text, e.null) || bytes.ContainsFunc(text, unicode.IsControl)):
		if e.text, err = jsontext.AppendQuote(e.text[:0], text); err != nil {
			return dst, err
		}
		text, kind = e.text, change.Text
	case bytes.ContainsAny(text, "\r\n"):
		return dst, errors.New("a positional field cannot hold a line break")
	}
	width := utf8.RuneCount(text)
	if e.spans == nil {
		e.widths[at] = max(e.widths[at], width)
		return dst, nil
	}
	s := e.spans[at]
	room := s.end - s.start - width
	if room < 0 {
		return dst, fmt.Errorf("the value has %d characters, and the width is %d", width, s.end-s.start)
	}
	before := s.start
	if at > 0 {
		before -= e.spans[at-1].end
	}
	if isNumeric(kind) && !e.quoted {
		before, room = before+room, 0
	}
	return appendBlanks(append(appendBlanks(dst, before), text...), room), nil
}

func appendBlanks(dst []byte, count int) []byte {
	for range count {
		dst = append(dst, ' ')
	}
	return dst
}
