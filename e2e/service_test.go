package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// manager is the socket on which systemd hears from a service.
type manager struct {
	*net.UnixConn
	t *testing.T
}

const watchdogLimit = 200 * time.Millisecond

// underSystemd gives the pipeline's processes the environment that the shipped unit would.
func (p *pipeline) underSystemd() manager {
	unit, err := os.ReadFile("../packaging/tailrace.service")
	check(p.t, err)
	dir, err := os.MkdirTemp("", "notify") // A test's own is too long for a socket.
	check(p.t, err)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(dir, "socket")})
	check(p.t, err)
	p.t.Cleanup(func() { _, _ = socket.Close(), os.RemoveAll(dir) })
	p.Env = []string{
		"NOTIFY_SOCKET=" + socket.LocalAddr().String(), fmt.Sprint("WATCHDOG_USEC=", watchdogLimit.Microseconds()),
		regexp.MustCompile(`GOTRACEBACK=\w+`).FindString(string(unit)),
	}
	return manager{socket, p.t}
}

// hears reports whether a message that matches comes in time.
func (m manager) hears(pattern string, within time.Duration) bool {
	check(m.t, m.SetReadDeadline(time.Now().Add(within)))
	for message, wanted := make([]byte, 4096), regexp.MustCompile(pattern); ; {
		if length, err := m.Read(message); err != nil {
			return false
		} else if wanted.Match(message[:length]) {
			return true
		}
	}
}

func (m manager) await(patterns ...string) {
	m.t.Helper()
	for _, pattern := range patterns {
		if !m.hears(pattern, patience) {
			m.t.Fatalf("systemd never heard %s", pattern)
		}
	}
}

func TestSystemdIsKeptInformed(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, sqliteFile), newTarget(t, postgres)
	p := newPipeline(t, source, byTrigger, target)
	link := newProxy(t, target)
	p.Subscribers[0].URL = link.url
	systemd := p.underSystemd()
	p.daemon = p.spawn("run", "--log-format", "journal")
	systemd.await(`^READY=1$`, `^STATUS=streaming: 1 of 1 tables live.* lag \S+\nWATCHDOG=1$`)

	p.Sources[0].More = map[string]string{"colour": "blue"}
	p.expect(2, "run")
	p.daemon.Signal(syscall.SIGHUP)
	systemd.await(`^RELOADING=1\nMONOTONIC_USEC=\d+\n`, `^READY=1$`, `the last config was refused`)
	p.Sources[0].More = nil
	p.eventually(func() error {
		if process, _ := p.Run("status"); !regexp.MustCompile(`was refused.*colour`).MatchString(process.Output()) {
			return fmt.Errorf("status says %s", process.Output())
		}
		return nil
	})

	// A database that is down is no reason to start again.
	link.refuse(true)
	source.run(t, sell)
	systemd.await(`^STATUS=postgres is retrying; lag [1-9].*\nWATCHDOG=1$`)
	p.eventually(func() error {
		if process, _ := p.Run("status", "--max-lag", "1ms"); process.ExitCode() != 1 || !strings.Contains(process.Output(), "postgres lags by") {
			return fmt.Errorf("status says %s", process.Output())
		}
		return nil
	})
	p.expect(0, "status", "--max-lag", "0")

	log := p.daemon.Output()
	p.requireMention(log, "<6>table is live", "<4>failed; trying again", "<3>the new config is refused")
	if odd := regexp.MustCompile(`(?m)^[^<].*|^<\d>\d{4}/.*`).FindString(log); odd != "" {
		t.Fatalf("this line does not suit the journal: %s", odd)
	}
}

func TestWatchdogStarvesWhileTheStateDiskHangs(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger)
	p.Subscribe("reader", "pull:")
	systemd := p.underSystemd()
	p.start()
	systemd.await(`WATCHDOG=1`)

	// Reading a pipe that nobody writes to hangs as reading a dead disk does.
	cursor := filepath.Join(p.StateDir, "subscribers", "reader", "cursor.json")
	check(t, os.MkdirAll(filepath.Dir(cursor), 0o700))
	check(t, syscall.Mkfifo(cursor+".pipe", 0o600))
	check(t, os.Rename(cursor+".pipe", cursor))
	for deadline := time.Now().Add(patience); systemd.hears(`WATCHDOG=1`, 5*watchdogLimit); {
		if time.Now().After(deadline) {
			t.Fatal("the watchdog is still fed")
		}
	}
	p.daemon.Signal(syscall.SIGABRT)
	if code := p.awaitExit(p.daemon); code != -1 {
		t.Fatalf("the watchdog's signal gave the exit code %d, and the unit restarts nothing after a 2", code)
	}
	p.requireMention(p.daemon.Output(), "goroutine")
}

