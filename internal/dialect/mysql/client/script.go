package client

import (
	"cmp"
	"context"
	"errors"

	wire "github.com/go-mysql-org/go-mysql/mysql"
)

// scriptBytes is how much SQL goes to the server at a time, if it allows that much.
const scriptBytes = 1 << 20

// Step is one statement with one result.
type Step struct {
	SQL string
	// Row, if set, is passed each row's fields as text, with NULL as nil. They are valid only during the call.
	Row func(fields [][]byte) error
	// End, if set, is called once the statement has succeeded.
	End func() error
}

// Steps makes steps of statements whose results do not matter.
func Steps(statements ...string) []Step {
	steps := make([]Step, len(statements))
	for i, sql := range statements {
		steps[i].SQL = sql
	}
	return steps
}

// Keep is a step that appends its small result to rows as text, with NULL as "".
func Keep(sql string, rows *[][]string) Step {
	return Step{SQL: sql, Row: func(fields [][]byte) error {
		row := make([]string, len(fields))
		for i, field := range fields {
			row[i] = string(field)
		}
		*rows = append(*rows, row)
		return nil
	}}
}

// Exec runs statements, up to the first that fails.
func (c *Conn) Exec(ctx context.Context, statements ...string) error {
	return c.Run(ctx, Steps(statements...)...)
}

// Query returns a small result as text, with NULL as "".
func (c *Conn) Query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = c.Run(ctx, Keep(sql, &rows))
	return rows, err
}

// QueryRow returns the first row of a result that has one.
func (c *Conn) QueryRow(ctx context.Context, sql string) ([]string, error) {
	rows, err := c.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("the server returned no row")
	}
	return rows[0], nil
}

// Run sends many steps in each round trip, and the server stops at the first that it refuses. After an error
// from a step's own functions it may have run later ones. Their results are read and dropped, so the
// session stays usable. The server's errors have been through [mysql.Classify].
func (c *Conn) Run(ctx context.Context, steps ...Step) error {
	_, err := c.run(ctx, steps)
	return err
}

// RunEach is Run for scripts that fail by themselves. It passes each failure to failed, and goes on
// with the next script unless that returns an error.
func (c *Conn) RunEach(ctx context.Context, scripts [][]Step, failed func(script int, err error) error) error {
	var steps []Step
	var owners []int
	for i, script := range scripts {
		for _, step := range script {
			steps, owners = append(steps, step), append(owners, i)
		}
	}
	for at := 0; at < len(steps); {
		done, err := c.run(ctx, steps[at:])
		if err == nil || ctx.Err() != nil {
			return err
		}
		script := owners[at+done]
		if err := failed(script, err); err != nil {
			return err
		}
		for at < len(steps) && owners[at] <= script {
			at++
		}
	}
	return nil
}

// run returns how many steps succeeded.
func (c *Conn) run(ctx context.Context, steps []Step) (done int, err error) {
	stop := context.AfterFunc(ctx, c.Close)
	defer func() {
		if !stop() {
			err = ctx.Err()
		}
	}()
	for limit := min(scriptBytes, c.Server.maxPacket/2); done < len(steps); {
		sql, end := append([]byte{wire.COM_QUERY}, steps[done].SQL...), done+1
		for ; end < len(steps) && len(sql)+len(steps[end].SQL) < limit; end++ {
			sql = append(append(sql, ';'), steps[end].SQL...)
		}
		if err := c.Command(sql); err != nil {
			return done, err
		}
		var refused error
		for _, step := range steps[done:end] {
			if err := c.readResult(step, &refused); err != nil {
				return done, cmp.Or(refused, err)
			} else if refused == nil {
				done++
			}
		}
		if refused != nil {
			return done, refused
		}
	}
	return done, nil
}

// readResult calls the step's functions while refused is nil, and puts their error there.
func (c *Conn) readResult(step Step, refused *error) error {
	packet, err := c.Packet()
	if err == nil && packet[0] != wire.OK_HEADER {
		if err = c.untilEOF(func([]byte) {}); err == nil { // These describe the columns.
			err = c.untilEOF(func(row []byte) {
				if *refused != nil || step.Row == nil {
					return
				}
				if c.fields = splitFields(c.fields[:0], row); c.fields == nil {
					*refused = errMalformed
				} else {
					*refused = step.Row(c.fields)
				}
			})
		}
	}
	if err == nil && *refused == nil && step.End != nil {
		*refused = step.End()
	}
	return err
}

func (c *Conn) untilEOF(visit func(packet []byte)) error {
	for {
		packet, err := c.Packet()
		if err != nil || IsEOF(packet) {
			return err
		}
		visit(packet)
	}
}
