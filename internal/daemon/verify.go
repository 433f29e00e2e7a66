package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tailrace/config"
	"tailrace/internal/status"
	"tailrace/jobs/verify"
)

// VerifyRequest says what to compare, and whether to mend it.
type VerifyRequest struct {
	Scope
	Repair bool `json:"repair,omitempty"`
}

func verifyCommand() command[VerifyRequest, []verify.Report] {
	return command[VerifyRequest, []verify.Report]{"/v1/verify", (*Supervisor).verify}
}

func (s *Supervisor) verify(ctx context.Context, request VerifyRequest) (reports []verify.Report, err error) {
	subscribers, err := request.subscribers(ctx, s.open(), nil)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, target := range subscribers {
		report, err := target.verify(ctx, request)
		if err == nil {
			reports = append(reports, report)
		}
		failures = append(failures, err)
	}
	return reports, errors.Join(failures...)
}

// Verify compares targets with their sources.
func (d *Daemon) Verify(ctx context.Context, request VerifyRequest) ([]verify.Report, error) {
	reports, err := verifyCommand().runEverywhere(ctx, d, &request, &request.Scope, func(s *config.Subscriber) bool { return !s.TakesEvents() })
	return slices.Concat(reports...), err
}

func (s *subscriber) verify(ctx context.Context, request VerifyRequest) (verify.Report, error) {
	report, p := verify.Report{Subscriber: s.config.Name}, s.pipeline
	select {
	case s.verifying <- struct{}{}:
		defer func() { <-s.verifying }()
	case <-ctx.Done():
		return report, ctx.Err()
	}
	if p.finite {
		_ = s.settle(ctx) // The report names each table that this leaves behind.
	}
	job := verify.Job{Capture: p.capture, Cursors: p.cursors, Limits: p.limits, Applier: s.applier, Wants: request.has}
	if request.Repair {
		job.Reload = s.reload
	}
	ctx, release := s.bound(ctx)
	defer release()
	var err error
	if report.Tables, err = job.Run(ctx); err != nil {
		return report, s.named(cmp.Or(context.Cause(s.alive), err))
	}
	if len(request.Tables) == 0 {
		s.verified.Store(summarize(&report))
	}
	return report, nil
}

func summarize(report *verify.Report) *status.Verification {
	summary := &status.Verification{At: time.Now()}
	for _, table := range report.Tables {
		switch table.Outcome {
		case verify.Different:
			summary.Different = append(summary.Different, table.Name)
		case verify.Unchecked:
			summary.Unchecked = append(summary.Unchecked, table.Name)
		default:
		}
	}
	return summary
}

// verifyOnSchedule checks all tables at the configured interval until ctx ends.
func (s *subscriber) verifyOnSchedule(ctx context.Context) {
	for sleep(ctx, s.config.VerifyEvery) {
		report, err := s.verify(ctx, VerifyRequest{})
		switch summary := summarize(&report); {
		case ctx.Err() != nil:
		case err != nil:
			s.logger.Warn("verify failed", "error", err)
		case len(summary.Different) > 0:
			s.logger.Error("tables differ from the source: run `tailrace verify --repair`", "tables", fmt.Sprint(summary.Different))
		default:
			s.logger.Info("verified", "tables", len(report.Tables)-len(summary.Unchecked), "unchecked", len(summary.Unchecked))
		}
	}
}
