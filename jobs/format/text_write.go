package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/internal/spelling"
	"tailrace/internal/textfile"
)

// lineEncoder lays out the fields of one text format.
type lineEncoder interface {
	// field appends the text of a value of that kind, which is nil for NULL.
	field(dst []byte, at int, kind change.Kind, text []byte) ([]byte, error)
	end(dst []byte) []byte
}

const writeBuffer = 256 << 10

type textWriter struct {
	plan    *writePlan
	output  io.Writer
	encoder lineEncoder
	// recoder is the output, unless that is UTF-8.
	recoder     *transform.Writer
	layouts     []string
	zone        *time.Location
	rows        int64
	cells       []change.Cell
	text, lines []byte
}

var errNotUTF8 = errors.New("the text is not UTF-8: convert it to bytes")

func newTextWriter(output io.Writer, plan *writePlan, encoder lineEncoder) (*textWriter, error) {
	o := plan.Options
	w := &textWriter{plan: plan, output: output, encoder: encoder, zone: cmp.Or(o.zone(), time.UTC), text: []byte{}}
	if charset, _ := textfile.Encoding(o.Encoding); charset != encoding.Nop {
		w.recoder = transform.NewWriter(output, charset.NewEncoder())
		w.output = w.recoder
	}
	for i, column := range o.Columns {
		layout, err := spelling.Layout(column.Pattern, plan.Table.Columns[i].Type.Kind)
		if err == nil && orDefault(o.Header, false) {
			w.lines, err = encoder.field(w.lines, i, change.Text, []byte(column.Name))
		}
		if err != nil {
			return nil, fault.Usage("column %q: %w", column.Name, err)
		}
		w.layouts = append(w.layouts, layout)
		if layout != "" && o.TimeZone == "" {
			// The pattern may leave the zone out.
			plan.Options.TimeZone = "UTC"
		}
	}
	if orDefault(o.Header, false) {
		w.lines = encoder.end(w.lines)
	}
	return w, nil
}

func (w *textWriter) Write(rows change.Rows) error {
	for row := range rows.All() {
		w.cells, w.rows = row.Cells(w.cells), w.rows+1
		for i, at := range w.plan.picked {
			if err := w.addField(i, w.cells[at]); err != nil {
				return w.plan.badValue(w.rows, i, err)
			}
		}
		if w.lines = w.encoder.end(w.lines); len(w.lines) >= writeBuffer {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *textWriter) addField(at int, cell change.Cell) (err error) {
	kind := w.plan.Table.Columns[at].Type.Kind
	var text []byte
	switch value := cell.Value(); {
	case cell.IsAbsent():
		return errAbsent
	case cell.IsNull():
	case isTextual(kind):
		text = value
	case w.layouts[at] != "":
		text, err = w.patterned(kind, value, w.layouts[at])
	default:
		w.text = spelling.AppendText(w.text[:0], kind, value)
		text = w.text
		if kind == change.Variant {
			kind, _ = change.Unwrap(value)
		} else if point := bytes.IndexByte(text, '.'); point >= 0 && w.plan.Options.DecimalMark == "," && isNumeric(kind) {
			text[point] = ','
		}
	}
	if err == nil && isTextual(kind) && !utf8.Valid(text) {
		err = errNotUTF8
	}
	if err == nil {
		w.lines, err = w.encoder.field(w.lines, at, kind, text)
	}
	return err
}

func (w *textWriter) patterned(kind change.Kind, value []byte, layout string) ([]byte, error) {
	errUnfit := func() error { return fmt.Errorf("the pattern cannot show this %s", kind) }
	if kind.OffCalendar(value) || change.Infinity(kind, change.Int(value)) != 0 || kind == change.Time && uint64(change.Int(value)) >= microsPerDay {
		return nil, errUnfit()
	}
	moment := time.UnixMicro(change.Int(value) + change.EpochMicros).UTC()
	switch kind {
	case change.Date:
		moment = time.Unix(0, 0).UTC().AddDate(0, 0, int(change.Int(value))+change.EpochDays)
	case change.TimestampTZ:
		moment = moment.In(w.zone)
	default:
	}
	if year := moment.Year(); year < 1 || year > 9999 {
		return nil, errUnfit()
	}
	w.text = moment.AppendFormat(w.text[:0], layout)
	return w.text, nil
}

const microsPerDay = 86_400_000_000

func (w *textWriter) flush() error {
	_, err := w.output.Write(w.lines)
	w.lines = w.lines[:0]
	if _, unfit := err.(interface{ Replacement() byte }); unfit {
		return fault.Table("a row up to row %d has a character that %s lacks: choose another encoding", w.rows, w.plan.Options.Encoding)
	}
	return err
}

func (w *textWriter) Close() error {
	if err := w.flush(); err != nil || w.recoder == nil {
		return err
	}
	return w.recoder.Close()
}
