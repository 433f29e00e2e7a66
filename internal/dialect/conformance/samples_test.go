package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
)

// sample is a type and its hard values, as text.
type sample struct {
	change.Type
	edges []string
}

func (s sample) String() string {
	return fmt.Sprintf("%s_%d_%d_%d", s.Kind, s.Precision, s.Scale, s.Length)
}

func decimal(precision, scale int, edges ...string) sample {
	return sample{change.Type{Kind: change.Decimal, Precision: precision, Scale: scale}, edges}
}

func plain(kind change.Kind, edges ...string) sample { return sample{change.Type{Kind: kind}, edges} }

var (
	texts = []string{
		"", " ", "a", "A", "a ", "á", "NULL ", `\N`, `\`, "'", `"`, "\t", "\r\n", "\x1a", "?", "😀", "😁", "a\x00b", "a\x00", "\xff", "1", "1.0", "twelve bytes", "thirteen byte",
		strings.Repeat("x", 4000) + "a", strings.Repeat("x", 4000) + "b",
	}
	samples = []sample{
		plain(change.Bool, "true", "false"),
		plain(change.Int16, "-32768", "32767", "0"),
		plain(change.Int32, "-2147483648", "2147483647"),
		plain(change.Int64, "-9223372036854775808", "9223372036854775807", "9007199254740992", "9007199254740993"),
		plain(change.Float32, "0", "-0", "NaN", "Infinity", "-Infinity", "1.1", "16777216", "3.4028235e38", "1e-45"),
		plain(change.Float64, "0", "-0", "NaN", "Infinity", "-Infinity", "0.1", "1.7976931348623157e308", "5e-324"),
		decimal(0, 0, "0", "1.0", "2.00", "NaN", "Infinity", "-Infinity", "1"+strings.Repeat("0", 200)+".5"),
		decimal(4, 4, "0.0000", "0.9999", "-0.0001"),
		decimal(9, 0, "0", "10000", "-999999999"),
		decimal(10, 2, "0.00", "-0.01", "99999999.99", "NaN"),
		decimal(38, 9, strings.Repeat("9", 29)+".999999999", "-0.000000001"),
		decimal(65, 30, "-"+strings.Repeat("9", 35)+"."+strings.Repeat("9", 30)),
		decimal(90, 40),
		decimal(3, 5, "0.00123"),
		plain(change.Text, texts...),
		{change.Type{Kind: change.Text, Length: 3}, []string{"", "a", "A", "a ", "😀😀😀"}},
		plain(change.Native, "(1,2)", "{1,NULL}"),
		plain(change.JSON, `{"b": 1,  "a": 1.10, "a": 9007199254740993}`, `null`, `"\u0000"`, `[1e400]`),
		plain(change.Bytes, `\x`, `\x00`, `\x0000`, `\x20`, `\x5c4e`, `\xff270a095c`),
		{change.Type{Kind: change.Bytes, Length: 3}, []string{`\x`, `\x00`, `\xffffff`}},
		plain(change.Date, "infinity", "-infinity", "4713-01-01 BC", "5874897-12-31", "0001-01-01", "0000-00-00", "2001-02-30", "1582-10-10"),
		plain(change.Time, "00:00:00", "24:00:00", "23:59:59.999999"),
		plain(change.Timestamp, "infinity", "-infinity", "0100-03-01 00:00:00.5 BC", "294276-12-31 23:59:59.999999", "1969-12-31 23:59:59.999999", "0000-00-00 00:00:00"),
		plain(change.TimestampTZ, "infinity", "0100-03-01 00:00:00+00 BC", "12000-01-01 00:00:00+00", "0001-01-01 00:00:00+00"),
		plain(change.Interval, "00:00:00", "1 mon -2 days", "-838:59:59", "178000000 years"),
		plain(change.UUID, "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"),
		plain(change.Variant),
	}
)

func digits(r *rand.Rand, count int) string {
	var text []byte
	for range count {
		text = append(text, "0000123456789"[r.IntN(13)])
	}
	return string(text)
}

