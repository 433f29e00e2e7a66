package spelling

import (
	"bytes"

	"tailrace/change"
)

// AppendText is [change.AppendText] with a form for a Variant that keeps its
// kind: a float always has a point or exponent, and text that looks like
// anything else stands in single quotes.
func AppendText(dst []byte, kind change.Kind, value []byte) []byte {
	if kind != change.Variant {
		return change.AppendText(dst, kind, value)
	}
	start := len(dst)
	kind, value = change.Unwrap(value)
	if kind == change.Text && (isQuoted(value) || variantTag(value) != change.VariantText) {
		return append(append(append(dst, '\''), value...), '\'')
	}
	if dst = change.AppendText(dst, kind, value); kind == change.Float64 && allDigits(bytes.TrimPrefix(dst[start:], []byte("-"))) {
		return append(dst, ".0"...)
	}
	return dst
}

func isQuoted(text []byte) bool {
	return len(text) >= 2 && text[0] == '\'' && text[len(text)-1] == '\''
}

// variantTag tells by its looks what a text may be.
func variantTag(text []byte) byte {
	digits := bytes.TrimPrefix(text, []byte("-"))
	switch {
	case len(digits) == 0:
		return change.VariantText
	case allDigits(digits):
		return change.VariantInt64
	case bytes.HasPrefix(text, []byte(`\x`)):
		return change.VariantBytes
	case string(digits) == "Infinity" || string(text) == "NaN",
		allDigits(digits[:1]) && bytes.ContainsAny(digits, ".e") && len(bytes.TrimLeft(digits, "0123456789.e+-")) == 0:
		return change.VariantFloat64
	default:
		return change.VariantText
	}
}

// appendVariant takes for a number only what would be written the same again, so 007 stays text.
func appendVariant(dst, text []byte) []byte {
	dst, start := change.BeginCell(dst)
	if tag := variantTag(text); tag != change.VariantText {
		dst = append(dst, tag)
		kind, _ := change.Unwrap(dst[start:])
		if parsed, err := change.AppendParsed(dst, kind, text); err == nil {
			dst = append(parsed[:start+1], change.Cell(parsed[start+1:]).Value()...)
			end := len(dst)
			if dst = AppendText(dst, change.Variant, dst[start:]); bytes.Equal(dst[end:], text) {
				return change.EndCell(dst[:end], start)
			}
		}
	}
	if isQuoted(text) {
		text = text[1 : len(text)-1]
	}
	return change.EndCell(append(append(dst[:start], change.VariantText), text...), start)
}
