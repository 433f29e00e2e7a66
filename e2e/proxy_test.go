package e2e

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// proxy stands between Tailrace and a test's server, so that the test can break the link.
type proxy struct {
	url, upstream string

	mu          sync.Mutex
	refusing    bool
	connections []net.Conn
}

func newProxy(t *testing.T, db *database) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{upstream: db.hosted.Server.Address()}
	p.url = strings.Replace(db.url, p.upstream, listener.Addr().String(), 1)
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
	defer client.Close()
	server, err := net.Dial("tcp", p.upstream)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	refusing := p.refusing
	p.connections = append(p.connections, client, server)
	p.mu.Unlock()
	if refusing {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// cut closes the open connections.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, connection := range p.connections {
		_ = connection.Close()
	}
	p.connections = nil
}

// refuse cuts, and decides whether new connections are closed at once.
func (p *proxy) refuse(refusing bool) {
	p.mu.Lock()
	p.refusing = refusing
	p.mu.Unlock()
	p.cut()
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
