package format

import (
	"bytes"
	"errors"

	"tailrace/change"
)

// isFormula reports whether a spreadsheet would run the text. Apostrophes are
// passed over too, so that one which was there is told from one that was added.
func isFormula(text []byte) bool {
	for _, b := range text {
		switch b {
		case '=', '+', '-', '@', '\t', '\r', '\n':
			return true
		case ' ', '\'':
		default:
			return false
		}
	}
	return false
}

func unescapeFormula(text []byte) []byte {
	if len(text) > 0 && text[0] == '\'' && isFormula(text) {
		return text[1:]
	}
	return text
}

type csvEncoder struct {
	delimiter, null []byte
	quote           byte
	escape          bool
	// special marks the bytes that need quotes.
	special [256]bool
}

func newCSVEncoder(o Options) *csvEncoder {
	e := &csvEncoder{delimiter: []byte(o.Delimiter), null: []byte(o.NullText), quote: o.quote(), escape: *o.EscapeFormulas}
	special := o.Delimiter + "\r\n" + string(e.quote)
	if e.quote != '\n' {
		// A spreadsheet may split at another delimiter than ours. A byte order mark or Ctrl-Z would be dropped.
		special += usualDelimiters + "\xef\x1a"
	}
	for i := range len(special) {
		e.special[special[i]] = true
	}
	return e
}

func (e *csvEncoder) end(dst []byte) []byte { return append(dst, '\n') }

func (e *csvEncoder) field(dst []byte, at int, kind change.Kind, text []byte) ([]byte, error) {
	if at > 0 {
		dst = append(dst, e.delimiter...)
	}
	if text == nil {
		return append(dst, e.null...), nil
	}
	escaped := e.escape && isTextual(kind) && isFormula(text)
	quoted := bytes.Equal(text, e.null) || len(text) == 0 && e.quote != '\n'
	for _, b := range text {
		if e.special[b] {
			quoted = true
			break
		}
	}
	if quoted && e.quote == '\n' {
		return dst, errors.New("the value needs quotes: drop quote: none, or change delimiter or null_text")
	}
	if quoted {
		dst = append(dst, e.quote)
	}
	if escaped {
		dst = append(dst, '\'')
	}
	if !quoted {
		return append(dst, text...), nil
	}
	for at := bytes.IndexByte(text, e.quote); at >= 0; at = bytes.IndexByte(text, e.quote) {
		dst, text = append(append(dst, text[:at+1]...), e.quote), text[at+1:]
	}
	return append(append(dst, text...), e.quote), nil
}
