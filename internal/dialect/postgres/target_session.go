package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// maxPrepared bounds the statements that a session keeps at the server.
const maxPrepared = 2000

type targetSession struct {
	target   *Target
	conn     *pgx.Conn
	prepared map[string]*pgconn.StatementDescription
	// arrays and converted are reused from one statement to the next.
	arrays    [][]byte
	converted []byte
}

func (s *targetSession) Begin(ctx context.Context) error {
	_, err := s.Exec(ctx, "BEGIN")
	return err
}

func (s *targetSession) Commit(ctx context.Context) error {
	tag, err := s.conn.Exec(ctx, "COMMIT")
	if err == nil && tag.String() != "COMMIT" {
		return errors.New("the target rolled the transaction back")
	}
	return Classify(err)
}

func (s *targetSession) Release() {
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
	tag, err := s.conn.Exec(ctx, sql)
	return tag.RowsAffected(), Classify(err)
}

func (s *targetSession) Query(ctx context.Context, sql string) ([][]string, error) {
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
	format := copyFormatOf(table.Columns)
	statement := fmt.Sprintf("COPY %s (%s) FROM STDIN (FORMAT %s)", table.Name.SQL(s.target), dialect.Names(s.target, table.Columns), format.name)
	reader, writer := io.Pipe()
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
	writer.CloseWithError(err)
	copyErr := <-copied
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err == nil || errors.Is(err, io.ErrClosedPipe) && copyErr != nil {
		return Classify(copyErr)
	}
	return err
}

// ExecStaged sends the rows as one array for each column, so that they are written nowhere but in the table.
func (s *targetSession) ExecStaged(ctx context.Context, columns []dialect.Column, rows change.Rows, statement func(string) string) (int64, error) {
	oids := make([]uint32, len(columns))
	casts := dialect.Join(columns, ", ", func(i int, column dialect.Column) string {
		oids[i] = wireTypeOf(column.Type.Kind).array
		return fmt.Sprintf("unnest($%d)::%s AS %s", i+1, column.SQL, Quote(column.Name))
	})
	description, err := s.prepare(ctx, statement("(SELECT "+casts+") AS s"), oids)
	if err != nil {
		return 0, err
	}
	s.arrays = slices.Grow(s.arrays[:0], len(columns))[:len(columns)]
	count := fillArrays(s.arrays, columns, rows)
	run := func() (int64, error) {
		tag, err := s.conn.PgConn().ExecPrepared(ctx, description.Name, s.arrays, []int16{pgx.BinaryFormatCode}, nil).Close()
		if len(rows) > maxKeptBuffer {
			s.arrays = nil
		}
		return tag.RowsAffected(), Classify(err)
	}
	if count < manyRows {
		return run()
	}
	// Rows that lie close together are found sooner by walking the index once.
	return s.withSettings(ctx, map[string]string{"plan_cache_mode": "force_custom_plan", "enable_mergejoin": "on"}, run)
}

// manyRows are worth a plan of their own.
const manyRows = 10_000

func (s *targetSession) withSettings(ctx context.Context, settings map[string]string, run func() (int64, error)) (int64, error) {
	var set, reset string
	for name, value := range settings {
		set, reset = set+"SET "+name+" = "+value+";", reset+"RESET "+name+";"
	}
	if _, err := s.Exec(ctx, set); err != nil {
		return 0, err
	}
	matched, err := run()
	if _, resetErr := s.Exec(ctx, reset); err == nil {
		err = resetErr // After another error, the rollback resets them.
	}
	return matched, err
}

const maxKeptBuffer = 32 << 20

func (s *targetSession) prepare(ctx context.Context, sql string, oids []uint32) (*pgconn.StatementDescription, error) {
	key := fmt.Sprint(oids, sql)
	if description := s.prepared[key]; description != nil {
		return description, nil
	}
	if len(s.prepared) == maxPrepared {
		if err := s.conn.DeallocateAll(ctx); err != nil {
			return nil, Classify(err)
		}
		clear(s.prepared)
	}
	description, err := s.conn.PgConn().Prepare(ctx, "staged"+strconv.Itoa(len(s.prepared)), sql, oids)
	if err != nil {
		return nil, Classify(err)
	}
	s.prepared[key] = description
	return description, nil
}

// RemoveCopies compares rows as text, since not every type has an equality, and some that do call different values equal.
func (s *targetSession) RemoveCopies(ctx context.Context, table *dialect.Table, rows change.Rows) (int64, error) {
	staged := &dialect.Table{Columns: dialect.StageColumns(table.Columns)}
	row := func(alias string, columns []dialect.Column) string {
		return "ROW(" + dialect.Join(columns, ", ", func(_ int, c dialect.Column) string { return alias + Quote(c.Name) }) + ")::text"
	}
	remover := dialect.CopyRemover{RowID: "ctid", Equal: row("t.", table.Columns) + " = " + row("s.", staged.Columns)}
	// With no index to use, a loop would read the table once for each row.
	return s.withSettings(ctx, map[string]string{"enable_hashjoin": "on", "enable_seqscan": "on", "enable_nestloop": "off"}, func() (int64, error) {
		return remover.Remove(ctx, s, s.target, table, rows)
	})
}
