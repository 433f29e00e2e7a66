package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"tailrace/change"
)

type jsonDecoder struct {
	*lines
	positions map[string]int
	names     []string
	// adds says what an unknown key is: a new column, or else a fault if closed.
	adds, closed bool
	tokens       jsontext.Decoder
	line         bytes.Buffer
	key          []byte
	// met has, for each column, the last of the records that had its key.
	met     []int64
	records int64
}

func (r *Reader) startJSONLines() (err error) {
	d := &jsonDecoder{positions: map[string]int{}, closed: r.written != nil || len(r.options.Columns) == 0}
	names := namesOf(r.options.Columns, Column.from)
	if r.written != nil {
		names = r.written.names()
	}
	for _, name := range names {
		d.add(name)
	}
	var kinds []change.Kind
	if len(names) == 0 {
		if kinds, err = r.surveyJSON(d); err != nil {
			return err
		}
	}
	r.find(d.names)
	for i, kind := range kinds {
		r.found[i].Type.Kind = kind
	}
	r.decoder = d
	d.lines, err = r.openLines()
	return err
}

func (d *jsonDecoder) add(name string) {
	if _, known := d.positions[name]; !known {
		d.positions[name], d.names, d.met = len(d.names), append(d.names, name), append(d.met, 0)
	}
}

// IsSurveyed reports whether [Open] may read a whole file for its columns.
func (o Options) IsSurveyed(path string) bool {
	resolved, _ := o.resolve(path)
	return resolved.Format == JSONLines && len(o.Columns) == 0
}

// surveyJSON reads the whole file for its keys, and for the narrowest kinds that hold all their values.
func (r *Reader) surveyJSON(d *jsonDecoder) (kinds []change.Kind, err error) {
	if !r.isRegular() {
		return nil, errors.New("it can be read only once: declare its columns")
	}
	if d.lines, err = r.openLines(); err != nil {
		return nil, err
	}
	d.adds = true
	defer func() { d.adds = false }()
	var current, firstBad record
	for {
		current.problem = ""
		if err := d.next(&current); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if current.problem != "" {
			if firstBad.problem == "" {
				firstBad = current
			}
			continue
		}
		for i, value := range current.fields {
			if i == len(kinds) {
				kinds = append(kinds, "")
			}
			kinds[i] = widen(kinds[i], kindOf(value))
		}
	}
	if len(kinds) == 0 && firstBad.problem != "" {
		return nil, fmt.Errorf("line %d: %s", firstBad.line, firstBad.problem)
	}
	return kinds, nil
}

func kindOf(value field) change.Kind {
	switch {
	case value.form == isNull:
		return ""
	case value.form == isString:
		return change.Text
	case value.form == isNumber && bytes.ContainsAny(value.data, ".eE"):
		return change.Decimal
	case value.form == isNumber:
		if _, err := strconv.ParseInt(string(value.data), 10, 64); err != nil {
			return change.Decimal
		}
		return change.Int64
	case value.data[0] == 't' || value.data[0] == 'f':
		return change.Bool
	default:
		return change.JSON
	}
}

func widen(a, b change.Kind) change.Kind {
	switch {
	case a == b || b == "":
		return a
	case a == "":
		return b
	case isNumeric(a) && isNumeric(b):
		return change.Decimal
	default:
		return change.JSON
	}
}

func (d *jsonDecoder) next(into *record) error {
	line, err := d.lines.next()
	for err == nil && isBlank(line) {
		line, err = d.lines.next()
	}
	if err != nil {
		return err
	}
	into.line, into.raw, d.records = d.number, trimEnding(line), d.records+1
	into.fields = append(into.fields[:0], make([]field, len(d.names))...)
	d.line = *bytes.NewBuffer(into.raw)
	d.tokens.Reset(&d.line, repeatsAreOurs)
	switch err := d.split(into); {
	case err == nil:
	case !utf8.Valid(into.raw):
		into.problem = badEncoding
	case bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")):
		into.problem = "the line starts an array, and JSON lines has one object a line: convert the file with jq -c '.[]'"
	case errors.Is(err, jsontext.ErrDuplicateName):
		into.problem = "a key is repeated"
	default:
		into.problem = fmt.Sprintf("the line is not one JSON object, from about byte %d on", d.tokens.InputOffset()+1)
	}
	return nil
}

var (
	errNoObject = errors.New("not one object")
	// The library's search for a repeated key takes most of the time in a wide object.
	repeatsAreOurs = jsontext.AllowDuplicateNames(true)
)

func (d *jsonDecoder) split(into *record) error {
	if token, err := d.tokens.ReadToken(); err != nil || token.Kind() != '{' {
		return errNoObject
	}
	for at := 0; d.tokens.PeekKind() != '}'; at++ {
		value, err := d.tokens.ReadValue()
		if err == nil {
			d.key, err = jsontext.AppendUnquote(d.key[:0], value)
		}
		if err == nil {
			value, err = d.tokens.ReadValue()
		}
		if err != nil {
			return err
		}
		// Most lines have their keys in one order.
		known := at < len(d.names) && d.names[at] == string(d.key)
		if !known {
			at, known = d.positions[string(d.key)]
		}
		if !known && d.adds && len(d.names) <= math.MaxInt16 {
			at, known, into.fields = len(d.names), true, append(into.fields, field{})
			d.add(string(d.key))
		}
		if known && d.met[at] == d.records {
			return jsontext.ErrDuplicateName
		} else if known {
			d.met[at] = d.records
		}
		end := int(d.tokens.InputOffset())
		switch data := into.raw[end-len(value) : end]; {
		case !known && d.closed:
			into.problem = fmt.Sprintf("the key %q is not one of the file's columns", d.key)
		case !known || value.Kind() == 'n':
		case value.Kind() == '"':
			into.fields[at] = field{data, isString}
		case value.Kind() == '0':
			into.fields[at] = field{data, isNumber}
		default:
			into.fields[at] = field{data, isText}
		}
	}
	if _, err := d.tokens.ReadToken(); err != nil || !isBlank(into.raw[d.tokens.InputOffset():]) {
		return errNoObject
	}
	return nil
}

type jsonEncoder struct {
	// keys holds what comes before each value.
	keys [][]byte
}

func newJSONEncoder(columns []change.Column) (*jsonEncoder, error) {
	e := new(jsonEncoder)
	opening := "{"
	for _, column := range columns {
		key, err := jsontext.AppendQuote([]byte(opening), column.Name)
		if err != nil {
			return nil, err
		}
		e.keys, opening = append(e.keys, append(key, ':')), ","
	}
	return e, nil
}

func (e *jsonEncoder) end(dst []byte) []byte { return append(dst, "}\n"...) }

func (e *jsonEncoder) field(dst []byte, at int, kind change.Kind, text []byte) ([]byte, error) {
	switch dst = append(dst, e.keys[at]...); {
	case text == nil:
		return append(dst, "null"...), nil
	// JSON has no number for NaN or Infinity.
	case kind == change.Bool, isNumeric(kind) && text[len(text)-1] <= '9', kind == change.JSON && standsInLine(text):
		return append(dst, text...), nil
	default:
		return jsontext.AppendQuote(dst, text)
	}
}

// standsInLine reports whether a document comes back the same if it is written as it is. Others go in a string.
func standsInLine(document jsontext.Value) bool {
	return len(document) > 0 && document[0] != '"' && document[0] != 'n' && len(bytes.TrimSpace(document)) == len(document) &&
		!bytes.ContainsAny(document, "\r\n") && document.IsValid()
}
