package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"

	"tailrace/change"
	"tailrace/internal/dialect"
)

type targetSession struct {
	target *Target
	conn   *pgx.Conn
	queue
	// knownSchema is one that has been seen to exist since the session was lent.
	knownSchema string
	// converted is reused from one statement to the next.
	converted []byte
}

func (s *targetSession) Begin(ctx context.Context) error { return s.QueueExec(ctx, "BEGIN", nil) }

func (s *targetSession) Commit(ctx context.Context) error {
	if err := s.Drain(); err != nil {
		return err
	} else if s.refused != nil {
		return s.refused
	}
	tag, err := s.conn.Exec(ctx, "COMMIT")
	if err == nil && tag.String() != "COMMIT" {
		return errors.New("the target rolled the transaction back")
	}
	return Classify(err)
}

func (s *targetSession) Release() {
	_ = s.Drain() // The rollback follows.
	s.refused, s.knownSchema = nil, ""
	if s.conn.PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if _, err := s.conn.Exec(ctx, "ROLLBACK"); err != nil {
			Close(s.conn)
		}
	}
	s.target.release(s)
}

func (s *targetSession) Exec(ctx context.Context, sql string) (int64, error) {
	if err := s.Drain(); err != nil {
		return 0, err
	}
	tag, err := s.conn.Exec(ctx, sql)
	return tag.RowsAffected(), Classify(err)
}

func (s *targetSession) Query(ctx context.Context, sql string) ([][]string, error) {
	if err := s.Drain(); err != nil {
		return nil, err
	}
	result := s.conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	rows := make([][]string, len(result.Rows))
	for i, row := range result.Rows {
		for _, value := range row {
			rows[i] = append(rows[i], string(value))
		}
	}
	return rows, Classify(result.Err)
}

func (s *targetSession) Append(ctx context.Context, table *dialect.Table, rows change.RowReader) error {
	if err := s.Drain(); err != nil {
		return err
	}
	format := copyFormatOf(table.Columns)
	statement := fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT %s)", table.Name.SQL(s.target), dialect.Names(s.target, table.Columns), format.name)
	reader, writer := io.Pipe()
	socket := Watched(s.conn.PgConn().Conn())
	socket.Excuse(true) // The rows may be long in coming.
	copied := make(chan error, 1)
	go func() {
		_, err := s.conn.PgConn().CopyFrom(ctx, reader, statement)
		reader.Close()
		copied <- err
	}()
	write := func(data []byte) error {
		_, err := writer.Write(data)
		return err
	}
	err := write(format.header)
	if err == nil {
		err = rows(func(chunk change.Rows) error {
			if format.convert == nil {
				return write(chunk)
			}
			s.converted = format.convert(s.converted[:0], table.Columns, chunk)
			return write(s.converted)
		})
	}
	if err == nil {
		err = write(format.trailer)
	}
	socket.Excuse(false)
	writer.CloseWithError(err)
	copyErr := <-copied
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err == nil || errors.Is(err, io.ErrClosedPipe) && copyErr != nil {
		return Classify(copyErr)
	}
	return err
}
