package postgres

import (
	"context"
	"encoding/binary"
	"errors"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect/postgres"
	"tailrace/triggers"
)

// layout says how the text of a leaf's rows becomes its table's rows.
type layout struct {
	table    *change.Table
	relation *postgres.Relation
	// labels holds one for each column, or nil.
	labels []*postgres.LabelSet
	// positions holds, for each field, its place in the table.
	positions []int
	// earlier is positions as it was before columns were dropped, with -1 for those.
	earlier []int
	// bounds are those of a partition.
	bounds string
}

// drain reports whether there were any change rows.
func (s *session) drain(ctx context.Context, v *view, definitions []capture.Definition, out triggers.RowWriter) (read bool, err error) {
	var net triggers.Net
	defer net.Close()
	net.LeaveOutStale(definitions)
	truncatedAt := map[uint32]int64{}
	// TRUNCATE changes the catalog.
	if v.found != nil {
		if truncatedAt, err = s.readTruncations(ctx, v, &net, out); err != nil {
			return false, err
		}
	}
	var decoder rowDecoder
	query := "SELECT relation, lsn, old_row, new_row FROM " + s.changes() + " WHERE relation <> 0 AND " + unseenBy
	const inBinary = 1
	results := v.conn.PgConn().ExecParams(ctx, query, [][]byte{[]byte(v.from.Snapshot)}, nil, nil, []int16{inBinary})
	for err == nil && results.NextRow() {
		values := results.Values()
		relation := binary.BigEndian.Uint32(values[0])
		leaf := s.layouts[relation]
		if read = true; leaf == nil || change.Int(values[1]) <= truncatedAt[relation] {
			continue
		}
		if err = decoder.count(&net, leaf, values[2], -1); err == nil {
			err = decoder.count(&net, leaf, values[3], 1)
		}
	}
	if _, closeErr := results.Close(); err != nil || closeErr != nil {
		return false, errors.Join(err, postgres.Classify(closeErr))
	}
	return read, net.Drain(ctx, out)
}

// readTruncations empties the truncated leaves, and returns where in the server's log that last happened.
func (s *session) readTruncations(ctx context.Context, v *view, net *triggers.Net, out triggers.RowWriter) (map[uint32]int64, error) {
	type truncation struct {
		Relation uint32
		At       int64
	}
	truncations, err := postgres.Collect[truncation](ctx, v.conn, "SELECT relation, (max(lsn) - '0/0')::int8 FROM "+s.changes()+
		" WHERE old_row IS NULL AND new_row IS NULL AND "+unseenBy+" GROUP BY relation", v.from.Snapshot)
	truncatedAt := map[uint32]int64{}
	for _, t := range truncations {
		truncatedAt[t.Relation] = t.At
		switch leaf := s.layouts[t.Relation]; {
		case leaf == nil || err != nil:
		case !leaf.relation.Partitioned:
			err = out.Truncate(leaf.table.ID)
		default:
			if rows, ok := leaf.relation.Pruning(leaf.bounds); ok {
				err = out.Prune(leaf.table.ID, rows)
			} else {
				net.GiveUp(leaf.table.ID, "a partition was truncated")
			}
		}
	}
	return truncatedAt, err
}

// rowDecoder reads the text that record_out writes.
type rowDecoder struct {
	unquoted []byte
	// fields point into the text or into unquoted, and are nil for NULL.
	fields [][]byte
	// sources holds, for each column, its field or -1.
	sources []int
	row     change.Row
}

func (d *rowDecoder) count(net *triggers.Net, leaf *layout, text []byte, count int64) error {
	if text == nil {
		return nil
	}
	if d.split(text); !d.assemble(leaf) {
		net.GiveUp(leaf.table.ID, triggers.ReasonAltered)
		return nil
	}
	return net.Add(leaf.table, d.row, count)
}

func (d *rowDecoder) split(text []byte) {
	if cap(d.unquoted) < len(text) {
		d.unquoted = make([]byte, 0, 2*len(text))
	}
	d.fields, d.unquoted = d.fields[:0], d.unquoted[:0]
	for at, end := 1, len(text)-1; at <= end; at++ {
		var field []byte
		if start := at; text[at] != '"' {
			for at < end && text[at] != ',' {
				at++
			}
			if at > start {
				field = text[start:at]
			}
		} else {
			start = len(d.unquoted)
			// Quotes and backslashes are doubled.
			for at++; at < end && (text[at] != '"' || text[at+1] == '"'); at++ {
				if text[at] == '"' || text[at] == '\\' {
					at++
				}
				d.unquoted = append(d.unquoted, text[at])
			}
			field = d.unquoted[start:]
			at++
		}
		d.fields = append(d.fields, field)
	}
}

// assemble reports whether the fields make a row of the table. One with too few was
// logged before columns were added.
func (d *rowDecoder) assemble(leaf *layout) bool {
	positions, columns := leaf.positions, leaf.table.Columns
	switch count := len(d.fields); {
	case len(columns) == 0:
	case count == len(leaf.earlier):
		positions = leaf.earlier
	case count <= len(positions):
		positions = positions[:count]
	default:
		return false
	}
	d.sources = d.sources[:0]
	for range columns {
		d.sources = append(d.sources, -1)
	}
	for field, position := range positions {
		if position >= 0 {
			d.sources[position] = field
		}
	}
	d.row = change.BeginRow(d.row[:0], len(columns))
	for i, field := range d.sources {
		var err error
		switch {
		case field < 0 && len(columns[i].Fill) > 0:
			d.row = append(d.row, columns[i].Fill.Body()...)
		case field < 0 || d.fields[field] == nil:
			d.row = append(d.row, change.Null...)
		case leaf.labels[i] != nil && !leaf.labels[i].Covers(d.fields[field]):
			// The label was added and renamed since the last poll.
			return false
		default:
			if d.row, err = change.AppendParsed(d.row, columns[i].Type.Kind, d.fields[field]); err != nil {
				return false
			}
		}
	}
	return true
}
