package format

import (
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
	"tailrace/internal/spelling"
)

// Read is a [change.RowReader].
func (r *Reader) Read(emit func(change.Rows) error) error {
	batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
	var current record
	for {
		current.problem = ""
		if err := r.decoder.next(&current); errors.Is(err, io.EOF) {
			return batcher.Flush()
		} else if err != nil {
			return fault.Table("%s: %w", r.path, err)
		}
		rows, reject := r.appendRow(batcher.Rows, &current)
		var err error
		switch {
		case reject == nil:
			batcher.Rows, r.rows = rows, r.rows+1
			err = batcher.FlushIfFull()
		case r.OnReject == nil:
			err = fault.Table("%w", reject)
		default:
			err = r.OnReject(reject)
		}
		if err != nil {
			return err
		}
	}
}

func (r *Reader) appendRow(dst []byte, from *record) ([]byte, *Reject) {
	if from.problem != "" {
		return nil, r.reject(from, "", from.problem)
	}
	dst = change.BeginRow(dst, len(r.outputs))
	for i := range r.outputs {
		out := &r.outputs[i]
		value := from.fields[out.position]
		if value.form == isNull {
			dst = append(dst, change.Null...)
			continue
		}
		var err error
		if dst, err = r.appendField(dst, out, value); err != nil {
			return nil, r.reject(from, r.table.Columns[i].Name, err.Error())
		}
		r.filled[i] = true
	}
	return dst, nil
}

func (r *Reader) appendField(dst []byte, out *output, value field) (_ []byte, err error) {
	switch wanted := &out.parser.Type; value.form {
	case isText:
		return out.parser.Append(dst, value.data)
	case isNumber:
		return out.number.Append(dst, value.data)
	case isString:
		if wanted.Kind == change.JSON && r.written == nil {
			return out.parser.Append(dst, value.data)
		}
		if r.text, err = jsontext.AppendUnquote(r.text[:0], value.data); err != nil {
			return dst, errors.New("the string is not valid JSON")
		}
		return out.parser.Append(dst, r.text)
	case isCell:
		found := &r.found[out.position].Type
		if *found == *wanted {
			return append(dst, value.data...), nil
		}
		if r.text = r.text[:0]; found.Kind == change.Bytes && wanted.Kind == change.Text {
			return out.number.Append(dst, change.Cell(value.data).Value())
		}
		r.text = spelling.AppendText(r.text, found.Kind, change.Cell(value.data).Value())
		return out.number.Append(dst, r.text)
	default:
		return dst, errors.New(string(value.data))
	}
}

func (r *Reader) reject(from *record, column, reason string) *Reject {
	raw := from.raw
	if raw == nil {
		raw = []byte{'{'}
		for i, out := range r.outputs {
			value := from.fields[out.position]
			if value.form == isCell {
				value.data = change.AppendText(nil, r.found[out.position].Type.Kind, change.Cell(value.data).Value())
			}
			if value.form == isNull || value.form == isBad {
				continue
			} else if len(raw) > 1 {
				raw = append(raw, ',')
			}
			// Quoting fails only for bad UTF-8, which it replaces.
			raw, _ = jsontext.AppendQuote(raw, r.table.Columns[i].Name)
			raw, _ = jsontext.AppendQuote(append(raw, ':'), value.data)
		}
		raw = append(raw, '}')
	}
	return &Reject{File: r.path, Line: from.line, Column: column, Reason: reason, Record: string([]rune(string(raw)))}
}
