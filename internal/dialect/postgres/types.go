package postgres

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"tailrace/change"
)

// ColumnType is what follows from a column's type.
type ColumnType struct {
	Type change.Type `db:"-"`
	// BaseOID is the type under any domains.
	BaseOID uint32 `db:"-"`
	// Labels are those of an enum, and nil for any other type.
	Labels []string `db:"-"`
	// ElementLabels are those of the elements of an array of an enum.
	ElementLabels []string `db:"-"`
	// Spelling lists the enum labels and composite fields that values print with.
	// If an entry goes away, stored values may read differently.
	Spelling []string `db:"-"`
}

// sourceKinds are the types whose binary form is the canonical cell, but for
// jsonb's version byte and the bits of a NaN.
var sourceKinds = map[uint32]change.Kind{
	pgtype.BoolOID: change.Bool, pgtype.Int2OID: change.Int16, pgtype.Int4OID: change.Int32, pgtype.Int8OID: change.Int64,
	pgtype.Float4OID: change.Float32, pgtype.Float8OID: change.Float64, pgtype.NumericOID: change.Decimal,
	pgtype.TextOID: change.Text, pgtype.VarcharOID: change.Text, pgtype.BPCharOID: change.Text, pgtype.NameOID: change.Text,
	pgtype.ByteaOID: change.Bytes, pgtype.DateOID: change.Date, pgtype.TimeOID: change.Time,
	pgtype.TimestampOID: change.Timestamp, pgtype.TimestamptzOID: change.TimestampTZ, pgtype.IntervalOID: change.Interval,
	pgtype.UUIDOID: change.UUID, pgtype.JSONOID: change.JSON, pgtype.JSONBOID: change.JSON,
}

// elementKinds has the arrays of those types.
var elementKinds = func() map[uint32]change.Kind {
	kinds, builtIn := make(map[uint32]change.Kind), pgtype.NewMap()
	for oid, kind := range sourceKinds {
		if element, found := builtIn.TypeForOID(oid); found {
			if array, found := builtIn.TypeForName("_" + element.Name); found {
				kinds[array.OID] = kind
			}
		}
	}
	return kinds
}()

// firstAddedType is above the types that are built into every server.
const firstAddedType = 10000

// addedType is a type that a user or an extension made.
type addedType struct {
	OID          uint32
	Element      uint32
	Base         uint32
	BaseModifier int32
	BaseSQL      string
	// Portable types exist in any database that has their extension.
	Portable bool
	Enum     bool
	Labels   []string
	Spelling []string
	// Holds are the types of its elements, fields or bounds.
	Holds []uint32
}

const addedTypesSQL = `
SELECT t.oid, t.typelem, t.typbasetype, t.typtypmod, format_type(t.typbasetype, t.typtypmod),
	EXISTS (SELECT FROM pg_type e JOIN pg_depend d ON d.classid = 'pg_type'::regclass AND d.objid = e.oid AND d.deptype = 'e'
		WHERE e.oid = CASE WHEN t.typcategory = 'A' THEN t.typelem ELSE t.oid END AND e.typtype = 'b'),
	t.typtype = 'e',
	ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid),
	ARRAY(SELECT concat(oid, '@', xmin) FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid) ||
	ARRAY(SELECT concat(t.oid, '.', attnum, ':', atttypid) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum),
	ARRAY[t.typbasetype, t.typelem] ||
	ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum) ||
	ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
FROM pg_type t WHERE t.oid = ANY ($1)`

type addedTypes map[uint32]*addedType

func resolveTypes(ctx context.Context, conn *pgx.Conn, attributes []*Attribute) error {
	types := addedTypes{}
	var unread []uint32
	want := func(oid uint32) {
		if _, wanted := types[oid]; !wanted && oid >= firstAddedType {
			types[oid], unread = nil, append(unread, oid)
		}
	}
	for _, attribute := range attributes {
		want(attribute.TypeOID)
	}
	for len(unread) > 0 {
		read, err := Collect[addedType](ctx, conn, addedTypesSQL, unread)
		if err != nil {
			return err
		}
		unread = nil
		for _, added := range read {
			types[added.OID] = added
			for _, held := range added.Holds {
				want(held)
			}
		}
	}
	for _, attribute := range attributes {
		attribute.ColumnType = types.resolve(attribute.TypeOID, attribute.Modifier, attribute.SQLType)
	}
	return nil
}

func (types addedTypes) resolve(oid uint32, modifier int32, declared string) ColumnType {
	added := types[oid]
	if added != nil && added.Base != 0 {
		return types.resolve(added.Base, added.BaseModifier, added.BaseSQL)
	}
	column := ColumnType{Type: canonicalType(oid, modifier), BaseOID: oid, Spelling: types.spelling(oid)}
	// A regclass and its like name objects of this database.
	if added == nil && !strings.HasPrefix(declared, "reg") || added != nil && added.Portable {
		column.Type.Declared = declared
	}
	if added != nil && added.Enum {
		column.Type.Kind, column.Labels = change.Text, append([]string{}, added.Labels...)
	}
	if added != nil && added.Element != 0 {
		element := types.resolve(added.Element, -1, "")
		column.ElementLabels, column.Type.Element = element.Labels, element.Type.Kind
	} else if added == nil && strings.HasSuffix(declared, "[]") {
		column.Type.Element = cmp.Or(elementKinds[oid], change.Native)
	}
	return column
}

func (types addedTypes) spelling(oid uint32) []string {
	added := types[oid]
	if added == nil {
		return nil
	}
	spelling := slices.Clone(added.Spelling)
	for _, held := range added.Holds {
		spelling = append(spelling, types.spelling(held)...)
	}
	return spelling
}

func canonicalType(oid uint32, modifier int32) change.Type {
	const modifierHeader = 4
	canonical := change.Type{Kind: change.Native, Engine: Engine}
	if kind, known := sourceKinds[oid]; known {
		canonical.Kind = kind
	}
	switch bounds := int(modifier) - modifierHeader; {
	case bounds < 0:
	case canonical.Kind == change.Text:
		canonical.Length = bounds
	case canonical.Kind == change.Decimal:
		// The scale has 11 bits. It may be negative, or above the precision.
		precision, scale := bounds>>16, (bounds&0x7ff^0x400)-0x400
		canonical.Precision, canonical.Scale = max(precision, scale, precision-scale), max(scale, 0)
	}
	return canonical
}

// CellSQL turns an expression of a column's type into one whose binary form is
// the canonical cell. It names the expression more than once.
func CellSQL(expression string, kind change.Kind) string {
	switch kind {
	case change.Native:
		// concat calls the type's output function, as the stream does; a cast may not.
		return "CASE WHEN num_nulls(" + expression + ") = 0 THEN concat(" + expression + ") END"
	case change.JSON:
		return expression + "::text"
	case change.Float32:
		return "CASE WHEN " + expression + " = 'NaN' THEN 'NaN' ELSE " + expression + "::float4 END"
	case change.Float64:
		return "CASE WHEN " + expression + " = 'NaN' THEN 'NaN' ELSE " + expression + "::float8 END"
	default:
		return expression
	}
}
