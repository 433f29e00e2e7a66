package postgres

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"tailrace/internal/dialect"
)

// typeUse is a type with its modifier, as a column, an element or a field has it.
type typeUse struct {
	OID      uint32
	Modifier int32
}

var (
	// An array leaves the brackets of its elements unquoted, and a range may open and close with different ones.
	arrayNesting  = dialect.Nesting{Opening: "{", Closing: "}", Quotes: `"`}
	rangesNesting = dialect.Nesting{Opening: "[(", Closing: "])", Quotes: `"`}
	flatNesting   = dialect.Nesting{Quotes: `"`}
)

// KeepsNative implements [dialect.NativeKeeper].
func (s *jobSession) KeepsNative(ctx context.Context, table dialect.Name, column string) (dialect.Keeper, error) {
	var use typeUse
	err := s.conn.QueryRow(ctx, "SELECT atttypid, atttypmod FROM pg_attribute WHERE attname = $1 AND attrelid = "+s.relation(table), column).Scan(&use.OID, &use.Modifier)
	if err != nil {
		return nil, Classify(err)
	}
	return s.keeperOf(ctx, use)
}

// partsSQL gives what a type is made of. An array passes its modifier on to its elements.
const partsSQL = `
SELECT oid, modifier FROM (
	SELECT typbasetype, typtypmod, 0 FROM pg_type WHERE oid = $1 AND typtype = 'd'
	UNION ALL SELECT oid, $2, 0 FROM pg_type WHERE typarray = $1
	UNION ALL SELECT rngsubtype, -1, 0 FROM pg_range WHERE $1 IN (rngtypid, rngmultitypid)
	UNION ALL SELECT atttypid, atttypmod, attnum FROM pg_attribute JOIN pg_type t ON attrelid = typrelid WHERE t.oid = $1 AND attnum > 0 AND NOT attisdropped
) AS parts (oid, modifier, place) ORDER BY place`

// keeperOf tests the text of a value.
func (s *jobSession) keeperOf(ctx context.Context, use typeUse) (dialect.Keeper, error) {
	described, err := s.Query(ctx, fmt.Sprintf("SELECT typtype, format_type(oid, %d) FROM pg_type WHERE oid = %d", use.Modifier, use.OID))
	if err != nil {
		return nil, err
	}
	parts, err := Collect[typeUse](ctx, s.conn, partsSQL, use.OID, use.Modifier)
	if len(parts) == 0 {
		return scalarKeeper(use, described[0][1]), err
	}
	keepers := make([]dialect.Keeper, len(parts))
	for i, part := range parts {
		if keepers[i], err = s.keeperOf(ctx, *part); err != nil {
			return nil, err
		}
	}
	switch described[0][0] {
	case "d":
		return keepers[0], nil
	case "r":
		return rangeKeeper(keepers[0]), nil
	case "m":
		return rangesNesting.KeepsEach(rangeKeeper(keepers[0])), nil
	case "c":
		return func(text []byte) bool {
			fields := flatNesting.Parts(text)
			for i := range min(len(fields), len(keepers)) {
				if !flatNesting.Keeps(keepers[i], fields[i]) {
					return false
				}
			}
			return true
		}, nil
	default:
		return arrayKeeper(keepers[0]), nil
	}
}

func rangeKeeper(bound dialect.Keeper) dialect.Keeper {
	if bound == nil {
		return nil
	}
	bounds := flatNesting.KeepsEach(bound)
	return func(text []byte) bool { return bytes.EqualFold(text, []byte("empty")) || bounds(text) }
}

func arrayKeeper(element dialect.Keeper) dialect.Keeper {
	if element == nil {
		return nil
	}
	var keeps dialect.Keeper
	keeps = func(text []byte) bool {
		for _, part := range arrayNesting.Parts(text[max(bytes.IndexByte(text, '{'), 0):]) { // Bounds may come first.
			if isArray := bytes.HasPrefix(bytes.TrimSpace(part), []byte("{")); isArray && !keeps(part) || !isArray && !arrayNesting.Keeps(element, part) {
				return false
			}
		}
		return true
	}
	return keeps
}

func scalarKeeper(use typeUse, declared string) dialect.Keeper {
	const moneyOID, moneyPlaces, microPlaces = 790, 2, 6
	switch length := int(use.Modifier); use.OID {
	case moneyOID:
		return dialect.KeepsPlaces(moneyPlaces)
	case pgtype.TimetzOID:
		return dialect.KeepsTimeOfDay(append(dialect.Sizes(declared), microPlaces)[0])
	case pgtype.QCharOID:
		return func(text []byte) bool { return len(text) <= 1 || len(text) == len(`\377`) && text[0] == '\\' }
	case pgtype.BitOID, pgtype.VarbitOID:
		return func(text []byte) bool {
			bits := len(bytes.TrimLeft(text, "bB"))
			if hex, isHex := strings.CutPrefix(strings.ToLower(string(text)), "x"); isHex {
				bits = 4 * len(hex)
			}
			return length < 0 || bits == length || bits < length && use.OID == pgtype.VarbitOID
		}
	default:
		t := canonicalType(use.OID, use.Modifier)
		t.Declared = declared
		return dialect.KeepsText(t, keeps(dialect.Column{Type: t, SQL: declared}))
	}
}
