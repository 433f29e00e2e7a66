package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strconv"

	mysqldriver "github.com/go-sql-driver/mysql"

	"tailrace/internal/fault"
)

// scriptBytes is how much SQL goes to the server at a time, if it allows that much.
const scriptBytes = 1 << 20

// harmlessWarnings say nothing about the values: they concern binlog formats and deprecated syntax.
var harmlessWarnings = map[string]bool{"1287": true, "1592": true, "1681": true, "3719": true, "3778": true}

var errOutOfStep = errors.New("the server's results do not match the statements")

// step is one statement of a script.
type step struct {
	sql string
	// result is set if, and only if, the statement gives rows.
	result func(rows [][]string) error
	// joined names the table whose indexes the statement must use; see [targetConn.forceIndexes].
	joined string
	// blame, if set, is told of a failure. The driver says only which result was due, so steps
	// that share a blame end with a result.
	blame func(error) error
}

func keep(sql string, kept *[][]string) step {
	return step{sql: sql, result: func(rows [][]string) error {
		*kept = rows
		return nil
	}}
}

// counted returns the steps that run a statement and then others, and pass on how many rows the first matched.
// One that stores values is checked: even in strict mode some losses are only notes, and under LOAD DATA LOCAL all are only warnings.
func counted(statement step, stores bool, matched func(int64) error, then ...step) []step {
	steps := []step{statement, {sql: "GET DIAGNOSTICS @_tailrace_matched = ROW_COUNT"}}
	if stores {
		steps = append(steps, step{sql: "SHOW WARNINGS", result: refuseWarnings})
	}
	return append(append(steps, then...), step{sql: "SELECT @_tailrace_matched", result: func(rows [][]string) error {
		count, err := strconv.ParseInt(rows[0][0], 10, 64)
		if err != nil {
			return errOutOfStep
		}
		return matched(count)
	}})
}

func refuseWarnings(warnings [][]string) error {
	for _, warning := range warnings {
		if !harmlessWarnings[warning[1]] {
			number, _ := strconv.ParseUint(warning[1], 10, 16)
			return Classify(&mysqldriver.MySQLError{Number: uint16(number), SQLState: [5]byte([]byte("22000")), Message: warning[2]})
		}
	}
	return nil
}

// play sends many steps in each round trip. The server stops at the first that it refuses, but
// has run those after a result that is refused here. So nothing that commits may follow a result.
func (c *targetConn) play(ctx context.Context, steps ...step) error {
	for len(steps) > 0 {
		sql, end := []byte(steps[0].sql), 1
		for ; end < len(steps) && len(sql)+len(steps[end].sql) < c.scriptLimit; end++ {
			sql = append(append(sql, ';'), steps[end].sql...)
		}
		if done, err := c.playAtOnce(ctx, string(sql), steps[:end]); err != nil {
			if blame := steps[min(done, end-1)].blame; blame != nil {
				return blame(err)
			}
			return err
		}
		steps = steps[end:]
	}
	return nil
}

// playAtOnce returns how many steps are known to have succeeded.
func (c *targetConn) playAtOnce(ctx context.Context, sql string, steps []step) (done int, err error) {
	rows, err := c.link.QueryContext(ctx, sql, nil)
	if errors.Is(err, mysqldriver.ErrPktTooLarge) {
		return 0, errRowTooLarge
	} else if err != nil {
		return 0, c.classify(err)
	}
	defer rows.Close()
	for i, step := range steps {
		if step.result == nil {
			continue
		} else if err != nil || len(rows.Columns()) == 0 {
			return done, errOutOfStep
		}
		var result [][]string
		if err := c.eachRow(rows, collect(&result)); err != nil {
			return done, err
		} else if err := step.result(result); err != nil {
			return done, err
		}
		done = i + 1
		if err = rows.(driver.RowsNextResultSet).NextResultSet(); err != nil && !errors.Is(err, io.EOF) {
			return done, c.classify(err)
		}
	}
	return done, c.classify(rows.Close())
}

var errRowTooLarge = fault.Table("a row is too large for the target server: raise its max_allowed_packet")
