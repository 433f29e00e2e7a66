package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"tailrace/change"
)

// parquetDecoder reads only the columns that are wanted, a page of each at a time.
type parquetDecoder struct {
	columns    []*parquetColumn
	count      int
	row, total int64
}

type parquetColumn struct {
	position int
	name     string
	convert  converter
	pages    parquet.Pages
	page     parquet.Page
	values   parquet.ValueReader
	buffer   [parquetBatch]parquet.Value
	pending  []parquet.Value
	cell     []byte
	misfits  misfitList
}

// guard turns the library's panic at a damaged file into an error.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the Parquet file is damaged: %v", cause)
	}
}

func (r *Reader) startParquet() (err error) {
	defer guard(&err)
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	file, err := parquet.OpenFile(r.file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return fmt.Errorf("it is not a whole Parquet file: %w", err)
	}
	columns := file.Root().Columns()
	converters := make([]converter, len(columns))
	for i, column := range columns {
		r.found = append(r.found, change.Column{Name: column.Name()})
		if column.Leaf() && !column.Repeated() {
			r.found[i].Type, converters[i] = converterOf(column.Type())
		}
	}
	misfits, err := r.readFooter(file)
	if err != nil {
		return fmt.Errorf("read its footer: %w", err)
	}
	d := &parquetDecoder{count: len(columns), total: file.NumRows()}
	r.decoder = d
	for i, column := range columns {
		wants := func(c Column) bool {
			at, err := position(r.found, c.from())
			return err == nil && at == i
		}
		if len(r.options.Columns) > 0 && !slices.ContainsFunc(r.options.Columns, wants) {
			continue
		}
		if converters[i] == nil {
			return fmt.Errorf("column %q is nested, or of a type that cannot be read: declare the other columns, or flatten it with DuckDB", column.Name())
		}
		reading := &parquetColumn{position: i, name: column.Name(), convert: converters[i], pages: column.Pages()}
		if i < len(misfits) {
			reading.misfits.encoded = misfits[i]
		}
		reading.misfits.advance()
		d.columns = append(d.columns, reading)
	}
	return nil
}

// readFooter takes the types of a file that this package wrote. Other programs
// pass the footer on when they change a file, so it counts only if the file is still ours.
func (r *Reader) readFooter(file *parquet.File) (misfits [][]byte, err error) {
	described, found := file.Lookup(schemaKey)
	if r.written = nil; !found || file.Metadata().CreatedBy != createdBy {
		return nil, nil
	}
	if r.written, err = parseSchema([]byte(described)); err != nil {
		return nil, err
	}
	r.options.DecimalMark, r.options.Thousands = "", ""
	if encoded, found := file.Lookup(misfitsKey); found {
		err = json.Unmarshal([]byte(encoded), &misfits)
	}
	return misfits, err
}

func (d *parquetDecoder) next(into *record) (err error) {
	defer guard(&err)
	if d.row == d.total {
		return io.EOF
	}
	d.row++
	into.line, into.fields = d.row, slices.Grow(into.fields[:0], d.count)[:d.count]
	for _, c := range d.columns {
		if len(c.pending) == 0 {
			if err := c.fill(); err != nil {
				return fmt.Errorf("row %d, column %s: %w", d.row, c.name, err)
			}
		}
		value := c.pending[0]
		switch c.pending = c.pending[1:]; {
		case c.misfits.row == d.row:
			into.fields[c.position] = field{c.misfits.cell, isCell}
			c.misfits.advance()
		case value.IsNull():
			into.fields[c.position] = field{}
		default:
			converted := c.convert(c.cell[:0], value)
			if into.fields[c.position] = converted; converted.form == isCell {
				c.cell = converted.data
			}
		}
	}
	return nil
}

func (c *parquetColumn) fill() (err error) {
	for {
		if c.page == nil {
			if c.page, err = c.pages.ReadPage(); errors.Is(err, io.EOF) {
				return io.ErrUnexpectedEOF
			} else if err != nil {
				return err
			}
			c.values = c.page.Values()
		}
		count, err := c.values.ReadValues(c.buffer[:])
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if c.pending = c.buffer[:count]; count > 0 {
			return nil
		}
		parquet.Release(c.page)
		c.page = nil
	}
}

func (d *parquetDecoder) Close() error {
	for _, c := range d.columns {
		c.pages.Close()
	}
	return nil
}
