// Package sqlite holds all that is known about SQLite, as a source and as a target.
package sqlite

import (
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	_ "modernc.org/sqlite" // The driver of Open.
	codes "modernc.org/sqlite/lib"
	direct "zombiezen.com/go/sqlite"

	"tailrace/internal/fault"
)

// Engine is SQLite's name in column types.
const Engine = "sqlite"

// Path returns the absolute path in an address: sqlite:PATH or sqlite://PATH,
// where sqlite3 may stand for sqlite. The path is taken as it is written.
func Path(resolve func() (string, error)) (string, error) {
	address, err := resolve()
	if err != nil {
		return "", err
	}
	scheme, path, _ := strings.Cut(address, ":")
	path = strings.TrimPrefix(path, "//")
	if scheme != "sqlite" && scheme != "sqlite3" || path == "" || path == ":memory:" {
		return "", fault.Usage("a SQLite address must name a file, as in sqlite:shop.db")
	}
	return filepath.Abs(path)
}

// OpenOptions say how a file is opened.
type OpenOptions struct {
	// Create allows a missing file to be made.
	Create bool
	// BusyTimeout is how long a statement waits for another connection's lock.
	BusyTimeout time.Duration
	// Pragmas, such as "synchronous(FULL)", run on each new connection.
	Pragmas []string
}

// Open returns a pool for the file at an absolute path. It does not connect yet.
func Open(path string, options OpenOptions) (*sql.DB, error) {
	query := url.Values{"mode": {"rw"}}
	if options.Create {
		query.Set("mode", "rwc")
	}
	busyTimeout := "busy_timeout(" + strconv.FormatInt(options.BusyTimeout.Milliseconds(), 10) + ")"
	query["_pragma"] = append([]string{busyTimeout}, options.Pragmas...)
	uri := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: query.Encode()}
	return sql.Open("sqlite", uri.String())
}

// coded is an error that carries one of SQLite's result codes.
type coded interface {
	error
	Code() int
}

// primaryCode is SQLite's result code without its extension, or 0 for other errors.
func primaryCode(err error) int {
	if failure, found := errors.AsType[coded](err); found {
		return failure.Code() & 0xff
	}
	// ErrCode gives ResultError for errors of any other origin too.
	if code := direct.ErrCode(err); code != direct.ResultError || strings.Contains(err.Error(), code.Message()) {
		return int(code.ToPrimary())
	}
	return 0
}

// IsBusy reports whether another connection's lock was in the way.
func IsBusy(err error) bool {
	code := primaryCode(err)
	return code == codes.SQLITE_BUSY || code == codes.SQLITE_LOCKED
}

// Classify marks an error from the file at path as [fault.Setting] or
// [fault.Table]. Errors that may pass, and nil, are returned as they are.
func Classify(path string, err error) error {
	if fault.IsSetting(err) || fault.IsTable(err) {
		return err
	}
	switch primaryCode(err) {
	case codes.SQLITE_CANTOPEN:
		return fault.Setting("cannot open the SQLite file %s: check the path, and this user's rights to the file and its directory: %w", path, err)
	case codes.SQLITE_NOTADB:
		return fault.Setting("%s is not a SQLite database, or is encrypted: check the path: %w", path, err)
	case codes.SQLITE_READONLY, codes.SQLITE_PERM:
		return fault.Setting("cannot write to the SQLite file %s: give this user write access to it and its directory: %w", path, err)
	case codes.SQLITE_CONSTRAINT, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG, codes.SQLITE_ERROR:
		return fault.Table("%w", err)
	default:
		return err
	}
}
