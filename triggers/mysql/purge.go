package mysql

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/triggers"
)

const (
	idsPerCommit = 20_000
	// Ids are sent in blocks: the first id, and a bit for each that follows.
	idsPerBlock     = 32
	blocksPerDelete = 200
	// shortestRun is the number of consecutive ids that are worth a statement of their own.
	shortestRun = 128
)

func (s *session) bookmark(ctx context.Context, to mark) (triggers.Mark, error) {
	to.Token = rand.Text()
	insert := client.Step{SQL: fmt.Sprintf("INSERT INTO %s (tag, event, image) VALUES (0, 0, '%s')", s.changes(), to.Token)}
	err := s.writer.Run(ctx, insert, client.Step{SQL: "SELECT LAST_INSERT_ID()", Row: func(id [][]byte) (err error) {
		to.Bookmark, err = strconv.ParseUint(string(id[0]), 10, 64)
		return err
	}})
	if err != nil {
		return nil, fmt.Errorf("write a bookmark: %w", orBusy(err))
	}
	return json.Marshal(to)
}

func (s *session) hasBookmark(ctx context.Context, conn *client.Conn, m mark) (bool, error) {
	rows, err := conn.Query(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE id = %d AND image = x'%x'", s.changes(), m.Bookmark, m.Token))
	return len(rows) > 0, err
}

func (s *session) Purge(ctx context.Context, encoded triggers.Mark, _ bool) (done bool, err error) {
	upTo, err := triggers.DecodeMark[mark](encoded)
	if err != nil {
		return false, err
	}
	// A stop closes the connection that was in use.
	if s.writer.Exec(ctx, "ROLLBACK") != nil {
		writer, err := s.redial(ctx)
		if err != nil {
			return false, err
		}
		s.writer.Close()
		s.writer = writer
	}
	switch err := s.purge(ctx, upTo); {
	case client.IsBusy(err):
		return false, s.writer.Exec(ctx, "ROLLBACK")
	case err != nil && mysql.ErrorNumber(err) != wire.ER_NO_SUCH_TABLE:
		return false, err
	}
	s.purged = upTo.Token
	return true, nil
}

// purge names each row, since a range with gaps would wait for the rows of open transactions.
func (s *session) purge(ctx context.Context, upTo mark) error {
	// In another history the same ids are unread rows.
	if found, err := s.hasBookmark(ctx, s.writer, upTo); !found {
		return err
	}
	next, stop := iter.Pull(upTo.Read.all())
	defer stop()
	read, more := next()
	for after := uint64(0); more; {
		present, err := s.writer.Query(ctx, fmt.Sprintf("SELECT id FROM %s WHERE id > %d AND id < %d ORDER BY id LIMIT %d",
			s.changes(), after, upTo.Bookmark, idsPerCommit))
		if err != nil || len(present) == 0 {
			return err
		}
		var doomed []uint64
		if after == 0 && upTo.Previous != 0 && len(present) == idsPerCommit {
			// It goes with the first rows, so that no older log takes the rest for complete.
			doomed = append(doomed, upTo.Previous)
		}
		for _, row := range present {
			if after, err = strconv.ParseUint(row[0], 10, 64); err != nil {
				return err
			}
			for more && read < after {
				read, more = next()
			}
			if read == after {
				doomed = append(doomed, after)
			}
		}
		if err := s.delete(ctx, doomed); err != nil || len(present) < idsPerCommit {
			return err
		}
	}
	return nil
}

// delete finds scattered rows by a join, since a plain list of ids may be answered by a scan.
func (s *session) delete(ctx context.Context, ids []uint64) error {
	var blocks []string
	statements := []string{"BEGIN"}
	for len(ids) > 0 {
		run := 1
		for run < len(ids) && ids[run] == ids[0]+uint64(run) {
			run++
		}
		if run >= shortestRun {
			// The limit keeps the server from looking at the next row, which an open transaction may hold.
			statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE id BETWEEN %d AND %d ORDER BY id LIMIT %d", s.changes(), ids[0], ids[run-1], run))
			ids = ids[run:]
			continue
		}
		first, bits := ids[0], 0
		for ; len(ids) > 0 && ids[0]-first < idsPerBlock; ids = ids[1:] {
			bits |= 1 << (ids[0] - first)
		}
		blocks = append(blocks, fmt.Sprintf("SELECT %d id, %d bits", first, bits))
	}
	offsets := dialect.Join(make([]struct{}, idsPerBlock), " UNION ALL ", func(i int, _ struct{}) string { return fmt.Sprintf("SELECT %d n", i) })
	for some := range slices.Chunk(blocks, blocksPerDelete) {
		statements = append(statements, fmt.Sprintf("DELETE c FROM (%s) b STRAIGHT_JOIN (%s) o ON b.bits >> o.n & 1 "+
			"STRAIGHT_JOIN %s c FORCE INDEX (PRIMARY) ON c.id = b.id + o.n", strings.Join(some, " UNION ALL "), offsets, s.changes()))
	}
	return s.writer.Exec(ctx, append(statements, "COMMIT")...)
}
