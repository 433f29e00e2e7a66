package testdb

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/go-sql-driver/mysql"
)

type mysqlEngine struct{}

func (mysqlEngine) scheme() string                        { return "mysql" }
func (mysqlEngine) admin() (user, database string)        { return "root", "mysql" }
func (mysqlEngine) signals() (stop, crash syscall.Signal) { return syscall.SIGTERM, syscall.SIGKILL }

func (mysqlEngine) dataSource(d *Database) (driver, name string) {
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName = "tcp", d.Server.Address(), d.Name
	config.User, config.Passwd = d.User, d.Password
	config.MultiStatements = true
	return "mysql", config.FormatDSN()
}

// templates holds, by flavor, a server that is never started. Copying its files takes a fraction of the time that making them does.
var templates sync.Map

func (mysqlEngine) initialize(s *Server) error {
	once, _ := templates.LoadOrStore(s.Flavor, sync.OnceValues(func() (*Server, error) {
		template := &Server{Flavor: s.Flavor, engine: s.engine}
		return template, template.prepare(func() error { return installMySQL(template) })
	}))
	template, err := once.(func() (*Server, error))()
	if err != nil {
		return err
	}
	if err := runCommand(exec.Command("cp", "-a", template.DataDir(), s.DataDir())); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(s.DataDir(), "auto.cnf")) // It holds the server's UUID.
}

func installMySQL(s *Server) error {
	args := []string{"--no-defaults", "--datadir=" + s.DataDir(), "--innodb-flush-log-at-trx-commit=2"}
	if s.Flavor == MariaDB {
		return s.run("mariadb-install-db", append(args, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")...)
	}
	return s.run("mysqld", append(args, "--initialize-insecure")...)
}

func (mysqlEngine) serve(s *Server) (*exec.Cmd, error) {
	port := strconv.Itoa(s.Port)
	program, settings := "mysqld", []string{
		"datadir=" + s.DataDir(), "socket=" + filepath.Join(s.dir, "socket"), "bind-address=127.0.0.1", "port=" + port,
		"server-id=" + port, "log-bin=binlog", "binlog-format=ROW", "max-connections=500",
	}
	switch s.Flavor {
	case MariaDB:
		// Debian's packages set this character set in an option file, which is not read here.
		program, settings = "mariadbd", append(settings, "character-set-server=utf8mb4")
	case MySQL84:
		settings = append(settings, "gtid-mode=ON", "enforce-gtid-consistency=ON", "loose-mysqlx=OFF")
	}
	if s.options.Durable {
		settings = append(settings, "sync-binlog=1", "innodb-flush-log-at-trx-commit=1")
	} else {
		// Written but not synced: commits survive Crash, though not a power cut.
		settings = append(settings, "sync-binlog=0", "innodb-flush-log-at-trx-commit=2")
	}
	args := []string{"--no-defaults"}
	for _, setting := range slices.Concat(settings, s.options.Settings) {
		args = append(args, "--"+setting)
	}
	return s.command(program, args...)
}

func (mysqlEngine) client(d *Database) (*exec.Cmd, error) {
	program := "mysql"
	if d.Server.Flavor == MariaDB {
		program = "mariadb"
	}
	path, err := d.Server.Flavor.Program(program)
	if err != nil {
		return nil, err
	}
	args := []string{
		"--no-defaults", "--host=127.0.0.1", "--port=" + strconv.Itoa(d.Server.Port), "--user=" + d.User,
		"--default-character-set=utf8mb4", "--comments",
	}
	if d.Password != "" {
		args = append(args, "--password="+d.Password)
	}
	return exec.Command(path, append(args, d.Name)...), nil
}

func (mysqlEngine) drop(ctx context.Context, d *Database) error {
	return d.Server.Admin().exec(ctx, "SET lock_wait_timeout = 5; DROP DATABASE IF EXISTS "+d.Name)
}
