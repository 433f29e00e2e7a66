// Package format reads and writes files of rows: CSV, positional, JSON lines
// and Parquet, and XML for reading. Memory does not grow with a file's size.
package format

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"tailrace/internal/fault"
	"tailrace/internal/spelling"
	"tailrace/internal/textfile"
)

// The formats.
const (
	CSV        = "csv"
	Positional = "positional"
	JSONLines  = "jsonl"
	Parquet    = "parquet"
	XML        = "xml"
)

// Options describe a file. The zero value suits a file with a usual extension.
type Options struct {
	Format  string   `yaml:"format" json:"format" enum:"csv,positional,jsonl,parquet,xml" doc:"By default the file's extension decides."`
	Columns []Column `yaml:"columns" json:"columns,omitempty" doc:"The columns to read or write. By default all."`

	Encoding    string `yaml:"encoding" json:"encoding,omitempty" doc:"By default UTF-8, or what a byte order mark says."`
	Skip        int    `yaml:"skip" json:"-" doc:"Lines to pass over at the start, such as titles."`
	Header      *bool  `yaml:"header" json:"header,omitempty" doc:"The first line holds names. The default is true for CSV and false for positional files."`
	Delimiter   string `yaml:"delimiter" json:"delimiter,omitempty" doc:"By default that of the first line when reading, and a comma when writing."`
	Quote       string `yaml:"quote" json:"quote,omitempty" doc:"The quote character of CSV, or none."`
	NullText    string `yaml:"null_text" json:"null_text,omitempty" doc:"The unquoted text that stands for NULL. By default an empty field does."`
	DecimalMark string `yaml:"decimal_mark" json:"decimal_mark,omitempty" doc:"A point (the default) or a comma."`
	Thousands   string `yaml:"thousands" json:"-" doc:"The mark between groups of digits, when reading."`
	TimeZone    string `yaml:"time_zone" json:"time_zone,omitempty" doc:"The zone of a timestamptz that names none, such as Europe/Berlin."`

	KeepEmptyRows  bool   `yaml:"keep_empty_rows" json:"-" doc:"Read a line of empty fields as a row of NULLs."`
	EscapeFormulas *bool  `yaml:"escape_formulas" json:"escape_formulas,omitempty" doc:"CSV text that a spreadsheet would run has a ' before it. The default is true when writing."`
	SchemaFile     *bool  `yaml:"schema_file" json:"-" doc:"Write and read FILE.schema, which holds the types. The default is true."`
	Compression    string `yaml:"compression" json:"-" enum:"snappy,zstd,gzip,none" doc:"Of Parquet, by default snappy. Other files are compressed if named .gz."`

	Loop       string `yaml:"loop" json:"-" doc:"The XPath of the XML elements that each make a row."`
	AllowEmpty bool   `yaml:"allow_empty" json:"-" doc:"The loop need not match any element."`
}

// Column declares one column.
type Column struct {
	Name    string `yaml:"name" json:"name" required:"true"`
	Type    string `yaml:"type" json:"-" doc:"The type to read it as, such as int, decimal(10,2) or date."`
	From    string `yaml:"from" json:"-" doc:"Its header, key or relative XPath when reading, and its column when writing. By default the name."`
	Pattern string `yaml:"pattern" json:"pattern,omitempty" doc:"The form of a date or time, such as dd/MM/yyyy."`
	Start   int    `yaml:"start" json:"start,omitempty" doc:"Its first character in a positional file, from 1. By default it follows the column before."`
	Width   int    `yaml:"width" json:"width,omitempty" doc:"Its characters in a positional file."`
}

func (c Column) from() string { return cmp.Or(c.From, c.Name) }

const gzipExtension = ".gz"

var formatOfExtension = map[string]string{
	".csv": CSV, ".tsv": CSV, ".jsonl": JSONLines, ".ndjson": JSONLines, ".parquet": Parquet, ".xml": XML,
}

func isGzip(path string) bool { return strings.EqualFold(filepath.Ext(path), gzipExtension) }

func extension(path string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(path), gzipExtension))
}

