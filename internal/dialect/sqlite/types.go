package sqlite

import (
	"encoding/binary"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"

	direct "zombiezen.com/go/sqlite"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// ErrMisfit says that a value is not of its column's kind, which has to be widened.
var ErrMisfit = errors.New("a value does not fit the type chosen for its column")

// classes is a set of the storage classes that a column holds.
type classes uint8

const (
	smallIntegers classes = 1 << iota // those that a float holds exactly
	largeIntegers
	reals
	texts
	blobs
	integers = smallIntegers | largeIntegers

	largestExactFloat = 1 << 53
)

// classOf is the SQL that sorts a value, which stands in it as #, into one of the classes.
const classOf = `CASE typeof(#) WHEN 'integer' THEN 1 + (+# NOT BETWEEN -9007199254740992 AND 9007199254740992)
	WHEN 'real' THEN 4 WHEN 'text' THEN 8 WHEN 'blob' THEN 16 ELSE 0 END`

var plainDeclaration = regexp.MustCompile(`^\w[\w ]*(\([\d ,+-]*\))?$`)

// declare returns a type that has its declaration but no kind yet.
func declare(declared string) change.Type {
	// ANY in a strict table converts nothing, as no declaration does in another.
	if strings.EqualFold(declared, "ANY") {
		declared = ""
	}
	if declared != "" && !plainDeclaration.MatchString(declared) {
		declared = affinity(declared)
	}
	return change.Type{Engine: Engine, Declared: declared}
}

func mentions(declared string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToUpper(declared), word) })
}

// affinity follows section 3.1 of SQLite's page on data types.
func affinity(declared string) string {
	switch {
	case mentions(declared, "INT"):
		return "INTEGER"
	case mentions(declared, "CHAR", "CLOB", "TEXT"):
		return "TEXT"
	case declared == "" || mentions(declared, "BLOB"):
		return "BLOB"
	case mentions(declared, "REAL", "FLOA", "DOUB"): //nolint:misspell // These are the letters that SQLite looks for.
		return "REAL"
	default:
		return "NUMERIC"
	}
}

// admits returns the classes that a type holds without loss.
func admits(t change.Type) classes {
	switch t.Kind {
	case change.Int64:
		return integers
	case change.Float64:
		if convertsNumbers(t.Declared) {
			return reals | smallIntegers
		}
		return reals
	case change.Text:
		return texts
	case change.Bytes:
		return blobs
	case change.Variant:
		return integers | reals | texts | blobs
	default:
		return 0
	}
}

// expected is the kind that a declaration suggests.
func expected(declared string) change.Kind {
	switch affinity := affinity(declared); {
	case declared == "":
		return change.Variant
	case affinity == "INTEGER" || affinity == "NUMERIC" && mentions(declared, "BOOL"):
		return change.Int64
	case affinity == "BLOB":
		return change.Bytes
	case affinity == "REAL" || affinity == "NUMERIC" && mentions(declared, "NUM", "DEC", "MONEY"):
		return change.Float64
	default:
		return change.Text
	}
}

// chooseKind keeps a type's kind if that holds what was found, and otherwise takes the narrowest that does.
func chooseKind(t change.Type, found classes) change.Kind {
	candidates := []change.Kind{t.Kind, expected(t.Declared), change.Int64, change.Float64, change.Text, change.Bytes}
	if t.Declared == "" && found != 0 {
		candidates[1] = ""
	}
	for _, t.Kind = range candidates {
		if t.Kind != "" && found&^admits(t) == 0 {
			return t.Kind
		}
	}
	return change.Variant
}

// ChooseKinds reads the columns at the given positions and gives each a kind that holds all its values.
func (c *Conn) ChooseKinds(table *change.Table, positions []int) error {
	if len(positions) == 0 {
		return nil
	}
	found := make([]classes, len(positions))
	selected := dialect.Join(positions, ", ", func(_, at int) string {
		return "sum(DISTINCT " + strings.ReplaceAll(classOf, "#", Quote(table.Columns[at].Name)) + ")"
	})
	err := c.Each("SELECT "+selected+" FROM "+Quote(table.Name), func(row *direct.Stmt) error {
		for i := range found {
			found[i] = classes(row.ColumnInt(i))
		}
		return nil
	})
	for i, at := range positions {
		table.Columns[at].Type.Kind = chooseKind(table.Columns[at].Type, found[i])
	}
	return err
}

// AppendRow appends a row of the statement's values from the first on.
func AppendRow(dst []byte, columns []change.Column, row *direct.Stmt, first int) (_ []byte, err error) {
	dst = change.BeginRow(dst, len(columns))
	for i := range columns {
		if dst, err = appendStored(dst, &columns[i].Type, row, first+i); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

func appendStored(dst []byte, t *change.Type, row *direct.Stmt, at int) ([]byte, error) {
	class := row.ColumnType(at)
	if class == direct.TypeNull {
		return append(dst, change.Null...), nil
	}
	dst, start := change.BeginCell(dst)
	kind, tag := change.Bytes, byte(change.VariantBytes)
	if t.Kind == change.Variant {
		dst = append(dst, 0)
	}
	switch class {
	case direct.TypeInteger:
		n := row.ColumnInt64(at)
		kind, tag = change.Int64, change.VariantInt64
		if t.Kind == change.Float64 && -largestExactFloat <= n && n <= largestExactFloat && convertsNumbers(t.Declared) {
			kind, n = change.Float64, int64(math.Float64bits(float64(n)))
		}
		dst = binary.BigEndian.AppendUint64(dst, uint64(n))
	case direct.TypeFloat:
		kind, tag = change.Float64, change.VariantFloat64
		dst = binary.BigEndian.AppendUint64(dst, math.Float64bits(row.ColumnFloat(at)))
	default:
		if class == direct.TypeText {
			kind, tag = change.Text, change.VariantText
		}
		// Asking for the length first turns the text of a UTF-16 file into UTF-8.
		size := row.ColumnLen(at)
		dst = slices.Grow(dst, size)[:len(dst)+size]
		row.ColumnBytes(at, dst[len(dst)-size:])
	}
	if t.Kind == change.Variant {
		dst[start] = tag
	} else if kind != t.Kind {
		return dst, ErrMisfit
	}
	return change.EndCell(dst, start), nil
}

// convertsNumbers reports whether a column stores 2.0 and 2 alike. It does not allocate.
func convertsNumbers(declared string) bool { return declared != "" && !blobWord.MatchString(declared) }

var blobWord = regexp.MustCompile(`(?i)BLOB`)
