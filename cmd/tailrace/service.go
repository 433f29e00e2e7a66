package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"tailrace/config"
	"tailrace/internal/daemon"
	"tailrace/internal/status"
	"tailrace/internal/systemd"
)

// service runs a daemon, keeps systemd informed, and follows SIGHUP.
type service struct {
	*daemon.Supervisor
	// reread is nil if there is no config file, and SIGHUP then ends the process as usual.
	reread func(context.Context) (*config.Config, error)
	board  *status.Board
	gauge  meter
}

func (s *service) run(ctx context.Context) error {
	hangups := make(chan os.Signal, 1)
	if s.reread != nil {
		signal.Notify(hangups, syscall.SIGHUP)
	}
	var beside sync.WaitGroup
	defer beside.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	beside.Go(func() {
		select {
		case <-s.Started():
		case <-ctx.Done():
			return
		}
		defer systemd.Stopping()
		systemd.Ready()
		beside.Go(func() { systemd.Watch(ctx, s.pulse) })
		beside.Go(func() { returnMemory(ctx) })
		for {
			select {
			case <-hangups:
				s.reconfigure(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return s.Run(ctx)
}

func (s *service) reconfigure(ctx context.Context) {
	systemd.Reloading()
	defer systemd.Ready()
	cfg, err := s.reread(ctx)
	if err == nil {
		err = s.Reconfigure(ctx, cfg)
	}
	if err != nil {
		s.board.SetRefused(err.Error())
		slog.Error("the new config is refused, and the old one stays in force", "error", err)
	} else {
		s.board.SetRefused("")
		slog.Info("the new config is in force")
	}
}

func (s *service) pulse() (string, error) {
	report, err := s.Pulse()
	line := cmp.Or(s.gauge.measure(report, time.Now()).lineWithLag(), "running")
	if report.Refused != "" {
		line += "; the last config was refused"
	}
	return line, err
}
