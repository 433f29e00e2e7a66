package silence

import (
	"context"
	"slices"
	"sync"
)

// maxRemembered bounds the ended sessions that are remembered for one server.
const maxRemembered = 256

// Session is a connection as its server knows it.
type Session struct {
	// Server tells one address and user from another.
	Server string
	// ID is never that of another session, even after a restart. It is "" if the server gives none.
	ID string
	// AtWork asks the server, on a connection of its own, whether the session is busy with anything
	// but waiting for its client. A server that answers with an error gets the benefit of the doubt.
	AtWork func(context.Context) bool
}

// Identify says which session the connection has.
func (c *Conn) Identify(session Session) { c.session.Store(&session) }

// history is what has become of this process's sessions at one server.
type history struct {
	// lost says that a connection has failed, so the server may not have heard of the end of any.
	lost  bool
	ended []string
}

var (
	historiesMutex sync.Mutex
	histories      = map[string]*history{}
)

func withHistory(server string, use func(*history)) {
	historiesMutex.Lock()
	defer historiesMutex.Unlock()
	if histories[server] == nil {
		histories[server] = new(history)
	}
	use(histories[server])
}

func (c *Conn) noteLoss() {
	if session := c.session.Load(); session != nil {
		withHistory(session.Server, func(h *history) { h.lost = true })
	}
}

func (s *Session) noteEnd() {
	if s.ID != "" {
		withHistory(s.Server, func(h *history) { h.ended = append(h.ended[max(0, len(h.ended)+1-maxRemembered):], s.ID) })
	}
}

// EndOrphans passes on the sessions that this process has closed, but that a server may still keep, with
// their locks and slots, because the network failed. If end fails, the next call passes them on again.
func EndOrphans(server string, end func(ids []string) error) {
	var ids []string
	withHistory(server, func(h *history) {
		if h.lost {
			ids = slices.Clone(h.ended)
		}
	})
	if len(ids) > 0 && end(ids) == nil {
		withHistory(server, func(h *history) {
			h.ended = slices.DeleteFunc(h.ended, func(id string) bool { return slices.Contains(ids, id) })
		})
	}
}