func TestStopIsAnnouncedAndLoggedAsJSON(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, newTarget(t, sqlite))
	systemd := p.underSystemd()
	daemon := p.spawn("run", "--log-format", "json")
	systemd.await(`^READY=1$`, `1 of 1 tables live`)
	daemon.Signal(syscall.SIGTERM)
	systemd.await(`^STOPPING=1$`)
	if code := p.awaitExit(daemon); code != 0 {
		t.Fatalf("the exit code is %d", code)
	}
	log := daemon.Output() + p.expect(2, "run", "--log-format", "json", "-c", "missing.yaml")
	for line := range strings.Lines(log) {
		check(t, json.Unmarshal([]byte(line), new(struct{ Time time.Time })))
	}
	p.requireMention(log, `"msg":"table is live"`, `"msg":"Stopped.`, `"level":"ERROR"`)
}

func TestCommandsLeaveOnlyFilesOfTheStatesOwner(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, newShop(t, sqliteFile), byTrigger, newTarget(t, sqlite))
	check(t, os.Mkdir(p.StateDir, 0o700))
	owner, all := os.Geteuid(), filepath.Dir(p.Dir)
	if owner == 0 {
		owner = 65534
	}
	check(t, filepath.WalkDir(all, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, os.Chown(path, owner, -1)) }))
	p.once()
	p.expect(0, "pause", "sqlite")
	p.expect(0, "resume", "sqlite")
	p.expect(0, "verify")

	// An address with no user means the owner, as it does to the service.
	account, err := user.LookupId(fmt.Sprint(owner))
	check(t, err)
	p.Subscribe("server", "postgres://"+testdb.Postgres.Shared(t).Address()+"/postgres")
	p.requireMention(p.expect(1, "check"), `"`+account.Username+`"`)
	check(t, filepath.Walk(all, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() != "tailrace.yaml" && int(info.Sys().(*syscall.Stat_t).Uid) != owner {
			err = fmt.Errorf("%s is another user's", path)
		}
		return err
	}))
}

func TestStopSuggestsTeardownOnlyIfSomethingStays(t *testing.T) {
	forAllAtOnce(t, []string{byLog, byTrigger}, func(t *testing.T, capture string) {
		p := newPipeline(t, newShop(t, testdb.MariaDB), capture, newTarget(t, sqlite))
		p.start()
		p.converge()
		p.daemon.Signal(syscall.SIGINT)
		p.awaitExit(p.daemon)
		if said := p.daemon.Output(); !strings.Contains(said, "Stopped.") || strings.Contains(said, "teardown") != (capture == byTrigger) {
			t.Fatal(said)
		}
	})
}

func TestCommandsAnswerAtOnceWhereverTheLogIs(t *testing.T) {
	forAllAtOnce(t, []string{"disk", "kafka"}, func(t *testing.T, log string) {
		source := newShop(t, testdb.Postgres)
		p, link := newPipeline(t, source, byLog, newTarget(t, sqlite)), newProxy(t, source)
		p.Sources[0].URL = link.url
		if p.Subscribe("files", "parquet:"+t.TempDir()); log == "kafka" {
			newFleet(p)
		}
		p.start()
		p.converge()
		p.expect(0, "pause", "files")
		p.requireMention(p.expect(0, "status"), "files of source: paused")
		p.expect(0, "resume", "files")
		link.refuse(true)
		p.awaitError("source", "")
		for _, command := range []*rig.Process{p.spawn("verify"), p.spawn("reload", "--all", "--subscriber", sqlite), p.spawn("reload", "--all", "--subscriber", "files")} {
			if code := p.awaitExit(command); code != 1 || !strings.Contains(command.Output(), "tailrace: source: ") {
				t.Fatalf("%s exits with %d: %s", command, code, command.Output())
			}
		}
	})
}
