package config

import (
	"net"
	"strconv"
	"strings"

	"tailrace/internal/preflight"
)

// Off as [Config.Listen] turns the console and the metrics off.
const Off = "off"

const shortestToken = 16

func (b *builder) listener(written document) (address, token string) {
	address, token = b.text("listen", written.Listen), b.text("listen_token", written.ListenToken)
	if token != "" && len(token) < shortestToken {
		b.report("listen_token", "must have at least %d characters", shortestToken)
	}
	if address == "" || strings.EqualFold(address, Off) {
		return strings.ToLower(address), token
	}
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		b.report("listen", "is %q, but must be HOST:PORT, such as 127.0.0.1:8470, or off", address)
	} else if token == "" && !preflight.IsLoopback(host) {
		b.report("listen", "%s can be reached from other machines: set listen_token, or listen on 127.0.0.1:%s", address, port)
	}
	return address, token
}
