package systemd

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

const statusEvery = 5 * time.Second

// Watch keeps the unit's status line current and its watchdog fed until ctx ends. While pulse
// fails or hangs the watchdog starves, so that systemd starts the daemon again.
func Watch(ctx context.Context, pulse func() (status string, err error)) {
	if !RunsThis() {
		return
	}
	every, feed := statusEvery, ""
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 {
		every, feed = min(every, limit/4), "\n"+daemon.SdNotifyWatchdog
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if status, err := pulse(); err != nil {
			slog.Error("the daemon is stuck", "error", err)
		} else {
			notify("STATUS=" + strings.ReplaceAll(status, "\n", " ") + feed)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
