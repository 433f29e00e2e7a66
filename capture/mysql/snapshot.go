package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/fault"
)

type snapshot struct {
	*client.Reader
	source *Source
	// stream is what the source followed then. It is nil in an export.
	stream *following
	// cut is the start of the last position that the snapshot sees.
	cut []byte
	// doubted lists the tables for which the cut is not exact.
	doubted []change.TableID
}

// Snapshot implements [capture.Source].
func (s *Source) Snapshot(ctx context.Context) (capture.Snapshot, error) {
	sessions, err := s.dialReaders(ctx)
	if err != nil {
		return nil, err
	}
	stream := s.following.Load()
	if stream == nil || stream.server != sessions[0].Server.Instance {
		closeAll(sessions)
		return nil, client.ErrOtherServer
	}
	c := &cutter{source: s, sessions: sessions}
	if err := c.cut(ctx); err != nil {
		closeAll(sessions)
		return nil, fmt.Errorf("take a snapshot: %w", err)
	}
	cut := appendOrder(nil, stream.epoch, c.place.fileNumber(), c.place.Offset)
	reader := client.NewReader(c.sessions...).YieldWith(s.options.URL)
	return &snapshot{Reader: reader, source: s, stream: stream, cut: cut, doubted: c.doubted}, nil
}

// Export implements [capture.Source]. It needs only the right to read. The binlog,
// if it can be asked, shows which sessions share a snapshot.
func (s *Source) Export(ctx context.Context) (capture.Snapshot, change.Catalog, error) {
	sessions, err := s.dialReaders(ctx)
	if err != nil {
		return nil, change.Catalog{}, err
	}
	c, found := &cutter{source: s, sessions: sessions}, false
	if variables := sessions[0].Server.Variables; variables["log_bin"] == "ON" {
		found, err = c.atOnce(ctx, cutPatience)
	}
	if !found && (err == nil || fault.IsSetting(err)) {
		c.keep(1)
		err = sessions[0].BeginSnapshot(ctx)
	}
	var catalog change.Catalog
	if err == nil {
		catalog, err = c.sessions[0].Catalog(ctx, s.options.Wants)
	}
	if err != nil {
		closeAll(sessions)
		return nil, catalog, fmt.Errorf("take a snapshot: %w", err)
	}
	return &snapshot{Reader: client.NewExport(s.options.URL, c.sessions...), source: s}, catalog, nil
}

func (s *Source) dialReaders(ctx context.Context) ([]*client.Conn, error) {
	sessions := make([]*client.Conn, max(s.options.Connections, 1))
	var dials errgroup.Group
	for i := range sessions {
		dials.Go(func() (err error) {
			sessions[i], err = s.dial(ctx)
			return err
		})
	}
	if err := dials.Wait(); err != nil {
		closeAll(slices.DeleteFunc(sessions, func(conn *client.Conn) bool { return conn == nil }))
		return nil, err
	}
	// An address can lead to several servers.
	server := sessions[0].Server.Instance
	return slices.DeleteFunc(sessions, func(conn *client.Conn) bool {
		if conn.Server.Instance != server {
			conn.Close()
		}
		return conn.Server.Instance != server
	}), nil
}

func closeAll(sessions []*client.Conn) {
	for _, conn := range sessions {
		conn.Close()
	}
}

func (s *snapshot) Contains(position change.Position) bool {
	return bytes.Compare(position[:min(len(position), orderSize)], s.cut) <= 0
}

func (s *snapshot) Split(ctx context.Context, table *change.Table) ([]capture.Part, error) {
	if !s.covers(table) {
		return nil, capture.ErrTableChanged
	}
	parts, err := s.Reader.Split(ctx, table)
	if errors.Is(err, capture.ErrTableChanged) {
		s.source.doubt.Store(true)
	}
	return parts, err
}

func (s *snapshot) Resplit(ctx context.Context, table *change.Table, ranges []string) ([]capture.Part, error) {
	if !s.covers(table) {
		return nil, capture.ErrTableChanged
	}
	return s.Reader.Resplit(ctx, table, ranges)
}

func (s *snapshot) covers(table *change.Table) bool {
	// A stream that has found its place again by GTID may log, in a later epoch, what the snapshot sees.
	if s.stream != nil && *s.stream != *s.source.following.Load() {
		return false
	}
	if slices.Contains(s.doubted, table.ID) {
		s.source.options.Logger.Warn("a table waits for a pause in its writes to be read; a primary key, full row images "+
			"and the right LOCK TABLES each shorten that", "table", table.Name)
		return false
	}
	return true
}
