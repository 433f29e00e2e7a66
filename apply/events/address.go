package events

import "tailrace/internal/address"

// Address reads the target's URL, and with it the password.
func (s Settings) Address() (*address.Address, error) { return address.Read(s.URL) }
