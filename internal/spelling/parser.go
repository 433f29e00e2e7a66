package spelling

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"tailrace/change"
)

// Parser turns text into cells of one type. It never rounds or cuts, and its
// errors never quote the text. One goroutine uses it at a time.
type Parser struct {
	Type change.Type
	// Exact says that [AppendText] wrote the text, so that whatever a source can
	// hold is accepted, such as the date 0000-00-00.
	Exact bool
	// Nearest lets a float be the one nearest to a number that has more digits than it holds.
	Nearest bool
	// DecimalMark is "." if empty. Thousands is the mark between groups of digits, if any.
	DecimalMark, Thousands string
	// DoubtPoint refuses 1.234, where it may well mean 1234.
	DoubtPoint bool
	// Layout, from [Layout], is the form of dates and times. Without it they are ISO 8601.
	Layout string
	// Zone is that of a timestamptz that names none.
	Zone *time.Location

	scratch []byte
}

// ErrEncoding is the error for text that is not UTF-8.
var ErrEncoding = errors.New("the text is not UTF-8: set encoding, for example to windows-1252")

// Append appends the cell for a text. Blank text is NULL in all types but text.
func (p *Parser) Append(dst, text []byte) ([]byte, error) {
	switch kind := p.Type.Kind; kind {
	case change.Text, change.Native, change.Variant:
		return p.appendText(dst, text)
	case change.JSON:
		if p.Exact || json.Valid(text) {
			return p.appendText(dst, text)
		}
	default:
	}
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return append(dst, change.Null...), nil
	}
	switch kind := p.Type.Kind; kind {
	case change.JSON:
		return dst, errors.New("the value is not valid JSON")
	case change.Bool:
		return appendBool(dst, text)
	case change.Int16, change.Int32, change.Int64, change.Float32, change.Float64, change.Decimal:
		return p.appendNumber(dst, text)
	case change.Date, change.Time, change.Timestamp, change.TimestampTZ:
		return p.appendMoment(dst, text)
	default:
		parsed, err := change.AppendParsed(dst, kind, text)
		if limit := p.Type.Length; err == nil && limit > 0 && !p.Exact && len(change.Cell(parsed[len(dst):]).Value()) > limit {
			return dst, fmt.Errorf("the value is longer than %d bytes", limit)
		}
		return parsed, err
	}
}

func (p *Parser) appendText(dst, text []byte) ([]byte, error) {
	switch limit := p.Type.Length; {
	case !utf8.Valid(text):
		return dst, ErrEncoding
	case p.Type.Kind == change.Variant:
		return appendVariant(dst, text), nil
	case limit > 0 && len(text) > limit && !p.Exact && utf8.RuneCount(text) > limit:
		return dst, fmt.Errorf("the text is longer than %d characters", limit)
	}
	return change.AppendCell(dst, text), nil
}

var truths = [...]string{"false", "true", "f", "t", "0", "1", "no", "yes", "n", "y", "off", "on"}

func appendBool(dst, text []byte) ([]byte, error) {
	for i, word := range truths {
		if len(word) == len(text) && bytes.EqualFold(text, []byte(word)) {
			return change.AppendInt(dst, change.Bool, int64(i%2)), nil
		}
	}
	return dst, errors.New("the value is not true or false, yes or no, 1 or 0")
}
