package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A running daemon takes commands over a socket in its state directory, so
// whoever may read its log may command it, and nobody else.
const socketName = "control.sock"

const startPatience = 10 * time.Second

// callDaemon is the [relay.Call] to the daemon that has the state directory.
func (d *Daemon) callDaemon(ctx context.Context, request []byte, receive func([]byte) error) error {
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://daemon/", bytes.NewReader(request))
	if err != nil {
		return err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		// A daemon has its directory a moment before it listens.
		return backoff.Retry(ctx, func() (net.Conn, error) {
			return atSocket(d.Config.StateDir, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
		}, backoff.WithBackOff(backoff.NewConstantBackOff(firstRetry)), backoff.WithMaxElapsedTime(startPatience))
	}}
	response, err := transport.RoundTrip(call)
	if err != nil {
		return fmt.Errorf("the process that has the state directory does not answer; if it is starting, a load or a --once, try again later: %w", err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return fmt.Errorf("read the daemon's answer: %w", err)
	} else if response.StatusCode != http.StatusOK {
		return errors.New(string(bytes.TrimSpace(reply)))
	}
	return receive(reply)
}

func (s *Supervisor) answerCall(w http.ResponseWriter, r *http.Request) {
	// Only once the body has been read is a client's leaving noticed. A part of one is no JSON.
	request, _ := io.ReadAll(r.Body)
	err := s.handle(r.Context(), request, func(reply []byte) error {
		_, err := w.Write(reply)
		return err
	})
	if errors.Is(err, context.Canceled) {
		err = errors.New("the daemon has stopped meanwhile: run the command again")
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// serveControl takes commands until ctx ends.
func (s *Supervisor) serveControl(ctx context.Context) error {
	stateDir := s.Config().StateDir
	path := filepath.Join(stateDir, socketName)
	_ = os.Remove(path) // One may be left from a crash.
	listener, err := atSocket(stateDir, func(path string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: path})
	})
	if err != nil {
		return fmt.Errorf("listen for commands in the state directory: %w", err)
	}
	listener.SetUnlinkOnClose(false)
	defer os.Remove(path)
	if err := os.Chmod(path, 0o600); err != nil {
		return errors.Join(err, listener.Close())
	}
	server := &http.Server{Handler: http.HandlerFunc(s.answerCall), ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

// maxSocketPath is what every system allows.
const maxSocketPath = 100

// atSocket calls use with a path to the socket that is short enough for a socket's address.
func atSocket[Result any](stateDir string, use func(path string) (Result, error)) (result Result, err error) {
	if path := filepath.Join(stateDir, socketName); len(path) <= maxSocketPath {
		return use(path)
	}
	dir, err := os.MkdirTemp("/tmp", "tailrace-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(dir)
	if err := os.Symlink(stateDir, filepath.Join(dir, "state")); err != nil {
		return result, err
	}
	return use(filepath.Join(dir, "state", socketName))
}
