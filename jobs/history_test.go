package jobs_test

import (
	"context"
	"strings"
	"testing"

	"github.com/robfig/cron/v3"

	"tailrace/config"
	"tailrace/internal/fault"
)

func TestScheduledJobsDoNotShareAHistory(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	p.StateDir = t.TempDir()
	job := func(name string) config.Job {
		return config.Job{File: p.file(name, "steps: [{name: a, warn: hello}]"), Schedule: cron.Every(1 << 62)}
	}
	ended, end := context.WithCancel(t.Context())
	end()
	first, second := job("a/load.yaml"), job("b/load.yaml")
	if err := p.Schedule(ended, []config.Job{first, second}); !fault.IsUsage(err) || !strings.Contains(err.Error(), first.File+" and "+second.File) {
		t.Errorf("two files of one name: got %v", err)
	}
	if err := p.Schedule(ended, []config.Job{first, job("b/other.yaml"), first}); err != nil {
		t.Errorf("one file on two schedules: %v", err)
	}
}

func TestAnIDOfAnotherVersionIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	p := newProject(t, "sqlite")
	const steps, path = "\n- {name: a, warn: hello}", ".tailrace/.jobs/job/id"
	p.run(steps)
	id := strings.TrimPrefix(p.content(path), "1 ")
	for _, content := range []string{"2 " + id, id, "1 ", ""} {
		p.file(path, content)
		if p.fails(steps, "is damaged, or a newer Tailrace wrote it"); p.content(path) != content {
			t.Errorf("%q was written over", content)
		}
	}
}
