package main

import (
	"net"
	"net/url"
	"strings"
	"time"
)

const oneWay = 10 * time.Millisecond

// afar puts 20 ms of round trip before each database. A subscription runs inside its target, so it has only one such link.
func afar(run func(*lab)) func(*lab) {
	return func(l *lab) {
		l.distant = true
		run(l)
	}
}

// reach is the URL by which contenders get to a database.
func (l *lab) reach(database string) string {
	address := must(url.Parse(database)).Host
	if !l.distant || address == "" {
		return database
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	l.later(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				time.Sleep(2 * oneWay) // TCP's handshake
				server, err := net.Dial("tcp", address)
				if err != nil {
					_ = client.Close()
					return
				}
				go delay(server, client)
				delay(client, server)
			}()
		}
	}()
	return strings.Replace(database, address, listener.Addr().String(), 1)
}

// delay copies bytes late, with up to 4,096 reads under way.
func delay(to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	wire := make(chan packet, 4096)
	go func() {
		defer close(wire)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			wire <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(oneWay)}
		}
	}()
	defer to.Close()
	for p := range wire {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close()
		}
	}
}
