package format

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"tailrace/change"
)

// measuringWriter writes a positional file whose widths nobody declared. It
// keeps the rows in a temporary file until it has seen the widest values.
type measuringWriter struct {
	measure *textWriter
	encoder *positionalEncoder
	output  io.Writer
	spool   *os.File
}

func newMeasuringWriter(output io.Writer, plan *writePlan) (*measuringWriter, error) {
	plan.Quoted = true
	encoder := &positionalEncoder{widths: make([]int, len(plan.picked)), null: []byte(plan.Options.NullText), quoted: true}
	measure, err := newTextWriter(io.Discard, plan, encoder)
	if err != nil {
		return nil, err
	}
	spool, err := os.CreateTemp(plan.spoolDir, ".tailrace-rows-*")
	if err != nil {
		return nil, err
	}
	return &measuringWriter{measure, encoder, output, spool}, os.Remove(spool.Name())
}

func (w *measuringWriter) Write(rows change.Rows) error {
	if err := w.measure.Write(rows); err != nil {
		return err
	}
	if err := binary.Write(w.spool, binary.BigEndian, int64(len(rows))); err != nil {
		return err
	}
	_, err := w.spool.Write(rows)
	return err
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
	if _, err := w.spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	input := bufio.NewReader(w.spool)
	var rows []byte
	for {
		var size int64
		if err := binary.Read(input, binary.BigEndian, &size); errors.Is(err, io.EOF) {
			return final.Close()
		} else if err != nil {
			return err
		}
		rows = slices.Grow(rows[:0], int(size))[:size]
		if _, err := io.ReadFull(input, rows); err != nil {
			return err
		}
		if err := final.Write(rows); err != nil {
			return err
		}
	}
}
