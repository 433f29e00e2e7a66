package events

import (
	"context"

	"tailrace/change"
	"tailrace/internal/preflight"
)

// Checker is a further ability of a [Target] that has answered Ping.
type Checker interface {
	// Check reports on the connection, the rights and the types of the tables' columns. It changes nothing.
	Check(ctx context.Context, tables []*change.Table) (preflight.Findings, error)
}

// Inspect reports on the connections that [Address.TLS] sets up, which verify if they encrypt.
func (s Settings) Inspect() (findings preflight.Findings, err error) {
	address, err := s.Address()
	if err != nil {
		return findings, err
	}
	protection := preflight.Plain
	if address.TLS() != nil {
		protection = preflight.Verified
	}
	findings.Connection(address.Host, protection, "add tls=true to the URL, and tls_ca=FILE if the system does not know the authority")
	return findings, nil
}
