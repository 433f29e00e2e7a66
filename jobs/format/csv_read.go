package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"tailrace/internal/spelling"
)

const usualDelimiters = ",;\t|"

type csvDecoder struct {
	csvScanner
	// count is the number of fields that each record needs. Further ones must be empty.
	count  int
	header []byte
	// lone is set if one column was presumed, and holds the delimiters that would disprove it.
	lone      string
	keepEmpty bool
	unescape  bool
	emptyRows *int64
}

var excelHint = regexp.MustCompile(`^"?sep=(.)"?[\r\n]`)

func (r *Reader) startCSV() error {
	lines, err := r.openLines()
	if err != nil {
		return err
	}
	o := &r.options
	d := &csvDecoder{keepEmpty: o.KeepEmptyRows, unescape: orDefault(o.EscapeFormulas, false), emptyRows: &r.emptyRows}
	head, _ := lines.input.Peek(lines.input.Size())
	if hint := excelHint.FindSubmatch(head); hint != nil && r.written == nil {
		o.Delimiter = cmp.Or(o.Delimiter, string(hint[1]))
		_, err = lines.next()
	} else if o.Delimiter == "" {
		if o.Delimiter, err = findDelimiter(head, o.quote(), extension(r.path)); o.Delimiter == "" {
			o.Delimiter, d.lone = ",", usualDelimiters
		}
	}
	if err != nil {
		return err
	}
	d.csvScanner = csvScanner{lines: lines, delimiter: []byte(o.Delimiter), null: []byte(o.NullText), quote: o.quote()}
	names := namesOf(o.Columns, Column.from)
	if r.written != nil {
		names = r.written.names()
	}
	if orDefault(o.Header, true) {
		if names, err = d.readHeader(len(o.Columns) > 0, r.written != nil); err != nil {
			return err
		}
	}
	r.find(names)
	r.decoder, d.count = d, len(names)
	return nil
}

// findDelimiter returns the one usual delimiter outside quotes in the first line that is not blank, if any.
func findDelimiter(head []byte, quote byte, extension string) (string, error) {
	var found string
	quoted := false
	for _, b := range bytes.TrimLeft(head, " \r\n") {
		if (b == '\n' || b == '\r') && !quoted {
			break
		} else if b == quote {
			quoted = !quoted
		} else if !quoted && strings.IndexByte(usualDelimiters, b) >= 0 && strings.IndexByte(found, b) < 0 {
			found += string(b)
		}
	}
	if extension == ".tsv" && (found == "" || strings.Contains(found, "\t")) {
		return "\t", nil
	}
	if len(found) > 1 {
		return "", fmt.Errorf("the first line holds each of %q: set delimiter, or skip if the line is a title", found)
	}
	return found, nil
}

func isEmpty(f field) bool { return isBlank(f.data) }

func allEmpty(fields []field) bool {
	return !slices.ContainsFunc(fields, func(f field) bool { return !isEmpty(f) })
}

func (d *csvDecoder) readHeader(declared, exact bool) ([]string, error) {
	var header record
	for allEmpty(header.fields) {
		if err := d.scan(&header); errors.Is(err, io.EOF) {
			return nil, errors.New("it is empty, with not even a header")
		} else if err != nil {
			return nil, err
		}
	}
	if !utf8.Valid(header.raw) {
		header.problem = spelling.ErrEncoding.Error()
	}
	for isEmpty(header.fields[len(header.fields)-1]) {
		header.fields = header.fields[:len(header.fields)-1]
	}
	var names []string
	for i, f := range header.fields {
		if d.unescape {
			f.data = unescapeFormula(f.data)
		}
		if !exact {
			f.data = bytes.TrimSpace(f.data)
		}
		switch names = append(names, string(f.data)); {
		case declared || exact:
		case len(f.data) == 0:
			header.problem = fmt.Sprintf("field %d of the header has no name: declare the columns to read, or set skip if the line is a title", i+1)
		case isNumeral(f.data) && i == 0:
			header.problem = "the header starts with a number, as a row would: declare the columns, with header: false if there is none"
		}
	}
	if header.problem != "" {
		return nil, fmt.Errorf("line %d: %s", header.line, header.problem)
	}
	if !exact && len(names) > 1 {
		d.header = bytes.Clone(header.raw)
		d.spaced = bytes.Count(d.header, []byte(string(d.delimiter)+" ")) == bytes.Count(d.header, d.delimiter)
	}
	return names, nil
}

func isNumeral(text []byte) bool { return len(bytes.Trim(text, "0123456789.-")) == 0 }

func (d *csvDecoder) next(into *record) error {
	for {
		if err := d.scan(into); err != nil {
			return err
		}
		if !isEmpty(into.fields[0]) || d.keepEmpty && len(into.fields) >= d.count || into.problem != "" ||
			!allEmpty(into.fields) || d.count == 1 && len(into.raw) > 0 && into.raw[0] == d.quote || len(d.null) > 0 && bytes.Contains(into.raw, d.null) {
			break
		}
		if d.count == 1 || len(into.fields) > 1 {
			*d.emptyRows++
		}
	}
	switch count := len(into.fields); {
	case into.problem != "":
	case count < d.count || count > d.count && !allEmpty(into.fields[d.count:]):
		into.problem = fmt.Sprintf("the record has %d fields, not %d: check its quotes, and set skip if a title stands above the header", count, d.count)
	case bytes.Equal(into.raw, d.header) && d.header != nil:
		into.problem = "the header is repeated"
	case d.lone != "" && bytes.ContainsAny(into.raw, d.lone) && (into.raw[0] != d.quote || into.raw[len(into.raw)-1] != d.quote):
		into.problem = "the first line has one field, but this one seems to have more: set delimiter, or skip if a title stands above the header"
	}
	if d.unescape {
		for i := range into.fields {
			into.fields[i].data = unescapeFormula(into.fields[i].data)
		}
	}
	return nil
}
