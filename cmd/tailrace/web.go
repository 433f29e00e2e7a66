package main

import (
	"context"
	"log/slog"

	"tailrace/config"
	"tailrace/internal/status"
	"tailrace/internal/web"
)

// withWeb returns work that serves the console and the metrics while it runs. inForce gives the current config.
func withWeb(board *status.Board, inForce func() *config.Config, work func(context.Context) error) func(context.Context) error {
	if inForce().Listen == config.Off {
		return work
	}
	return func(ctx context.Context) error {
		server, err := web.Listen(board, inForce, slog.Default())
		if err != nil {
			return err
		}
		defer server.Start()()
		slog.Info("serving the console", "url", server.URL())
		return work(ctx)
	}
}
