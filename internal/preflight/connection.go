package preflight

import (
	"net"
	"net/netip"
	"strings"
)

// Protection says how far a connection is safe from those on the way.
type Protection string

// The protections, from the weakest.
const (
	Plain     Protection = "not encrypted"
	Encrypted Protection = "encrypted, but the server's certificate is not verified"
	Signed    Protection = "encrypted, and the server's certificate is verified, but not the name in it"
	Verified  Protection = "encrypted and verified"
)

// Connection reports on a connection to a host, a host and port, or a socket's path.
// One that leaves the machine should be verified, which the remedy says how to get.
func (f *Findings) Connection(address string, protection Protection, remedy string) {
	if protection == Verified || isLocal(address) {
		f.Note("the connection to %s is %s", address, protection)
	} else {
		f.Warn("the connection to %s is %s: %s", address, protection, remedy)
	}
}

func isLocal(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return IsLoopback(address) || strings.HasPrefix(address, "/")
}

// IsLoopback reports whether only this machine is reached by that host name or address.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}
