package postgres

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"tailrace/change"
)

// A Relation message has names and types but no attribute numbers, and may show a
// shape that no survey saw. Its fields are in attribute order, though, and the
// origin says which columns may have been absent, present or named otherwise.

// aligner tries every way in which the fields can be columns.
type aligner struct {
	fields     []field
	candidates []change.ColumnID
	origin     *origin
	commit     LSN
	// fits remembers whether the fields from one index on fit the candidates from another.
	fits map[[2]int]bool
	// meanings holds, for each field, the columns that it is in some fit. 0 is a dropped one.
	meanings [][]change.ColumnID
}

// align returns the column of each field in a transaction that commits at commit,
// with 0 for a dropped one. It fails unless all possible readings agree.
func align(fields []field, o *origin, l *leaf, commit LSN) ([]change.ColumnID, bool) {
	a := aligner{fields: fields, origin: o, commit: commit, fits: map[[2]int]bool{}, meanings: make([][]change.ColumnID, len(fields))}
	order := slices.Clone(l.Order)
	last := int16(0)
	if len(order) > 0 {
		last = slices.Max(order)
	}
	for number := last + 1; int(number) <= len(o.Columns); number++ {
		order = append(order, number)
	}
	for _, number := range order {
		if c := o.Columns[number-1]; !c.Unsent && (c.Name != "" || commit < c.DroppedBy) {
			a.candidates = append(a.candidates, change.ColumnID(number))
		}
	}
	if !a.fit(0, 0) {
		return nil, false
	}
	ids := make([]change.ColumnID, len(fields))
	for i, meanings := range a.meanings {
		if ids[i] = meanings[0]; len(meanings) > 1 || ids[i] != 0 && !sameForm(fields[i].typeOID, o.column(ids[i]).TypeOID) {
			return nil, false
		}
	}
	return ids, true
}

func (a *aligner) fit(field, candidate int) bool {
	if candidate == len(a.candidates) {
		return field == len(a.fields)
	}
	if fits, tried := a.fits[[2]int{field, candidate}]; tried {
		return fits
	}
	id := a.candidates[candidate]
	c := a.origin.column(id)
	if c.Name == "" {
		id = 0
	}
	// Columns are added at the end: if this one is still to come, so are the rest.
	fits := field == len(a.fields) && a.commit < c.AddedBy
	if id == 0 && a.fit(field, candidate+1) {
		fits = true
	}
	if field < len(a.fields) && a.mayBe(a.fields[field], c) && a.fit(field+1, candidate+1) {
		fits = true
		if !slices.Contains(a.meanings[field], id) {
			a.meanings[field] = append(a.meanings[field], id)
		}
	}
	a.fits[[2]int{field, candidate}] = fits
	return fits
}

func (a *aligner) mayBe(f field, c *column) bool {
	return a.commit < c.AlteredBy && !rewrites(f.typeOID, c.TypeOID) || f.name == c.Name && f.typeOID == c.TypeOID
}

var textTypes = []uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID}

// sameForm reports whether values of both types are sent alike.
func sameForm(a, b uint32) bool {
	return a == b || slices.Contains(textTypes, a) && slices.Contains(textTypes, b)
}

// rewrites reports whether a change between the types surely rewrites the table,
// which makes it stale whatever becomes of its older rows.
func rewrites(a, b uint32) bool {
	family := func(oid uint32) int {
		switch oid {
		case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
			return pgtype.TextOID
		case pgtype.TimestampOID, pgtype.TimestamptzOID:
			return pgtype.TimestampOID
		case pgtype.BoolOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID,
			pgtype.DateOID, pgtype.UUIDOID, pgtype.ByteaOID, pgtype.JSONOID, pgtype.JSONBOID:
			return int(oid)
		default:
			return 0
		}
	}
	return family(a) != 0 && family(b) != 0 && family(a) != family(b)
}