func orDefault(option *bool, byDefault bool) bool {
	if option == nil {
		return byDefault
	}
	return *option
}

// Check finds the faults of the options for a file of that name, without opening it.
func (o Options) Check(path string) error {
	_, err := o.resolve(path)
	return err
}

// resolve checks the options, and fills in what follows from the file's name.
func (o Options) resolve(path string) (Options, error) {
	o.Format = cmp.Or(o.Format, formatOfExtension[extension(path)])
	if o.Delimiter == `\t` || o.Delimiter == "tab" {
		o.Delimiter = "\t"
	}
	_, encodingErr := textfile.Encoding(o.Encoding)
	_, zoneErr := time.LoadLocation(o.TimeZone)
	problems := []error{encodingErr, zoneErr}
	require := func(ok bool, problem string) {
		if !ok {
			problems = append(problems, errors.New(problem))
		}
	}
	require(slices.Contains([]string{CSV, Positional, JSONLines, Parquet, XML}, o.Format), "set format to csv, positional, jsonl, parquet or xml")
	require(o.Format == CSV || o.Delimiter+o.Quote == "", "only CSV has delimiter and quote")
	require(o.Format == CSV || o.Format == Positional || o.NullText == "" && o.Header == nil, "only CSV and positional files have null_text and header")
	require(o.Format != Parquet || !isGzip(path), "Parquet compresses by itself: drop the .gz")
	require(o.Format == Parquet || o.Compression == "", "only Parquet has compression; name another file .gz")
	require(o.Compression == "" || codecs[o.Compression] != nil, "compression must be snappy, zstd, gzip or none")
	require((o.Format == XML) == (o.Loop != ""), "XML needs a loop, and no other format has one")
	require(o.Format != XML || len(o.Columns) > 0, "XML needs columns")
	require(o.Quote == "none" || len(o.Quote) <= 1, "quote must be one character, or none")
	require(!strings.ContainsAny(o.Delimiter, "\r\n"+string(o.quote())), "the delimiter must hold no quote or line break")
	require(!strings.ContainsAny(o.NullText, "\r\n"+string(o.quote())+cmp.Or(o.Delimiter, ",")), "null_text must hold no delimiter, quote or line break")
	require(o.DecimalMark == "" || o.DecimalMark == "." || o.DecimalMark == ",", "decimal_mark must be a point or a comma")
	require(o.Thousands != cmp.Or(o.DecimalMark, ".") && utf8.RuneCountInString(o.Thousands) <= 1, "thousands must be one character other than decimal_mark")
	require(o.Skip >= 0, "skip must not be negative")
	if o.Loop != "" {
		_, err := parseLoop(o.Loop)
		problems = append(problems, err)
	}
	for i, column := range o.Columns {
		if err := o.checkColumn(column, o.Columns[:i]); err != nil {
			problems = append(problems, fmt.Errorf("column %q: %w", column.Name, err))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return o, fault.Usage("%s: %w", path, err)
	}
	return o, nil
}

func (o Options) checkColumn(column Column, earlier []Column) error {
	declared, err := spelling.ParseType(column.Type)
	switch {
	case err != nil:
	case column.Name == "" || slices.ContainsFunc(earlier, func(c Column) bool { return c.Name == column.Name }):
		err = errors.New("each column needs a name of its own")
	case column.Start < 0 || column.Width < 0 || o.Format != Positional && column.Start+column.Width > 0:
		err = errors.New("start and width are positive, and go with format: positional")
	case column.Type != "":
		_, err = spelling.Layout(column.Pattern, declared.Kind)
	}
	if err == nil && o.Format == XML {
		_, err = parsePath(column.from())
	}
	return err
}

// quote is a line break if there is none, since no line holds one.
func (o Options) quote() byte {
	if o.Quote == "none" {
		return '\n'
	}
	return cmp.Or(o.Quote, `"`)[0]
}

func (o Options) zone() *time.Location {
	if o.TimeZone == "" {
		return nil
	}
	zone, _ := time.LoadLocation(o.TimeZone)
	return zone
}
