package sqlserver

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

var errTargetSessionEnded = errors.New("the SQL Server session has ended")

type targetSession struct {
	*target
	conn  *sql.Conn
	began bool
	// failed is the transaction's first error. The server may have rolled
	// back, and would then commit each further statement by itself.
	failed error
	// spoilt keeps the connection out of the pool.
	spoilt bool
	// scripted says that a user's SQL has run since the settings were made.
	scripted bool
}

// restoreSettings comes before Tailrace's own writes, which may share a transaction with a script.
func (s *targetSession) restoreSettings(ctx context.Context) error {
	if !s.scripted {
		return nil
	}
	s.scripted = false
	return s.execAll(ctx, writeSettings)
}

func (s *targetSession) use(ctx context.Context, work func() error) error {
	if s.failed != nil {
		return s.failed
	}
	err := work()
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	if s.spoilt = s.spoilt || err != nil; s.began {
		s.failed = err
	}
	return err
}

func (s *targetSession) Begin(ctx context.Context) error {
	s.began = true
	return s.execAll(ctx, "BEGIN TRANSACTION")
}

// BeginSnapshot implements [dialect.JobSession].
func (s *targetSession) BeginSnapshot(ctx context.Context) error {
	s.began = true
	return s.execAll(ctx, "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; BEGIN TRANSACTION")
}

// Commit fails if a user's script has left a transaction of its own open, in which case nothing would be durable.
func (s *targetSession) Commit(ctx context.Context) error {
	err := s.execAll(ctx, "COMMIT TRANSACTION; IF @@TRANCOUNT > 0 THROW 50000, N'a transaction was left open', 1")
	if s.began = s.began && err != nil; ErrorNumber(err) == firstUserDefinedError {
		return fault.Table("a script began a transaction and left it open: commit it there, or take its BEGIN TRANSACTION out")
	}
	return err
}

// Release rolls back by closing the connection. The pool resets one that it keeps, which drops its temporary tables.
func (s *targetSession) Release() {
	if s.began || s.spoilt {
		_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = s.conn.Close()
	s.failed = errTargetSessionEnded
}

const quotedName = `\[(?:[^\]]|\]\])*\]`

var (
	countedVerb = regexp.MustCompile(`^(INSERT|UPDATE|DELETE|SELECT)\b`)
	insertInto  = regexp.MustCompile(`^INSERT INTO ((?:` + quotedName + `\.?)+) \(((?:` + quotedName + `(?:, )?)+)\)`)
)

// keepingIdentity lets a batch that starts with an INSERT give an identity column its values.
func keepingIdentity(batch string) string {
	found := insertInto.FindStringSubmatch(batch)
	if found == nil {
		return batch
	}
	set := fmt.Sprintf("IF EXISTS (SELECT 1 FROM sys.identity_columns WHERE object_id = OBJECT_ID(%s) AND CHARINDEX(QUOTENAME(name), %s) > 0) SET IDENTITY_INSERT %s",
		Literal(found[1]), Literal(found[2]), found[1])
	return set + " ON;\n" + batch + ";\n" + set + " OFF"
}

// Exec asks for the count, because the driver's includes the rows that triggers change.
func (s *targetSession) Exec(ctx context.Context, statement string) (matched int64, err error) {
	if err := s.restoreSettings(ctx); err != nil {
		return 0, err
	} else if !countedVerb.MatchString(statement) {
		return 0, s.execAll(ctx, statement)
	}
	err = s.query(ctx, keepingIdentity(statement+"; SELECT ROWCOUNT_BIG() AS matched"), nil, func(rows *sql.Rows) error {
		for more := true; more; more = rows.NextResultSet() {
			names, _ := rows.Columns()
			for rows.Next() {
				if len(names) == 1 && names[0] == "matched" {
					if err := rows.Scan(&matched); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
	return matched, err
}

// execAll sends each statement as a batch, since a batch is compiled before its own DDL has run.
func (s *targetSession) execAll(ctx context.Context, statements ...string) error {
	return s.use(ctx, func() error {
		for _, statement := range statements {
			if _, err := s.conn.ExecContext(ctx, statement); err != nil {
				return Classify(err)
			}
		}
		return nil
	})
}

// query reads past what read leaves, since closing a result early cancels the rest of its batch.
func (s *targetSession) query(ctx context.Context, statement string, args []any, read func(*sql.Rows) error) error {
	return s.use(ctx, func() error {
		rows, err := s.conn.QueryContext(ctx, statement, args...)
		if err != nil {
			return Classify(err)
		}
		defer rows.Close()
		if err := read(rows); err != nil {
			return err
		}
		for rows.Next() || rows.Err() == nil && rows.NextResultSet() {
		}
		return Classify(rows.Err())
	})
}

// receive passes on the first result, if there is one.
func (s *targetSession) receive(ctx context.Context, statement string, args []any, receiver dialect.Receiver) error {
	return s.query(ctx, statement, args, func(rows *sql.Rows) error {
		types, err := rows.ColumnTypes()
		if len(types) == 0 {
			return Classify(err)
		}
		columns, described := make([]Column, len(types)), make([]change.Column, len(types))
		for i, t := range types {
			columns[i] = ResultColumn(t)
			described[i] = change.Column{Name: t.Name(), Type: columns[i].Type()}
		}
		return receiver(described, func(emit func(change.Rows) error) error {
			batcher := dialect.Batcher{Size: dialect.ReadChunk, Emit: emit}
			for fields := Fields(columns, &batcher.Rows); rows.Next(); {
				if err := rows.Scan(fields...); err != nil {
					return err
				} else if err := batcher.FlushIfFull(); err != nil {
					return err
				}
			}
			if err := rows.Err(); err != nil {
				return Classify(err)
			}
			return batcher.Flush()
		})
	})
}

func (s *targetSession) Query(ctx context.Context, statement string) (result [][]string, err error) {
	err = s.receive(ctx, statement, nil, func(columns []change.Column, read change.RowReader) error {
		return read(func(rows change.Rows) error {
			for row := range rows.All() {
				texts := make([]string, len(columns))
				for i, cell := range row.Cells(nil) {
					if cell.HasValue() {
						texts[i] = string(change.AppendText(nil, columns[i].Type.Kind, cell.Value()))
					}
				}
				result = append(result, texts)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}
