package dialect

import (
	"bytes"

	"tailrace/change"
)

// AppendStored appends the cell that a target holds in the form of
// [change.AppendText], or an absent cell if no cell has that text. A Variant
// comes back as text, whatever it was.
func AppendStored(dst []byte, kind change.Kind, text []byte) []byte {
	switch kind {
	case change.Text, change.JSON, change.Native:
		return change.AppendCell(dst, text)
	case change.Variant:
		return change.AppendVariant(dst, change.VariantText, text)
	}
	parsed, err := change.AppendParsed(dst, kind, text)
	if err == nil {
		printed := change.AppendText(parsed, kind, change.Cell(parsed[len(dst):]).Value())
		if bytes.Equal(printed[len(parsed):], text) {
			return printed[:len(parsed)]
		}
	}
	return append(dst, change.Absent...)
}
