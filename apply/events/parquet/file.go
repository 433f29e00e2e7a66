package parquet

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"tailrace/apply/events"
	"tailrace/change"
	"tailrace/jobs/format"
)

const (
	secondsPerDay   = 24 * 3600
	partitionColumn = "commit_date"
	// chunkBytes is how much goes to the writer at once.
	chunkBytes = 64 << 10
)

var ownColumns = []change.Column{
	{Name: "_op", Type: change.Type{Kind: change.Text, Length: len(events.Truncate)}},
	{Name: "_sequence", Type: change.Type{Kind: change.Int64}},
	{Name: "_offset", Type: change.Type{Kind: change.Int64}},
	{Name: "_committed_at", Type: change.Type{Kind: change.TimestampTZ}},
	{Name: "_unchanged", Type: change.Type{Kind: change.Text}},
}

// file is a draft of one table, definition and day.
type file struct {
	made
	table    *change.Table
	day      int64
	output   *os.File
	writer   format.Writer
	chunk    change.Rows
	cells    []change.Cell
	rejected func(int64)
	// size is what has been written out, and held about what was added since.
	size uint64
	held int
}

func (s *sink) create(table *change.Table, day int64) (f *file, err error) {
	draft := fmt.Sprintf("%019d", s.Sequence+1)
	date := time.Unix(day*secondsPerDay, 0).UTC().Format(time.DateOnly)
	f = &file{table: table, day: day, made: made{Draft: draft, Name: path.Join(s.Name(table), partitionColumn+"="+date, draft+".parquet")}}
	if f.output, err = os.OpenFile(filepath.Join(s.drafts, draft), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o666); err != nil {
		return nil, err
	}
	described := &change.Table{Schema: table.Schema, Name: table.Name, Columns: slices.Concat(table.Columns, ownColumns)}
	if f.writer, err = format.NewWriter(f, described, s.options); err != nil {
		return nil, errors.Join(err, f.output.Close())
	}
	return f, nil
}

// Write is for the Parquet writer, which calls it at the end of each row group.
func (f *file) Write(encoded []byte) (int, error) {
	f.size, f.held = f.size+uint64(len(encoded)), 0
	return f.output.Write(encoded)
}

func (f *file) add(event *events.Event, op events.Op, sequence int64, row change.Row) error {
	start := len(f.chunk)
	chunk, unchanged := f.appendCells(change.BeginRow(f.chunk, len(f.table.Columns)+len(ownColumns)), row)
	chunk = change.AppendInt(change.AppendCell(chunk, op), change.Int64, sequence)
	chunk = change.AppendInt(chunk, change.Int64, int64(event.Offset))
	chunk = change.AppendInt(chunk, change.TimestampTZ, event.Committed.UnixMicro()-change.EpochMicros)
	if op == events.Update && unchanged != nil {
		list, _ := json.Marshal(unchanged) // Strings always encode.
		chunk = change.AppendCell(chunk, list)
	} else {
		chunk = append(chunk, change.Null...)
	}
	if f.chunk, f.held = chunk, f.held+len(chunk)-start; len(chunk) < chunkBytes {
		return nil
	}
	return f.flush()
}

// appendCells makes the cells NULL that are not there, and names their columns.
func (f *file) appendCells(dst []byte, row change.Row) (_ []byte, absent []string) {
	if len(row) == 0 {
		return append(dst, slices.Repeat(change.Null, len(f.table.Columns))...), nil
	} else if !row.HasAbsent() {
		return append(dst, row.Body()...), nil
	}
	f.cells = row.Cells(f.cells)
	for i, cell := range f.cells {
		if cell.IsAbsent() {
			cell, absent = change.Null, append(absent, f.table.Columns[i].Name)
		}
		dst = append(dst, cell...)
	}
	return dst, absent
}

func (f *file) flush() error {
	chunk := f.chunk
	f.chunk = chunk[:0]
	if err := f.writer.Write(chunk); err != nil {
		// Not marked as the table's, since the file is of no use now.
		return fmt.Errorf("write a Parquet file: %s", err.Error())
	}
	return nil
}

func (f *file) finish() error {
	err := f.flush()
	if err == nil {
		err = errors.Join(f.writer.Close(), f.output.Sync())
	}
	if writer, is := f.writer.(*format.ParquetWriter); is && f.rejected != nil {
		f.rejected(writer.Misfits())
	}
	return errors.Join(err, f.output.Close())
}
