// Package systemd tells the service manager how the daemon is. Without one, it does nothing.
package systemd

import (
	"log/slog"
	"os"

	"github.com/coreos/go-systemd/v22/daemon"
)

// RunsThis reports whether this process is a service that systemd expects to hear from.
func RunsThis() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// Ready says that the daemon has started, or has dealt with a new config.
func Ready() { notify(daemon.SdNotifyReady) }

// Reloading says that the daemon is reading its config again.
func Reloading() { notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec()) }

// Stopping says that the daemon is about to end.
func Stopping() { notify(daemon.SdNotifyStopping) }

func notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		slog.Debug("systemd could not be notified", "error", err)
	}
}
