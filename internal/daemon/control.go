package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tailrace/internal/fault"
	"tailrace/internal/status"
)

// A running daemon takes commands over a socket in its state directory, so
// whoever may read its log may command it, and nobody else.
const socketName = "control.sock"

const startPatience = 10 * time.Second

// command is work that a running daemon does on request, and that is otherwise done with pipelines of its own.
type command[Request, Result any] struct {
	path string
	work func(context.Context, []*pipeline, Request) (Result, error)
}

type answer[Result any] struct {
	Result Result `json:"result"`
	Error  string `json:"error,omitempty"`
	Usage  bool   `json:"usage,omitempty"`
}

func (c command[Request, Result]) run(ctx context.Context, d *Daemon, request Request) (result Result, err error) {
	if published, _ := status.Read(d.Config.StateDir); published.Running {
		return c.send(ctx, d.Config.StateDir, request)
	}
	for _, source := range d.Config.Sources {
		if _, err := os.Stat(sourceDir(d.Config, source.Name)); err != nil && !source.InKafka() {
			return result, fmt.Errorf("source %s has no state in %s: start it with `tailrace sync` or `tailrace run` first", source.Name, d.Config.StateDir)
		}
	}
	err = d.operate(ctx, mode{finite: true}, func(ctx context.Context, pipelines []*pipeline) (err error) {
		result, err = c.work(ctx, pipelines, request)
		return err
	})
	return result, err
}

func (c command[Request, Result]) serve(mux *http.ServeMux, s *Supervisor) {
	c.answer(mux, c.in(s))
}

func (c command[Request, Result]) answer(mux *http.ServeMux, work func(context.Context, Request) (Result, error)) {
	mux.HandleFunc("POST "+c.path, func(w http.ResponseWriter, r *http.Request) {
		// Only once the body has been read is a client's leaving noticed. A part of one is no JSON.
		body, _ := io.ReadAll(r.Body)
		_ = json.NewEncoder(w).Encode(c.perform(r.Context(), body, work)) // The client may have left.
	})
}

func (command[Request, Result]) perform(ctx context.Context, body []byte, work func(context.Context, Request) (Result, error)) (reply answer[Result]) {
	var request Request
	err := json.Unmarshal(body, &request)
	if err == nil {
		reply.Result, err = work(ctx, request)
	}
	if err != nil {
		reply.Error, reply.Usage = err.Error(), fault.IsUsage(err)
	}
	return reply
}

func (a answer[Result]) err() error {
	if a.Usage {
		return fault.Usage("%s", a.Error)
	} else if a.Error != "" {
		return errors.New(a.Error)
	}
	return nil
}

func (c command[Request, Result]) send(ctx context.Context, stateDir string, request Request) (Result, error) {
	var reply answer[Result]
	body, err := json.Marshal(request)
	if err != nil {
		return reply.Result, err
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://daemon"+c.path, bytes.NewReader(body))
	if err != nil {
		return reply.Result, err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		// A daemon has its directory a moment before it listens.
		return backoff.Retry(ctx, func() (net.Conn, error) {
			return atSocket(stateDir, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
		}, backoff.WithBackOff(backoff.NewConstantBackOff(firstRetry)), backoff.WithMaxElapsedTime(startPatience))
	}}
	response, err := transport.RoundTrip(call)
	if err != nil {
		return reply.Result, fmt.Errorf("the process that has the state directory does not answer; if it is starting, a load or a --once, try again later: %w", err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return reply.Result, fmt.Errorf("read the daemon's answer: %w", err)
	}
	return reply.Result, reply.err()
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
	mux := http.NewServeMux()
	reloadCommand.serve(mux, s)
	verifyCommand.serve(mux, s)
	catchUpCommand.serve(mux, s)
	pausesCommand.answer(mux, s.followPauses)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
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
