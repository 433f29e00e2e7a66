package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"tailrace/capture/mysql/binlog"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
)

const (
	heartbeatPeriod = time.Second
	firstOffset     = 4
	batchSize       = 256 << 10
)

// dump is a session in which the server sends its binlog.
type dump struct {
	conn   *client.Conn
	parser binlog.Parser
	// start is where the events begin, and created the time at which that file was.
	start   place
	created uint32
}

// dumpRequest asks for the events from a place on, or else for those not in a set.
type dumpRequest struct {
	// server is the one that the place or set was checked against.
	server string
	from   place
	except wire.GTIDSet
	// follow waits for new events at the end.
	follow bool
}

// refused reports whether the server cannot send the events that were asked for.
func refused(err error) bool {
	return mysql.ErrorNumber(err) == wire.ER_MASTER_FATAL_ERROR_READING_BINLOG
}

func (s *Source) openDump(ctx context.Context, request dumpRequest) (*dump, error) {
	conn, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, conn.Close)()
	d := &dump{conn: conn}
	if err := d.begin(ctx, request); err != nil {
		conn.Close()
		return nil, fmt.Errorf("ask for the binlog: %w", err)
	}
	return d, nil
}

func (d *dump) begin(ctx context.Context, request dumpRequest) error {
	if d.conn.Server.Instance != request.server {
		return client.ErrOtherServer
	}
	const understandsGTIDs = 4
	settings := fmt.Sprintf("SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = %d, "+
		"@master_heartbeat_period = %d, @source_heartbeat_period = %[2]d", understandsGTIDs, heartbeatPeriod.Nanoseconds())
	if request.except != nil && d.conn.Server.MariaDB {
		settings += fmt.Sprintf(", @slave_connect_state = '%s', @slave_gtid_strict_mode = 1", request.except)
	}
	if err := d.conn.Exec(ctx, settings); err != nil {
		return err
	}
	if err := d.conn.Command(request.command(&d.conn.Server)); err != nil {
		return err
	}
	var event binlog.Event
	for d.created == 0 || d.start.Offset < request.from.Offset {
		if err := d.next(&event); err != nil {
			return err
		}
		if event.Type == binlog.Rotate {
			d.start.File, d.start.Offset = event.Rotation()
			continue
		}
		if event.Type == binlog.Format {
			d.created = max(event.Seconds, 1)
		}
		d.start.Offset = event.Advance(d.start.Offset)
	}
	return nil
}

func (r dumpRequest) command(server *client.Server) []byte {
	var flags uint16
	var replicaID uint32
	if r.follow {
		// The server ends any other dump that has the same id.
		replicaID = rand.Uint32() | 1<<31
	} else {
		flags |= replication.BINLOG_DUMP_NON_BLOCK
	}
	if server.MariaDB && server.AtLeast(11, 4) {
		// Offsets have to be added up there, so no event may be left out.
		flags |= replication.BINLOG_SEND_ANNOTATE_ROWS_EVENT
	}
	order := binary.LittleEndian
	if r.except != nil && !server.MariaDB {
		set := r.except.Encode()
		command := order.AppendUint32(order.AppendUint16([]byte{wire.COM_BINLOG_DUMP_GTID}, flags), replicaID)
		command = order.AppendUint64(order.AppendUint32(command, 0), firstOffset)
		return append(order.AppendUint32(command, uint32(len(set))), set...)
	}
	offset := max(r.from.Offset, firstOffset)
	if offset > math.MaxUint32 {
		offset = firstOffset // The command cannot name it, so begin reads its way there.
	}
	command := order.AppendUint16(order.AppendUint32([]byte{wire.COM_BINLOG_DUMP}, uint32(offset)), flags)
	return append(order.AppendUint32(command, replicaID), r.from.File...)
}

var errDumpEnded = fmt.Errorf("the server stopped sending its binlog: %w", io.EOF)

// raw returns the next event's bytes, which are valid until the next call.
func (d *dump) raw() ([]byte, error) {
	packet, err := d.conn.Packet()
	if err != nil {
		return nil, err
	}
	if client.IsEOF(packet) {
		return nil, errDumpEnded
	}
	return packet[1:], nil
}

func (d *dump) next(event *binlog.Event) error {
	raw, err := d.raw()
	if err == nil {
		_, err = d.parser.Parse(raw, event)
	}
	return err
}

// pump fills the buffers from empty with whole events, so that the socket is
// drained while the previous ones are decoded. It closes full when it fails.
func (d *dump) pump(ctx context.Context, empty <-chan []byte, full chan<- []byte) error {
	defer close(full)
	defer context.AfterFunc(ctx, d.conn.Close)()
	for {
		var batch []byte
		select {
		case batch = <-empty:
		case <-ctx.Done():
			return ctx.Err()
		}
		var err error
		for err == nil && (len(batch) == 0 || len(batch) < batchSize && d.conn.Ready()) {
			var raw []byte
			raw, err = d.raw()
			batch = append(batch, raw...)
		}
		if full <- batch; err != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
}
