package postgres

import (
	"bytes"
	"context"
	"fmt"
	"unicode/utf8"

	"tailrace/change"
)

// Fits implements [dialect.Syntax].
func (*Target) Fits(t change.Type) func(value []byte) bool {
	if t.Engine == Engine {
		return nil
	}
	switch t.Kind {
	case change.Text, change.JSON, change.Native:
		return isText
	case change.Variant:
		return func(value []byte) bool { return value[0] != change.VariantText || isText(value) }
	case change.Date, change.Timestamp, change.TimestampTZ:
		return func(value []byte) bool { return !t.Kind.OffCalendar(value) }
	default:
		return nil
	}
}

func isText(value []byte) bool { return bytes.IndexByte(value, 0) < 0 && utf8.Valid(value) }

// maxNumericPrecision is the most that a numeric can be declared with.
const maxNumericPrecision = 1000

func (s *targetSession) Declare(ctx context.Context, t change.Type, indexed bool) (string, error) {
	// Before version 15 a numeric's scale had to lie between 0 and its precision.
	if t.Engine == Engine && t.Declared != "" && (t.Kind != change.Decimal || MajorVersion(s.conn) >= 15) {
		if t.Kind != change.Native {
			return t.Declared, nil
		}
		known, err := s.Query(ctx, "SELECT 1 WHERE to_regtype("+Literal(t.Declared)+") IS NOT NULL")
		if len(known) > 0 || err != nil {
			return t.Declared, err
		}
	}
	switch {
	case t.Kind == change.JSON && !indexed:
		return "json", nil
	case t.Kind == change.Decimal && t.Precision > 0 && t.Precision <= maxNumericPrecision && t.Scale >= 0 && t.Scale <= t.Precision:
		return fmt.Sprintf("numeric(%d,%d)", t.Precision, t.Scale), nil
	default:
		return wireTypeOf(t.Kind).sql, nil
	}
}
