package jobs

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/jobs/format"
	"tailrace/jobs/spec"
)

// outputFile is a draft until its delivery puts it in place.
type outputFile struct {
	*format.File
	path string
}

func (d *delivery) fileSink(w *spec.Write, table *change.Table) (*sink, error) {
	path, err := d.filePath(w.File)
	if err == nil {
		err = d.claim(path)
	}
	if err != nil {
		return nil, err
	}
	file, err := format.Create(path, table, w.Options)
	if err != nil {
		return nil, err
	}
	d.cleanups, d.files = append(d.cleanups, func() { _ = file.Close() }), append(d.files, outputFile{file, path})
	return &sink{
		columns: table.Columns,
		drain:   func(_ context.Context, rows change.RowReader) error { return rows(file.Write) },
		finish:  func(context.Context) error { return file.Finish() },
	}, nil
}

func (d *delivery) placeFiles() error {
	for _, file := range d.files {
		if err := file.Commit(); err != nil {
			return err
		}
		d.warn(file.Warnings()...)
		fault.Reach(fault.FilePlaced)
	}
	return nil
}

// rewrittenInputs has receipts for the files that replace what the step has read, since a repetition would read its own rows.
// It puts those files last, so that they vouch for the others.
func (d *delivery) rewrittenInputs() (receipts []receipt, _ error) {
	var others, rewritten []outputFile
	for _, file := range d.files {
		if !d.opened[stamp(file.path)] {
			others = append(others, file)
			continue
		} else if d.shared != nil {
			if err := d.expectPart(file.path); err != nil {
				return nil, err
			}
		} else {
			receipts = append(receipts, receipt{Database: file.path, Token: stamp(file.Draft()), Replaced: stampWithSchema(file.path)})
		}
		rewritten = append(rewritten, file)
	}
	d.files = append(others, rewritten...)
	return receipts, nil
}

// isPlaced answers a file's receipt.
func (r receipt) isPlaced() (bool, error) {
	if stamp(r.Database) == r.Token {
		return true, nil
	} else if stampWithSchema(r.Database) == r.Replaced {
		return false, nil
	}
	return false, fmt.Errorf("the file, or its schema, is neither as that try found it nor as it wrote it: %w", errByHand)
}

// stamp outlasts a rename, and changes with the file. It is empty for a missing one.
func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}

func stampWithSchema(path string) string { return stamp(path) + "," + stamp(path+format.SchemaSuffix) }
