package format

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"tailrace/change"
	"tailrace/internal/fault"
)

// Writer encodes rows. After an error its output is of no use.
type Writer interface {
	// Write takes rows of the table, none with an absent cell.
	Write(change.Rows) error
	// Close ends the format. It does not close the output.
	Close() error
}

// writePlan is the schema of what is written, and where its columns are in the rows.
type writePlan struct {
	schema
	picked   []int
	spoolDir string
}

var errAbsent = errors.New("the source did not send the value")

// NewWriter writes rows of a table in options.Format. Only Parquet holds its
// own types; [Create] keeps those of other formats too.
func NewWriter(output io.Writer, table *change.Table, options Options) (Writer, error) {
	plan, err := planWrite(table.Name, table, options)
	if err != nil {
		return nil, err
	}
	return plan.start(output)
}

func planWrite(path string, table *change.Table, options Options) (*writePlan, error) {
	options, err := options.resolve(path)
	if err != nil {
		return nil, err
	}
	switch options.Format {
	case XML:
		return nil, fault.Usage("%s: XML can only be read", path)
	case CSV:
		if extension(path) == ".tsv" {
			options.Delimiter = cmp.Or(options.Delimiter, "\t")
		}
		options.Delimiter = cmp.Or(options.Delimiter, ",")
		options.Header, options.EscapeFormulas = new(orDefault(options.Header, true)), new(orDefault(options.EscapeFormulas, true))
	case JSONLines:
		options.DecimalMark = ""
	}
	options.Columns = slices.Clone(options.Columns)
	if len(options.Columns) == 0 {
		for _, column := range table.Columns {
			options.Columns = append(options.Columns, Column{Name: column.Name})
		}
	}
	written := &change.Table{Schema: table.Schema, InDefaultSchema: table.InDefaultSchema, Name: table.Name}
	plan := &writePlan{schema: schema{Version: schemaVersion, Table: written, Options: options}}
	for i, column := range options.Columns {
		at, err := position(table.Columns, column.from())
		if err != nil {
			return nil, fault.Usage("%s: column %q: %w", path, column.Name, err)
		}
		plan.picked = append(plan.picked, at)
		written.Columns = append(written.Columns, change.Column{ID: change.ColumnID(i + 1), Name: column.Name, Type: table.Columns[at].Type})
	}
	if len(plan.picked) == 0 {
		return nil, fault.Usage("%s: there are no columns to write", path)
	}
	written.Key = pickKey(table.Key, plan.picked)
	return plan, nil
}

func (p *writePlan) start(output io.Writer) (Writer, error) {
	switch o := p.Options; o.Format {
	case Parquet:
		return newParquetWriter(output, p)
	case CSV:
		return newTextWriter(output, p, newCSVEncoder(o))
	case JSONLines:
		encoder, err := newJSONEncoder(p.Table.Columns)
		if err != nil {
			return nil, err
		}
		return newTextWriter(output, p, encoder)
	default:
		if !slices.ContainsFunc(o.Columns, func(c Column) bool { return c.Width > 0 }) {
			return newMeasuringWriter(output, p)
		}
		spans, err := spansOf(o.Columns)
		for i := 1; i < len(spans); i++ {
			if spans[i].start < spans[i-1].end {
				err = fmt.Errorf("column %q starts before the end of the one before it", o.Columns[i].Name)
			}
		}
		if err != nil {
			return nil, fault.Usage("%w", err)
		}
		return newTextWriter(output, p, &positionalEncoder{spans: spans, null: []byte(o.NullText)})
	}
}

func (p *writePlan) badValue(row int64, column int, err error) error {
	return fault.Table("row %d, column %s: %w", row, p.Table.Columns[column].Name, err)
}

func isNumeric(kind change.Kind) bool {
	switch kind {
	case change.Int16, change.Int32, change.Int64, change.Float32, change.Float64, change.Decimal:
		return true
	default:
		return false
	}
}

// isTextual reports whether users choose the characters of a kind's text.
func isTextual(kind change.Kind) bool {
	return kind == change.Text || kind == change.JSON || kind == change.Native
}
