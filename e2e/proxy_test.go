package e2e

import (
	"bytes"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy stands between Tailrace and a test's server, so that the test can break the link.
type proxy struct {
	net.Listener
	url, upstream string
	// frozen holds all bytes back, to deliver them later.
	frozen sync.RWMutex

	mu                   sync.Mutex
	refusing, swallowing bool
	wires                []*wire
	// traps each swallow the first connection that sends those words.
	traps []string
	// untilLoss counts down the requests that match losing.
	losing    *regexp.Regexp
	untilLoss int
}

// wire is one connection through a proxy.
type wire struct {
	client, server net.Conn
	// swallowed passes nothing on, ever again: not even that one end has closed.
	swallowed atomic.Bool
	// doomed is cut when the server next answers.
	doomed atomic.Bool
}

func (w *wire) close() {
	_ = w.client.Close()
	_ = w.server.Close()
}

func newProxy(t *testing.T, db *database) *proxy {
	t.Helper()
	return newProxyTo(t, db.hosted.Server.Address(), db.url)
}

// newProxyTo takes the address of a test's server, and a URL that has it.
func newProxyTo(t *testing.T, upstream, url string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{Listener: listener, upstream: upstream, url: strings.Replace(url, upstream, listener.Addr().String(), 1)}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client)
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		p.refuse(true)
	})
	return p
}

func (p *proxy) relay(client net.Conn) {
	server, err := net.Dial("tcp", p.upstream)
	if err != nil {
		_ = client.Close()
		return
	}
	w := &wire{client: client, server: server}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing {
		w.close()
		return
	}
	w.swallowed.Store(p.swallowing)
	p.wires = append(p.wires, w)
	go p.pass(w, client, server)
	go p.pass(w, server, client)
}

func (p *proxy) pass(w *wire, from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		p.frozen.RLock()
		swallowed := w.swallowed.Load()
		p.frozen.RUnlock()
		if swallowed {
			return
		}
		if from == w.server && w.doomed.Load() {
			w.close()
			return
		}
		if from == w.client && p.loses(buffer[:n]) {
			w.doomed.Store(true)
		}
		if from == w.client && p.springs(buffer[:n]) {
			w.swallowed.Store(true) // The server still gets these words, and takes their locks.
		}
		if _, failure := to.Write(buffer[:n]); err != nil || failure != nil {
			w.close()
			return
		}
	}
}

func (p *proxy) springs(sent []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.IndexFunc(p.traps, func(words string) bool { return bytes.Contains(sent, []byte(words)) })
	if at >= 0 {
		p.traps = slices.Delete(p.traps, at, at+1)
	}
	return at >= 0
}

// trap returns a condition: that a connection has been swallowed at each of the words.
func (p *proxy) trap(words ...string) (sprung func() error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, words...)
	return func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.traps) > 0 {
			return fmt.Errorf("no connection has sent %q", p.traps)
		}
		return nil
	}
}

func (p *proxy) loses(sent []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.untilLoss == 0 || !p.losing.Match(sent) {
		return false
	}
	p.untilLoss--
	return p.untilLoss == 0
}

// loseReply lets the server carry out the nth request that matches, and cuts that connection in place of the reply.
// disarm reports whether there were that many.
func (p *proxy) loseReply(request *regexp.Regexp, nth int) (disarm func() (lost bool)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.losing, p.untilLoss = request, nth
	return func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		lost := p.untilLoss == 0
		p.untilLoss = 0
		return lost
	}
}

// cut closes the open connections.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.wires {
		w.close()
	}
	p.wires = nil
}

// refuse cuts, and decides whether new connections are closed at once.
func (p *proxy) refuse(refusing bool) {
	p.mu.Lock()
	p.refusing = refusing
	p.mu.Unlock()
	p.cut()
}

// swallow makes a black hole of the open connections, and of those that come before mend is called.
func (p *proxy) swallow() (mend func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.swallowing = true
	for _, w := range p.wires {
		w.swallowed.Store(true)
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.swallowing = false
	}
}

// freeze is what a client sees of a stopped process.
func (p *proxy) freeze() (thaw func()) {
	p.frozen.Lock()
	return p.frozen.Unlock
}

// throughProxies reroutes the source and each target that is on a server.
func (p *pipeline) throughProxies() (links []*proxy) {
	reroute := func(db *database, url *string) {
		if db.hosted != nil {
			link := newProxy(p.t, db)
			links, *url = append(links, link), link.url
		}
	}
	reroute(p.source, &p.Sources[0].URL)
	for i, target := range p.targets {
		reroute(target, &p.Subscribers[i].URL)
	}
	return links
}