// randomValue is one that every target has to hold, but for subnormal floats in SQL Server.
func randomValue(r *rand.Rand, t change.Type) change.Cell {
	const daysFrom1001, daysTo9998, microsPerDay = 364877, 2921000, 86400_000_000
	var text string
	size := r.IntN(40)
	if t.Length > 0 {
		size %= t.Length + 1
	}
	switch t.Kind {
	case change.Bool:
		return change.AppendInt(nil, t.Kind, r.Int64N(2))
	case change.Int16, change.Int32, change.Int64:
		return change.AppendInt(nil, t.Kind, int64(r.Uint64()))
	case change.Float32:
		return change.AppendFloat(nil, t.Kind, float64(math.Float32frombits(r.Uint32()&^(1<<23))))
	case change.Float64:
		return change.AppendFloat(nil, t.Kind, math.Float64frombits(r.Uint64()&^(1<<52)))
	case change.Date:
		return change.AppendInt(nil, t.Kind, r.Int64N(daysFrom1001+daysTo9998)-daysFrom1001)
	case change.Time:
		return change.AppendInt(nil, t.Kind, r.Int64N(microsPerDay))
	case change.Timestamp, change.TimestampTZ:
		return change.AppendInt(nil, t.Kind, r.Int64N((daysFrom1001+daysTo9998)*microsPerDay)-daysFrom1001*microsPerDay)
	case change.Interval:
		return change.AppendInterval(nil, r.Int32N(2000)-1000, r.Int32N(2000)-1000, r.Int64N(1<<50)-1<<49)
	case change.UUID, change.Bytes:
		value := make([]byte, size)
		if t.Kind == change.UUID {
			value = make([]byte, t.Kind.Width())
		}
		for i := range value {
			value[i] = byte(r.Uint32())
		}
		return change.AppendCell(nil, value)
	case change.Variant:
		class := r.IntN(4)
		inner := randomValue(r, change.Type{Kind: []change.Kind{change.Int64, change.Float64, change.Text, change.Bytes}[class]})
		return change.AppendCell(nil, append([]byte{"iftb"[class]}, inner.Value()...))
	case change.Decimal:
		whole, scale := max(t.Precision-t.Scale, 0), t.Scale
		if t.Precision == 0 {
			whole, scale = 60, size
		}
		lead := max(t.Scale-t.Precision, 0)
		text = []string{"0", "-0"}[r.IntN(2)] + digits(r, r.IntN(whole+1)) + "." + strings.Repeat("0", lead) + digits(r, scale-lead)
	case change.JSON:
		text = `{"n": 1` + digits(r, size) + `}`
	default:
		letters := []rune("aA \\'\"\t\n,é€😀")
		for range size {
			text += string(letters[r.IntN(len(letters))])
		}
	}
	cell, err := change.AppendParsed(nil, t.Kind, []byte(text))
	if err != nil {
		panic(err)
	}
	return cell
}

func isSubnormal(kind change.Kind, cell change.Cell) bool {
	least, isFloat := map[change.Kind]float64{change.Float32: 0x1p-126, change.Float64: 0x1p-1022}[kind]
	return isFloat && math.Abs(change.Float(cell.Value())) < least
}

// values returns distinct cells: the edges that fit, and random ones.
func (f *fixture) values(r *rand.Rand, s sample, random int) (cells []change.Cell) {
	f.Helper()
	fits := f.Fits(s.Type)
	for _, edge := range s.edges {
		cell := change.Row(f.parse([]dialect.Column{{Type: s.Type}}, edge)).Cells(nil)[0]
		if fits == nil || fits(cell.Value()) {
			cells = append(cells, cell)
		}
	}
	for range random {
		cell := randomValue(r, s.Type)
		for f.family == "sqlserver" && isSubnormal(s.Kind, cell) { // Its floats have no such values.
			cell = randomValue(r, s.Type)
		}
		if fits != nil && !fits(cell.Value()) {
			f.Fatalf("%s refuses %q", s, change.AppendText(nil, s.Kind, cell.Value()))
		}
		cells = append(cells, cell)
	}
	slices.SortFunc(cells, slices.Compare)
	return slices.CompactFunc(cells, slices.Equal)
}

func appendRow(rows change.Rows, cells ...change.Cell) change.Rows {
	return append(change.BeginRow(rows, len(cells)), slices.Concat(cells...)...)
}

func number(n int) change.Cell { return change.AppendInt(nil, change.Int64, int64(n)) }
