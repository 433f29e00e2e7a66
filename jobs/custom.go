package jobs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"

	"tailrace/change"
	"tailrace/jobs/format"
	"tailrace/jobs/spec"
)

// Step is a custom step in Go. A new one is made for each use, and the job's `with` is decoded into it as YAML.
type Step interface {
	// Transform calls out once, with the columns and rows that it makes of those given.
	Transform(ctx context.Context, columns []change.Column, rows change.RowReader, out func([]change.Column, change.RowReader) error) error
}

func (r Runner) makeStep(custom *spec.Custom) (Step, error) {
	create := r.Steps[custom.Go]
	if create == nil {
		return nil, fmt.Errorf("this program has registered no Go step %s", custom.Go)
	}
	step := create()
	if custom.With == nil {
		return step, nil
	}
	settings, err := yaml.Marshal(custom.With)
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(settings))
	decoder.KnownFields(true)
	return step, decoder.Decode(step)
}

// through passes rows through custom steps.
func (f *frame) through(ctx context.Context, customs []*spec.Custom, in *stream, use func(*stream) error) error {
	if len(customs) == 0 {
		return use(in)
	}
	next := func(out *stream) error { return f.through(ctx, customs[1:], out, use) }
	if customs[0].Command != nil {
		return f.throughProgram(ctx, customs[0].Command, customs[0].Columns, in, next)
	}
	step, err := f.makeStep(customs[0])
	if err != nil {
		return err
	}
	return step.Transform(ctx, in.table.Columns, in.reader(ctx), func(columns []change.Column, rows change.RowReader) error {
		return next(newStream(columns, rows))
	})
}

// throughProgram keeps what a program prints in a file, so that no row is used unless the program succeeds.
func (f *frame) throughProgram(ctx context.Context, words []spec.Text, columns []format.Column, in *stream, use func(*stream) error) error {
	printed, err := os.CreateTemp("", "tailrace-output-*.jsonl")
	if err != nil {
		return err
	}
	defer os.Remove(printed.Name())
	defer printed.Close()
	var feed func(io.Writer) error
	if in != nil {
		feed = func(stdin io.Writer) error {
			lines, err := format.NewWriter(stdin, in.table, format.Options{Format: format.JSONLines})
			if err != nil {
				return err
			}
			return errors.Join(in.reader(ctx)(lines.Write), lines.Close())
		}
	}
	if err := f.program(ctx, words, feed, printed); err != nil {
		return err
	}
	if size, _ := printed.Seek(0, io.SeekEnd); size == 0 && in != nil && columns == nil {
		return use(newStream(in.table.Columns, change.Rows{}.Reader()))
	}
	return f.readFile(printed.Name(), format.Options{Columns: columns}, func(out *stream) error {
		if in != nil {
			out.file.Expect(in.table.Columns)
			out.table = out.file.Table()
		}
		return use(out)
	})
}

func (a *attempt) runProgram(ctx context.Context) error {
	return a.program(ctx, a.step.Run, nil, a.Stdout)
}

// program runs in the job's directory. Its exit code is that of its failure.
func (f *frame) program(ctx context.Context, words []spec.Text, feed func(io.Writer) error, stdout io.Writer) error {
	args, err := f.texts(words...)
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Dir, command.Stdout, command.Stderr = f.spec.Resolve("."), stdout, os.Stderr
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	stdin, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return err
	}
	var fed error
	if feed != nil {
		fed = feed(stdin)
	}
	stdin.Close()
	err = command.Wait()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && ctx.Err() == nil {
		return &Failure{Message: fmt.Sprintf("%s ended with %s", args[0], exit), Code: exit.ExitCode()}
	} else if errors.Is(fed, syscall.EPIPE) {
		return fmt.Errorf("%s ended before it had read all rows", args[0])
	}
	return errors.Join(fed, err)
}
