package testdb

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
)

type postgresEngine struct{}

func (postgresEngine) scheme() string                        { return "postgres" }
func (postgresEngine) admin() (user, database string)        { return "postgres", "postgres" }
func (postgresEngine) signals() (stop, crash syscall.Signal) { return syscall.SIGINT, syscall.SIGQUIT }

func (postgresEngine) dataSource(d *Database) (driver, name string) { return "pgx", d.URL() }

const hostRules = `
host all postgres 127.0.0.1/32 trust
host replication postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
`

func (postgresEngine) initialize(s *Server) error {
	if err := s.run("initdb", "-D", s.DataDir(), "-U", "postgres", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync"); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.DataDir(), "pg_hba.conf"), []byte(hostRules), 0o600)
}

func (postgresEngine) serve(s *Server) (*exec.Cmd, error) {
	settings := []string{
		"listen_addresses=127.0.0.1", "port=" + strconv.Itoa(s.Port), "unix_socket_directories=",
		"wal_level=logical", "max_replication_slots=100", "max_wal_senders=100", "max_connections=400",
	}
	if !s.options.Durable {
		settings = append(settings, "fsync=off", "full_page_writes=off", "shared_buffers=48MB")
	}
	args := []string{"-D", s.DataDir()}
	for _, setting := range slices.Concat(settings, s.options.Settings) {
		args = append(args, "-c", setting)
	}
	return s.command("postgres", args...)
}

func (postgresEngine) client(d *Database) (*exec.Cmd, error) {
	path, err := d.Server.Flavor.Program("psql")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, "--no-psqlrc", "--quiet", "--no-password", "--set=ON_ERROR_STOP=1", d.URL())
	cmd.Env = append(os.Environ(), "PGCLIENTENCODING=UTF8")
	return cmd, nil
}

// drop tries again while a slot is in use: a terminated WAL sender takes a moment to let go.
func (postgresEngine) drop(ctx context.Context, d *Database) (err error) {
	slots := " FROM pg_replication_slots WHERE database = '" + d.Name + "'"
	for range 20 {
		err = d.Server.Admin().exec(ctx,
			"SELECT pg_terminate_backend(active_pid)"+slots,
			"SELECT pg_drop_replication_slot(slot_name)"+slots,
			"DROP DATABASE IF EXISTS "+d.Name+" WITH (FORCE)")
		if err == nil || d.Server.process == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// majorVersion is that of a PostgreSQL server.
func (s *Server) majorVersion() int {
	text, _ := os.ReadFile(filepath.Join(s.DataDir(), "PG_VERSION"))
	version, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return version
}
