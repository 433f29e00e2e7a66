// Package mysql captures a MySQL or MariaDB database from its binary log. It
// keeps nothing at the source.
package mysql

import (
	"context"
	"sync/atomic"

	"tailrace/capture"
	"tailrace/internal/dialect/mysql/client"
)

// Source implements [capture.Source].
type Source struct {
	capture.Meter
	options capture.Options
	// following is set each time that the stream has connected.
	following atomic.Pointer[following]
	// witness is set while a snapshot is being located, and locating lets one do that at a time.
	witness  atomic.Pointer[witness]
	locating chan struct{}
	// doubt asks the stream to compare its definitions with the server's.
	doubt               atomic.Bool
	warnedOfPartialRows atomic.Bool
	// refusedAt is where the server last broke off a dump because it could not read on, and refusals how often.
	refusedAt place
	refusals  int
}

// following is what a snapshot needs to know of the stream.
type following struct {
	server string
	epoch  uint32
}

// New does not connect.
func New(options capture.Options) capture.Source {
	return &Source{options: options, locating: make(chan struct{}, 1)}
}

func (s *Source) dial(ctx context.Context) (*client.Conn, error) {
	return client.Dial(ctx, s.options.URL)
}

// Installed implements [capture.Source].
func (s *Source) Installed(context.Context) ([]string, error) { return nil, nil }

// Teardown implements [capture.Source].
func (s *Source) Teardown(context.Context) error { return nil }
