package format

import (
	"io"

	"tailrace/change"
	"tailrace/internal/spool"
)

// measuringWriter writes a positional file whose widths nobody declared. It
// keeps the rows in a temporary file until it has seen the widest values.
type measuringWriter struct {
	measure *textWriter
	encoder *positionalEncoder
	output  io.Writer
	spool   *spool.Spool
}

func newMeasuringWriter(output io.Writer, plan *writePlan) (*measuringWriter, error) {
	plan.Quoted = true
	encoder := &positionalEncoder{widths: make([]int, len(plan.picked)), null: []byte(plan.Options.NullText), quoted: true}
	measure, err := newTextWriter(io.Discard, plan, encoder)
	if err != nil {
		return nil, err
	}
	return &measuringWriter{measure, encoder, output, spool.New(&spool.Budget{Dir: plan.spoolDir})}, nil
}

func (w *measuringWriter) Write(rows change.Rows) error {
	if err := w.measure.Write(rows); err != nil {
		return err
	}
	return w.spool.Append(rows)
}

func (w *measuringWriter) Close() (err error) {
	defer w.spool.Close()
	plan := w.measure.plan
	for i, width := range w.encoder.widths {
		plan.Options.Columns[i].Start, plan.Options.Columns[i].Width = 0, width+1
	}
	if w.encoder.spans, err = spansOf(plan.Options.Columns); err != nil {
		return err
	}
	final, err := newTextWriter(w.output, plan, w.encoder)
	if err != nil {
		return err
	}
	if err := w.spool.Read(final.Write); err != nil {
		return err
	}
	return final.Close()
}
