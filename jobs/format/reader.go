package format

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/internal/spelling"
	"tailrace/internal/textfile"
)

// Reader reads one file, once.
type Reader struct {
	// OnReject, if set, is given each record that makes no row, and reading goes
	// on unless it returns an error. Otherwise the first such record is the error.
	OnReject func(*Reject) error

	path    string
	file    *os.File
	options Options
	// written is nil unless this package wrote the file.
	written *schema
	decoder decoder
	// found are the file's columns. A type that the file does not state has no kind.
	found     []change.Column
	table     *change.Table
	outputs   []output
	filled    []bool
	rows      int64
	emptyRows int64
	text      []byte
}

// output makes one column from a field.
type output struct {
	position int
	// open says that neither the user nor the file has stated the type.
	open           bool
	parser, number spelling.Parser
}

// Open finds a file's columns.
func Open(path string, options Options) (*Reader, error) {
	r := &Reader{path: path}
	var err error
	if orDefault(options.SchemaFile, true) {
		if r.written, err = readSchema(path); err != nil {
			return nil, fault.Table("%w", err)
		}
	}
	if r.written != nil {
		options = r.written.over(options)
	}
	if r.options, err = options.resolve(path); err != nil {
		return nil, err
	}
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	if err = r.start(); err == nil {
		err = r.plan()
	}
	if err != nil {
		r.Close()
		return nil, fault.Table("%s: %w", path, err)
	}
	return r, nil
}

func (r *Reader) start() (err error) {
	switch r.options.Format {
	case CSV:
		err = r.startCSV()
	case Positional:
		err = r.startPositional()
	case JSONLines:
		err = r.startJSONLines()
	case XML:
		err = r.startXML()
	default:
		err = r.startParquet()
	}
	if err != nil || r.written == nil {
		return err
	}
	if !slices.EqualFunc(r.found, r.written.Table.Columns, func(a, b change.Column) bool { return a.Name == b.Name }) {
		return fmt.Errorf("its columns are not those of %s: remove that file, or set schema_file: false", filepath.Base(r.path)+SchemaSuffix)
	}
	r.found = r.written.Table.Columns
	return nil
}

// openText reads the file from its start as UTF-8. A further call gives a reader of its own, unless the file is a pipe.
func (r *Reader) openText() (io.Reader, error) {
	input, err := r.openBytes()
	if err != nil {
		return nil, err
	}
	return textfile.Decode(input, r.options.Encoding)
}

func (r *Reader) openBytes() (io.Reader, error) {
	var input io.Reader = r.file
	if r.isRegular() {
		input = io.NewSectionReader(r.file, 0, math.MaxInt64)
	}
	if isGzip(r.path) {
		return gzip.NewReader(input)
	}
	return input, nil
}

func (r *Reader) isRegular() bool {
	info, err := r.file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (r *Reader) find(names []string) {
	for _, name := range names {
		r.found = append(r.found, change.Column{Name: name})
	}
}

// plan matches the declared columns, or else all, with those found.
func (r *Reader) plan() error {
	declared := r.options.Columns
	if len(declared) == 0 {
		for _, column := range r.found {
			declared = append(declared, Column{Name: column.Name})
		}
	}
	if len(declared) == 0 || len(declared) > math.MaxInt16 {
		return fmt.Errorf("it has %d columns: declare the ones to read", len(declared))
	}
	name := filepath.Base(r.path)
	if isGzip(name) {
		name = name[:len(name)-len(gzipExtension)]
	}
	r.table = &change.Table{Name: strings.TrimSuffix(name, filepath.Ext(name))}
	r.outputs, r.filled = make([]output, len(declared)), make([]bool, len(declared))
	picked := make([]int, len(declared))
	for i, column := range declared {
		var err error
		if picked[i] = i; r.written != nil || !r.readsInOrder() {
			picked[i], err = position(r.found, column.from())
		}
		if err == nil {
			err = r.planColumn(column, picked[i])
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", column.Name, err)
		}
	}
	if r.written != nil {
		was := r.written.Table
		r.table.Schema, r.table.InDefaultSchema, r.table.Name = was.Schema, was.InDefaultSchema, cmp.Or(was.Name, r.table.Name)
		r.table.Key = pickKey(was.Key, picked)
	}
	return nil
}

// readsInOrder reports whether the decoder's fields are the declared columns themselves.
func (r *Reader) readsInOrder() bool {
	o := r.options
	return o.Format == XML || o.Format == Positional || o.Format == CSV && !orDefault(o.Header, true)
}

// position finds a column by its name, or else by one that differs only in case.
func position(columns []change.Column, name string) (int, error) {
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		matches := func(c change.Column) bool { return same(c.Name, name) }
		if at := slices.IndexFunc(columns, matches); at >= 0 && slices.ContainsFunc(columns[at+1:], matches) {
			return 0, errors.New("the name is there twice; in CSV, declare the columns with header: false and skip: 1")
		} else if at >= 0 {
			return at, nil
		}
	}
	return 0, fmt.Errorf("%q is not among the %d columns there; check the name, and for CSV delimiter, header and skip", name, len(columns))
}

