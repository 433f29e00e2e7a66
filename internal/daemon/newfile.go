package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
)

// lacksFile reports whether the target is a file that opening it would create. A source that then fails would leave it empty.
func (s *subscriber) lacksFile() bool {
	_, err := os.Stat(s.config.Path())
	return s.config.Path() != "" && errors.Is(err, fs.ErrNotExist)
}

func (s *subscriber) ping(ctx context.Context) error {
	if !s.lacksFile() {
		return s.named(s.applier.Target.Ping(ctx))
	}
	findings, err := s.pipeline.checkTarget(ctx, s.config, nil)
	return s.named(errors.Join(append(findings.Problems, err)...))
}

// awaitTables returns when the log has a table, or capture has found that the source has none.
func (p *pipeline) awaitTables(ctx context.Context) {
	var catching sync.WaitGroup
	defer catching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if len(p.log.Head().Catalog.Tables) > 0 {
		return
	}
	catching.Go(func() {
		defer stop()
		_, _ = p.capture.CatchUp(ctx) // Capture reports its own failures.
	})
	for head := p.log.Head(); len(head.Catalog.Tables) == 0 && p.capture.Log.Wait(ctx, head.Offset) == nil; {
		head = p.log.Head()
	}
}
