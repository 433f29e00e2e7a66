package format

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"tailrace/change"
	"tailrace/internal/durable"
)

// File is a file being written. It appears whole at Commit, or not at all.
type File struct {
	path    string
	plan    *writePlan
	pending *renameio.PendingFile
	// zipper and writer are nil once the file is finished.
	zipper  *gzip.Writer
	writer  Writer
	misfits int64
	failed  error
}

// Create starts a file for rows of a table, and makes its directory. Call Close in any case.
func Create(path string, table *change.Table, options Options) (*File, error) {
	plan, err := planWrite(path, table, options)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, plan: plan}
	plan.spoolDir = filepath.Dir(path)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, f.fail(errors.New("it is there already, and is not a regular file"))
	}
	if err := os.MkdirAll(plan.spoolDir, 0o777); err != nil {
		return nil, f.fail(err)
	}
	if f.pending, err = draft(path); err != nil {
		return nil, f.fail(err)
	}
	var output io.Writer = f.pending
	if isGzip(path) {
		f.zipper = gzip.NewWriter(output)
		output = f.zipper
	}
	if f.writer, err = plan.start(output); err != nil {
		return nil, errors.Join(f.fail(err), f.pending.Cleanup())
	}
	return f, nil
}

func draft(path string) (*renameio.PendingFile, error) {
	return renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
}

func (f *File) fail(err error) error {
	if err != nil && f.failed == nil {
		f.failed = fmt.Errorf("write %s: %w", f.path, err)
	}
	return f.failed
}

// Write adds rows. After an error the file cannot be committed.
func (f *File) Write(rows change.Rows) error {
	if f.failed != nil {
		return f.failed
	}
	return f.fail(f.writer.Write(rows))
}

// Finish ends the rows, and frees the memory that writing them took. Little can fail after it.
func (f *File) Finish() error {
	if f.failed != nil || f.writer == nil {
		return f.failed
	}
	err := f.writer.Close()
	if err == nil && f.zipper != nil {
		err = f.zipper.Close()
	}
	if w, ok := f.writer.(*ParquetWriter); ok {
		f.misfits = w.Misfits()
	}
	f.writer, f.zipper = nil, nil
	return f.fail(err)
}

// Draft is the file's path until Commit.
func (f *File) Draft() string { return f.pending.Name() }

// Commit finishes the file, makes it durable and puts it in the place of any older one.
func (f *File) Commit() error {
	if err := f.Finish(); err != nil {
		return err
	}
	err := f.pending.Sync()
	// Whoever sees the file finds its schema there already.
	if err == nil {
		err = f.replaceSchema()
	}
	if err == nil {
		err = f.pending.CloseAtomicallyReplace()
	}
	if err == nil {
		err = durable.Sync(filepath.Dir(f.path))
	}
	return f.fail(err)
}

func (f *File) replaceSchema() error {
	path := f.path + SchemaSuffix
	if f.plan.Options.Format == Parquet || !orDefault(f.plan.Options.SchemaFile, true) {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	content, err := json.MarshalIndent(f.plan.schema, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(content, '\n'), 0o666, renameio.WithTempDir(filepath.Dir(path)))
}

// Warnings lists, after Commit, what other programs will not see of the rows.
func (f *File) Warnings() []string {
	if f.misfits == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s: Parquet's types cannot hold %d values; other programs will read them as NULL", f.path, f.misfits)}
}

// Close discards the file unless it was committed.
func (f *File) Close() error {
	if w, ok := f.writer.(*measuringWriter); ok {
		w.spool.Close()
	}
	return f.pending.Cleanup()
}
