// Package tdstest is a server for tests that speaks TDS, the protocol of SQL
// Server, to the real driver. It runs no SQL: a handler answers each request.
// So it proves what a client sends and how it takes an answer, and nothing
// about how SQL Server would have answered.
package tdstest

import (
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
)

// Kind is what a request asks for.
type Kind int

const (
	// Statement is a SQL batch, or a call of sp_executesql or of a procedure by name.
	Statement Kind = iota
	// Begin, Commit and Rollback are those of database/sql, which sends no SQL for them.
	Begin
	Commit
	Rollback
	// Describe precedes a bulk copy. The answer is the columns of Table.
	Describe
	// Bulk brings the rows of a bulk copy into Table.
	Bulk
	// Closed tells the handler that a session has ended. It has no answer.
	Closed
)

// Request is one message of a client.
type Request struct {
	Kind Kind
	// Session numbers the connections from 1.
	Session int
	SQL     string
	// Args are the parameters @p1, @p2 and so on.
	Args []Value
	// Isolation is that of the open transaction, such as "SNAPSHOT", or
	// "DEFAULT". It is empty outside one that began with a Begin request.
	Isolation string
	// Table is quoted as the client sent it.
	Table   string
	Columns []Column
	Rows    [][]Value
}

// Handler answers a request. Sessions call it concurrently. An [Error] goes to
// the client, [ErrDrop] cuts the connection, and any other error fails the test.
type Handler func(request *Request, reply *Reply) error

// Error is an error message of the server.
type Error struct {
	Number  int32
	Message string
}

func (e Error) Error() string { return e.Message }

// ErrDrop makes the server send what the reply holds so far and hang up.
var ErrDrop = errors.New("connection dropped")

// Password is the only one that the server accepts, for any user.
const Password = "tds-Secret1"

// Server listens on loopback until its test ends.
type Server struct {
	t        testing.TB
	handler  Handler
	listener net.Listener

	mutex      sync.Mutex
	open       map[net.Conn]bool
	statements map[string]bool
}

// Start starts a server.
func Start(t testing.TB, handler Handler) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, handler: handler, listener: listener, open: map[net.Conn]bool{}, statements: map[string]bool{}}
	var accepting, sessions sync.WaitGroup
	accepting.Go(func() {
		for number := 1; ; number++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.locked(func() { s.open[conn] = true })
			sessions.Go(func() {
				(&session{server: s, conn: conn, number: number}).serve()
				s.locked(func() { delete(s.open, conn) })
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		s.DropConnections()
		sessions.Wait()
	})
	return s
}

func (s *Server) locked(do func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	do()
}

// URL names the database "shop" on this server.
func (s *Server) URL() string {
	return "sqlserver://tester:" + Password + "@" + s.listener.Addr().String() + "?database=shop&encrypt=disable"
}

// DropConnections hangs up on every client.
func (s *Server) DropConnections() {
	s.locked(func() {
		for conn := range s.open {
			_ = conn.Close()
		}
	})
}

// Statements returns the distinct texts of all Statement requests so far, sorted.
func (s *Server) Statements() (statements []string) {
	s.locked(func() { statements = slices.Sorted(maps.Keys(s.statements)) })
	return statements
}
