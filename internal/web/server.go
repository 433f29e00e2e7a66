// Package web serves the read-only console, the Prometheus metrics and the health checks of a daemon.
package web

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
)

// defaultAddress is only changed by tests.
var defaultAddress = "127.0.0.1:8470"

const anyLoopbackPort = "127.0.0.1:0"

//go:embed assets
var assets embed.FS

// Server shows one board.
type Server struct {
	board    *status.Board
	inForce  func() *config.Config
	logger   *slog.Logger
	token    string
	listener net.Listener
	began    time.Time
	trends   trends
	jobs     jobViews
}

// Listen takes the config's address, and puts it on the board. If the default port is
// taken, as by a second daemon, it takes any free one. inForce gives the current config.
func Listen(board *status.Board, inForce func() *config.Config, logger *slog.Logger) (*Server, error) {
	cfg := inForce()
	listener, err := net.Listen("tcp", cmp.Or(cfg.Listen, defaultAddress))
	if err != nil && cfg.Listen == "" {
		logger.Info("the console's default port is taken, so it uses another: set listen to choose one", "default", defaultAddress)
		listener, err = net.Listen("tcp", anyLoopbackPort)
	}
	if err != nil {
		return nil, fault.Setting("serve the console: %w: stop what has that address, which may be another Tailrace, or set listen to another or to off", err)
	}
	s := &Server{board: board, inForce: inForce, logger: logger, token: cfg.ListenToken, listener: listener, began: time.Now()}
	// A name such as localhost may stand for any address.
	if s.token == "" && !s.address().Addr().IsLoopback() {
		return nil, errors.Join(fault.Setting("the console at %s could be reached from other machines: set listen_token", listener.Addr()), listener.Close())
	}
	board.SetConsole(s.URL())
	return s, nil
}

func (s *Server) address() netip.AddrPort { return s.listener.Addr().(*net.TCPAddr).AddrPort() }

// URL is where a browser on this machine finds the console.
func (s *Server) URL() string {
	host, port := s.address().Addr().Unmap(), s.address().Port()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return "http://" + netip.AddrPortFrom(host, port).String() + "/"
}

// Start serves until stop is called. A failure is only logged, since the pipelines do not need the console.
func (s *Server) Start() (stop func()) {
	server := &http.Server{
		Handler: s.guard(s.routes()), ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { s.trends.follow(ctx, s.board) })
	serving.Go(func() {
		if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.logger.Error("the console has stopped", "error", err)
		}
	})
	return func() {
		cancel()
		_ = server.Close() // No request is worth waiting for.
		serving.Wait()
	}
}

func (s *Server) routes() http.Handler {
	files, _ := fs.Sub(assets, "assets") // The name is valid.
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.Handle("GET /metrics", s.metrics())
	mux.HandleFunc("GET /healthz", s.serveHealth)
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.HandleFunc("GET /api/state", s.serveState)
	mux.HandleFunc("GET /api/jobs", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, s.jobs.of(s.inForce(), s.began)) })
	return mux
}
