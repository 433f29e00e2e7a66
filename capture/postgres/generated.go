package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
)

// generator has the source compute, for a batch of rows, a generated column that
// the stream leaves out.
type generator struct {
	// position and inputs are places in the table's rows.
	position  int
	inputs    []int
	table     *change.Table
	attribute *pg.Attribute
	query     string

	// arguments holds the text cells of each input, for count rows.
	arguments [][]byte
	count     int
	// results holds a cell for each of those rows, from next on, unless failure is set.
	results []byte
	next    int
	failure error
}

func generatorsOf(known *captured, leaf *pg.Relation) ([]*generator, error) {
	var generators []*generator
	for position, c := range known.table.Columns {
		if !known.origin.column(c.ID).Unsent {
			continue
		}
		g := &generator{position: position, table: known.table, attribute: leaf.Named(c.Name)}
		for _, at := range leaf.Positions(g.attribute.Inputs) {
			if at < 0 {
				return nil, errShape
			}
			g.inputs = append(g.inputs, known.table.Named(leaf.Attributes[at].Name))
		}
		g.arguments = make([][]byte, len(g.inputs))
		generators = append(generators, g)
	}
	return generators, nil
}

// absentInputs counts the inputs that the row does not have.
func (g *generator) absentInputs(cells []change.Cell) (absent int) {
	for _, at := range g.inputs {
		if cells[at].IsAbsent() {
			absent++
		}
	}
	return absent
}

func (g *generator) ask(cells []change.Cell) {
	g.count++
	for i, at := range g.inputs {
		if cells[at].IsNull() {
			g.arguments[i] = append(g.arguments[i], change.Null...)
			continue
		}
		argument, start := change.BeginCell(g.arguments[i])
		g.arguments[i] = change.EndCell(change.AppendText(argument, g.table.Columns[at].Type.Kind, cells[at].Value()), start)
	}
}

// answer returns the results in the order asked.
func (g *generator) answer() change.Cell {
	cell := change.Cell(g.results[g.next:])
	size := len(change.Null)
	if cell.HasValue() {
		size += int(binary.BigEndian.Uint32(cell))
	}
	g.next += size
	return cell[:size]
}

// evaluate keeps as failure an error that concerns only the table.
func (g *generator) evaluate(ctx context.Context, conn *pgx.Conn) error {
	g.results, g.next, g.failure = g.results[:0], 0, nil
	err := pg.Classify(g.run(ctx, conn))
	g.count = 0
	for i := range g.arguments {
		g.arguments[i] = g.arguments[i][:0]
	}
	if fault.IsTable(err) || pg.Code(err) == pg.NoPrivilege || errors.Is(err, pgx.ErrNoRows) {
		g.failure = fmt.Errorf("the generated column %s could not be computed: %w", g.attribute.Name, err)
		return nil
	}
	return err
}

func (g *generator) run(ctx context.Context, conn *pgx.Conn) (err error) {
	if g.query == "" {
		if g.query, err = g.buildQuery(ctx, conn); err != nil {
			return err
		}
	}
	parameters, formats := [][]byte{[]byte(strconv.Itoa(g.count))}, []int16{pgtype.TextFormatCode}
	for _, cells := range g.arguments {
		// A binary array: one dimension, NULLs allowed, the element type, the length, the lower bound.
		var array []byte
		for _, word := range [...]uint32{1, 1, pgtype.TextOID, uint32(g.count), 1} {
			array = binary.BigEndian.AppendUint32(array, word)
		}
		parameters, formats = append(parameters, append(array, cells...)), append(formats, pgtype.BinaryFormatCode)
	}
	rows := conn.PgConn().ExecParams(ctx, g.query, parameters, nil, formats, []int16{pgtype.BinaryFormatCode})
	for rows.NextRow() {
		if result := rows.Values()[0]; result == nil {
			g.results = append(g.results, change.Null...)
		} else {
			g.results = change.AppendCell(g.results, result)
		}
	}
	_, err = rows.Close()
	return err
}

// expressionSQL returns an expression and, for each input, a cast to its type, collation and name.
const expressionSQL = `
SELECT pg_get_expr(d.adbin, d.adrelid), ARRAY(
	SELECT format('::%s%s AS %I', format_type(a.atttypid, a.atttypmod), ' COLLATE ' || nullif(a.attcollation, 0)::regcollation, a.attname)
	FROM unnest($2::int2[]) WITH ORDINALITY i (attnum, n) JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = i.attnum ORDER BY i.n)
FROM pg_attrdef d WHERE d.oid = $1 AND pg_get_expr(d.adbin, d.adrelid) IS NOT NULL`

func (g *generator) buildQuery(ctx context.Context, conn *pgx.Conn) (string, error) {
	var expression string
	var casts []string
	if err := conn.QueryRow(ctx, expressionSQL, g.attribute.Expression, g.attribute.Inputs).Scan(&expression, &casts); err != nil {
		return "", err
	}
	functions, names, inputs := []string{"generate_series(1, $1::int)"}, []string{"n"}, []string{"n AS _tailrace_n"}
	for i, cast := range casts {
		name := "i" + strconv.Itoa(i)
		functions, names, inputs = append(functions, fmt.Sprintf("unnest($%d::text[])", i+2)), append(names, name), append(inputs, name+cast)
	}
	// OFFSET 0 keeps the expression from being computed each time that CellSQL names it.
	return fmt.Sprintf("SELECT %s FROM (SELECT _tailrace_n, (%s)::%s AS v FROM (SELECT %s FROM ROWS FROM (%s) u (%s)) inputs OFFSET 0) results ORDER BY _tailrace_n",
		pg.CellSQL("v", g.attribute.Type.Kind), expression, g.attribute.SQLType,
		strings.Join(inputs, ", "), strings.Join(functions, ", "), strings.Join(names, ", ")), nil
}
