package format

import "fmt"

// Reject is a record that makes no row. As an error it quotes no value.
type Reject struct {
	File string
	// Line is where the record starts. In Parquet it is the row's number.
	Line int64
	// Column is empty if the fault is not one column's.
	Column string
	Reason string
	// Record is the text in the file, or for XML and Parquet a JSON object of the fields.
	Record string
}

func (r *Reject) Error() string {
	if r.Column == "" {
		return fmt.Sprintf("%s, line %d: %s", r.File, r.Line, r.Reason)
	}
	return fmt.Sprintf("%s, line %d, column %s: %s", r.File, r.Line, r.Column, r.Reason)
}

// fieldForm says what a field's data is.
type fieldForm uint8

const (
	isNull fieldForm = iota
	isText
	// isNumber is text in the format's own syntax for numbers, which no option changes.
	isNumber
	// isString is a JSON string with its quotes.
	isString
	// isCell is a cell of the type that the decoder found.
	isCell
	// isBad is the reason why the field has no value.
	isBad
)

type field struct {
	data []byte
	form fieldForm
}

// record is valid until the decoder's next call.
type record struct {
	fields []field
	line   int64
	raw    []byte
	// problem says why the fields cannot be used.
	problem string
}

// decoder splits a file into records, each with a field for each of the columns that it found.
type decoder interface {
	// next returns io.EOF after the last record.
	next(*record) error
}
