package sqlite

import (
	"encoding/hex"
	"fmt"
	"strings"

	direct "zombiezen.com/go/sqlite"

	"tailrace/change"
)

const (
	rowsPerRange = 100_000
	wholeTable   = ":"
)

// keyRange holds the rows with above < key <= upTo, in the key's first column. A
// bound is the value of a Variant cell, or empty. The range's name is both in hex.
type keyRange struct{ above, upTo []byte }

func (r keyRange) String() string { return fmt.Sprintf("%x:%x", r.above, r.upTo) }

func parseRange(name string) (r keyRange, ok bool) {
	above, upTo, ok := strings.Cut(name, ":")
	decode := func(digits string) []byte {
		bound, err := hex.DecodeString(digits)
		if ok = ok && err == nil; ok && len(bound) > 0 {
			kind, value := change.Unwrap(bound)
			ok = kind.Width() == 0 || kind.Width() == len(value)
		}
		return bound
	}
	r = keyRange{decode(above), decode(upTo)}
	return r, ok
}

func (r keyRange) where(table *change.Table) (clause string, args []any) {
	clause = " WHERE 1"
	for i, bound := range [...][]byte{r.above, r.upTo} {
		if len(bound) == 0 {
			continue
		}
		clause += " AND " + KeyNames(table)[0] + [...]string{" > ?", " <= ?"}[i]
		switch kind, value := change.Unwrap(bound); kind {
		case change.Int64:
			args = append(args, change.Int(value))
		case change.Float64:
			args = append(args, change.Float(value))
		case change.Text:
			args = append(args, string(value))
		default:
			args = append(args, value)
		}
	}
	return clause, args
}

// ranges steps through the key's index, and names ranges that together hold each row once.
func (c *Conn) ranges(table *change.Table, rows int64) (names []string, err error) {
	if len(table.Key) == 0 || rows <= rowsPerRange {
		return []string{wholeTable}, nil
	}
	first, variant := KeyNames(table)[0], []change.Column{{Type: change.Type{Kind: change.Variant}}}
	for next := (keyRange{}); ; next = (keyRange{above: next.upTo}) {
		where, args := next.where(table)
		query := fmt.Sprintf("SELECT %s FROM %s%s ORDER BY 1 LIMIT 1 OFFSET %d", first, Quote(table.Name), where, rowsPerRange)
		err := c.Each(query, func(found *direct.Stmt) error {
			row, err := AppendRow(nil, variant, found, 0)
			if err == nil {
				next.upTo = change.Row(row).Cells(nil)[0].Value()
			}
			return err
		}, args...)
		if names = append(names, next.String()); err != nil || len(next.upTo) == 0 {
			return names, err
		}
	}
}
