package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"tailrace/change"
	"tailrace/internal/fault"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// preview is a run that changes nothing, and ends with the first rows of one step.
type preview struct {
	step *spec.Step
	rows int
	// stop ends the run.
	stop  context.CancelFunc
	shown sync.Once
	// outcome is nil once the step has been shown.
	outcome error
}

var errEnough = errors.New("the preview has its rows")

// previewInput is how many rows are read at most in search of some for each output.
const previewInput = 100_000

// Preview prints the first rows of each output of a step. Of the steps before it,
// it runs those that set variables or fill caches, and only that part of them.
func (r Runner) Preview(ctx context.Context, path, step string, rows int) error {
	root, err := r.prepare(ctx, path)
	if err != nil {
		return err
	}
	defer root.close()
	p := &preview{rows: rows, outcome: fmt.Errorf("the plan does not reach the step %s", step)}
	for candidate := range spec.All(root.spec.Steps) {
		if candidate.Name == step && (candidate.Read != nil || candidate.Copy != nil) {
			p.step = candidate
		}
	}
	if p.step == nil {
		return fault.Usage("the job has no step %s that reads or copies rows", step)
	}
	ctx, p.stop = context.WithCancel(ctx)
	defer p.stop()
	root.preview = p
	if err := root.runList(ctx, root.spec.Steps, true); ctx.Err() == nil && err != nil {
		return err
	}
	return p.outcome
}

func (p *preview) needs(step *spec.Step) bool {
	fillsCache := slices.ContainsFunc(append(slices.Clip(step.Write), step.Rejects), func(w *spec.Write) bool { return w != nil && w.Cache.Given() })
	return fillsCache || step.Set != nil || step.LoadContext != nil || step.Release != nil ||
		step.SQL != nil && step.SQL.Into != nil || step.Children() != nil || step.Job != nil
}

func (a *attempt) show(ctx context.Context) error {
	a.preview.shown.Do(func() {
		defer a.preview.stop()
		show := a.copy
		if a.step.Read != nil {
			if show = a.flow; a.step.Write == nil {
				a.step.Write = []*spec.Write{{}}
			}
		}
		if err := show(ctx); errors.Is(err, errEnough) {
			a.preview.outcome = nil
		} else {
			a.preview.outcome = a.at(a.step.Line, err)
		}
	})
	return nil
}

func (p *preview) hasEnough(m *mapper) bool {
	lacks := func(o *output) bool { return o.total+int64(o.rows) < int64(p.rows) }
	return m.step == p.step && (m.counts.Read >= previewInput || !slices.ContainsFunc(m.outputs, lacks))
}

var oneLine = strings.NewReplacer("\t", `\t`, "\n", `\n`, "\r", `\r`, "\x1b", `\e`).Replace

// previewSink prints the rows of the chosen step, and drops those of any other.
func (d *delivery) previewSink(w *spec.Write, table *change.Table) *sink {
	var lines []string
	if d.step == d.preview.step {
		title := w.Label()
		if d.step.Copy != nil {
			title = table.String()
		}
		d.cleanups = append(d.cleanups, func() {
			text := tabwriter.NewWriter(d.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintf(text, "# %s\n%s\n%s", title, strings.Join(columnNames(table.Columns), "\t"), strings.Join(lines, ""))
			_ = text.Flush()
		})
	}
	return &sink{columns: table.Columns, drain: func(_ context.Context, batches change.RowReader) error {
		return batches(func(rows change.Rows) error {
			for row := range rows.All() {
				if len(lines) == d.preview.rows {
					break
				}
				var texts []string
				for i, cell := range row.Cells(nil)[:len(table.Columns)] {
					if texts = append(texts, oneLine(formula.Of(table.Columns[i].Type.Kind, cell).String())); cell.IsNull() {
						texts[i] = "NULL"
					}
				}
				lines = append(lines, strings.Join(texts, "\t")+"\n")
			}
			return nil
		})
	}}
}
