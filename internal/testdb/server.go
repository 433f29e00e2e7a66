package testdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

// Options are what a server may differ in.
type Options struct {
	Durable  bool     // sync commits to disk, as a benchmark must
	Settings []string // "name=value", which win over this package's own
}

// engine is what differs between PostgreSQL and MySQL.
type engine interface {
	initialize(s *Server) error
	serve(s *Server) (*exec.Cmd, error)
	signals() (stop, crash syscall.Signal)
	// admin names the superuser, who has no password, and a database that always exists.
	admin() (user, database string)
	scheme() string
	dataSource(d *Database) (driver, name string)
	client(d *Database) (*exec.Cmd, error)
	drop(ctx context.Context, d *Database) error
}

// Server is a database server on 127.0.0.1. Its superuser needs no password; other users do.
type Server struct {
	Flavor Flavor
	Port   int

	engine    engine
	options   Options
	dir       string
	owner     *syscall.Credential
	janitor   *exec.Cmd
	lifeline  io.WriteCloser
	process   *os.Process
	exited    chan struct{}
	databases atomic.Int64
}

// Launch creates and starts a server. Tests use [Flavor.Shared] or [Flavor.Private].
func Launch(flavor Flavor, options Options) (*Server, error) {
	s := &Server{Flavor: flavor, options: options, engine: mysqlEngine{}}
	if flavor.IsPostgres() {
		s.engine = postgresEngine{}
	}
	if err := s.prepare(func() error { return s.engine.initialize(s) }, s.startOnFreePort); err != nil {
		return nil, err
	}
	return s, nil
}

// prepare makes the server's directory and takes the steps. It leaves nothing behind if one fails.
func (s *Server) prepare(steps ...func() error) error {
	for _, step := range append([]func() error{s.makeDirectory, s.startJanitor}, steps...) {
		if err := step(); err != nil {
			s.Close()
			return fmt.Errorf("launch %s: %w", s.Flavor, err)
		}
	}
	return nil
}

func (s *Server) makeDirectory() (err error) {
	if s.dir, err = os.MkdirTemp("", "tailrace-"+string(s.Flavor)+"-"); err != nil || os.Geteuid() != 0 {
		return err
	}
	// The servers refuse to run as root.
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return errors.Join(uidErr, gidErr, os.Chown(s.dir, uid, gid))
}

// janitorScript reads the server's current process id from a pipe. The pipe closes when
// this process ends, even by SIGKILL, and the janitor then ends the server and removes its files.
const janitorScript = `
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill -"$1" "$pid"; sleep 1; fi
rm -rf "$2"`

func (s *Server) startJanitor() (err error) {
	_, crash := s.engine.signals()
	janitor := exec.Command("sh", "-c", janitorScript, "janitor", strconv.Itoa(int(crash)), s.dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	if s.lifeline, err = janitor.StdinPipe(); err != nil {
		return err
	}
	if err := janitor.Start(); err != nil {
		return err
	}
	s.janitor = janitor
	return nil
}

// startOnFreePort tries more than once because another process may take the port first.
func (s *Server) startOnFreePort() (err error) {
	for range 3 {
		if s.Port, err = FreePort(); err != nil {
			return err
		}
		if err = s.Start(); err == nil {
			break
		}
	}
	return err
}

// FreePort returns a loopback port that nothing listens on. It is below those that the
// system hands out, since a server may take it late, or again after a restart.
func FreePort() (port int, err error) {
	for range 100 {
		port = 12000 + rand.IntN(20000)
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

// Address is the server's host and port.
func (s *Server) Address() string { return "127.0.0.1:" + strconv.Itoa(s.Port) }

// DataDir holds the databases.
func (s *Server) DataDir() string { return filepath.Join(s.dir, "data") }

func (s *Server) logPath() string { return filepath.Join(s.dir, "server.log") }

// Log returns what the server has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath())
	return string(text)
}

// command prepares one of the server's programs to run as the owner of its files.
func (s *Server) command(program string, args ...string) (*exec.Cmd, error) {
	path, err := s.Flavor.Program(program)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + s.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	return cmd, nil
}

func (s *Server) run(program string, args ...string) error {
	cmd, err := s.command(program, args...)
	if err != nil {
		return err
	}
	return runCommand(cmd)
}

func runCommand(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, output[max(0, len(output)-4000):])
	}
	return nil
}

// Start starts a stopped server on its old port and waits until it answers.
func (s *Server) Start() error {
	cmd, err := s.engine.serve(s)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	_, _ = fmt.Fprintln(s.lifeline, cmd.Process.Pid)
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	if err := s.awaitReady(); err != nil {
		s.Crash()
		return fmt.Errorf("%w\n%s", err, strings.TrimSpace(s.Log()))
	}
	return nil
}

func (s *Server) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := s.Admin().exec(ctx, "SELECT 1")
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("the server exited")
		case <-ctx.Done():
			return fmt.Errorf("the server does not answer: %w", err)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Stop shuts the server down cleanly.
func (s *Server) Stop() {
	stop, _ := s.engine.signals()
	s.end(stop)
}

// Crash ends the server at once, so that the next Start has to recover.
func (s *Server) Crash() {
	_, crash := s.engine.signals()
	s.end(crash)
}

func (s *Server) end(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	_ = s.process.Signal(signal)
	<-s.exited
	s.process = nil
	_, _ = fmt.Fprintln(s.lifeline)
}

// Close ends the server and removes its files.
func (s *Server) Close() {
	s.Crash()
	if s.janitor != nil {
		_ = s.lifeline.Close()
		_ = s.janitor.Wait()
	}
}