func (r *Reader) planColumn(column Column, position int) (err error) {
	cellType := r.found[position].Type
	out := &r.outputs[len(r.table.Columns)]
	out.position, out.open = position, column.Type == "" && r.written == nil && r.options.Format != Parquet
	if column.Type != "" || cellType.Kind == "" {
		cellType, _ = spelling.ParseType(column.Type)
	}
	out.number = spelling.Parser{DecimalMark: ".", Exact: r.written != nil && column.Type == "", Zone: r.options.zone()}
	out.parser = out.number
	out.parser.DecimalMark, out.parser.Thousands = r.options.DecimalMark, r.options.Thousands
	// Where the delimiter is a semicolon, that is mostly because the comma marks decimals.
	out.parser.DoubtPoint = r.options.Delimiter == ";" && r.written == nil
	if r.written != nil {
		column.Pattern = cmp.Or(r.written.Options.Columns[position].Pattern, column.Pattern)
		out.parser.DecimalMark = cmp.Or(r.options.DecimalMark, ".")
	}
	r.table.Columns = append(r.table.Columns, change.Column{ID: change.ColumnID(len(r.table.Columns) + 1), Name: column.Name})
	r.retype(len(r.table.Columns)-1, cellType)
	out.parser.Layout, err = spelling.Layout(column.Pattern, cellType.Kind)
	return err
}

func (r *Reader) retype(at int, cellType change.Type) {
	r.table.Columns[at].Type, r.outputs[at].parser.Type, r.outputs[at].number.Type = cellType, cellType, cellType
}

// Table defines the rows. It has the name and key of a table that was dumped
// to the file, and otherwise the file's name. It may change until Read.
func (r *Reader) Table() *change.Table { return r.table }

// Expect gives each column whose type neither the options nor the file state
// the type of its namesake, as in the table that the rows are for.
func (r *Reader) Expect(columns []change.Column) {
	for i, column := range r.table.Columns {
		if at, err := position(columns, column.Name); err == nil && r.outputs[i].open {
			r.retype(i, columns[at].Type)
		}
	}
}

// Warnings lists, after Read, what may be a mistake in the options.
func (r *Reader) Warnings() []string {
	var warnings []string
	if r.rows == 0 && r.written == nil {
		warnings = append(warnings, r.path+": the file gave no rows")
	}
	if r.emptyRows > 0 {
		warnings = append(warnings, fmt.Sprintf("%s: %d empty rows were passed over; keep_empty_rows reads them as NULLs", r.path, r.emptyRows))
	}
	if r.rows > 0 && r.written == nil && len(r.options.Columns) > 0 && (r.options.Format == XML || r.options.Format == JSONLines) {
		for i, filled := range r.filled {
			if !filled {
				warnings = append(warnings, fmt.Sprintf("%s: no row has a value at %s", r.path, r.options.Columns[i].from()))
			}
		}
	}
	return warnings
}

// Close releases the file.
func (r *Reader) Close() error {
	if closer, ok := r.decoder.(io.Closer); ok {
		closer.Close()
	}
	return r.file.Close()
}
