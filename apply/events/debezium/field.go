package debezium

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"tailrace/change"
	"tailrace/internal/spelling"
)

// writer appends a value as JSON, unless it does not fit the field's type.
type writer func(e *Encoder, dst, value []byte) (_ []byte, fits bool)

// field is how one column is written.
type field struct {
	schema
	write writer
	kind  change.Kind
	label string
}

const placeholder = "__debezium_unavailable_value"

func (f *field) unavailable() string {
	switch {
	case f.Type == "string":
		return `"` + placeholder + `"`
	case f.Items != nil && f.Items.Type == "string":
		return `["` + placeholder + `"]`
	case f.kind == change.Bytes:
		return `"` + base64.StdEncoding.EncodeToString([]byte(placeholder)) + `"`
	default:
		return "null"
	}
}

func plain(kind string, write writer) field { return field{schema: schema{Type: kind}, write: write} }

func logical(kind, name string, write writer) field {
	return field{schema: schema{Type: kind, Name: "io.debezium." + name, Version: 1}, write: write}
}

var declaration = regexp.MustCompile(`^([a-z0-9]*)(?:\((\d+)(?:,(\d+))?\))?`)

// declared returns the first word of a type's declaration, and the number after it or else -1.
func declared(t change.Type) (base string, size int) {
	parts := declaration.FindStringSubmatch(t.Declared)
	size, err := strconv.Atoi(parts[2])
	if err != nil {
		size = -1
	}
	return parts[1], size
}

func (f Format) fieldOf(t change.Type) field {
	base, size := declared(t)
	if special, found := f.mysqlField(t, base, size); found {
		return special
	} else if special, found := f.postgresField(t, base, size); found {
		return special
	} else if special, found := sqlServerField(t, base); found {
		return special
	}
	switch t.Kind {
	case change.Bool:
		return plain("boolean", writeBool)
	case change.Int16, change.Int32, change.Int64:
		return plain(string(t.Kind), writeInt)
	case change.Float32:
		return plain("float", writeFloat)
	case change.Float64:
		return plain("double", writeFloat)
	case change.Decimal:
		return f.decimalField(t)
	case change.Bytes:
		return plain("bytes", writeBytes)
	case change.Date, change.Time, change.Timestamp, change.TimestampTZ, change.Interval:
		return timeField(t, size)
	case change.UUID:
		return logical("string", "data.Uuid", writeTextOf(t.Kind))
	case change.JSON:
		return logical("string", "data.Json", writeString)
	case change.Variant:
		return plain("string", writeTextOf(t.Kind))
	default:
		if base == "xml" {
			return logical("string", "data.Xml", writeString)
		}
		return plain("string", writeString)
	}
}

func (f Format) mysqlField(t change.Type, base string, size int) (_ field, found bool) {
	switch {
	case t.Engine != mysql:
	case base == "year":
		return logical("int32", "time.Year", writeInt), true
	case base == "bit" && size == 1:
		return plain("boolean", writeBool), true
	case base == "bit":
		bits := logical("bytes", "data.Bits", func(e *Encoder, dst, value []byte) ([]byte, bool) {
			e.text = change.AppendText(e.text[:0], t.Kind, value)
			n, err := strconv.ParseUint(string(e.text), 10, 64)
			e.text = binary.LittleEndian.AppendUint64(e.text[:0], n)
			return appendBase64(dst, e.text[:(size+7)/8]), err == nil
		})
		bits.Parameters = &parameters{Length: strconv.Itoa(size)}
		return bits, true
	case base == "bigint" && t.Kind == change.Decimal && f.Decimals != String:
		return plain("int64", func(_ *Encoder, dst, value []byte) ([]byte, bool) {
			written := change.AppendText(dst, t.Kind, value)
			_, err := strconv.ParseInt(string(written[len(dst):]), 10, 64)
			return written, err == nil
		}), true
	case base == "enum" || base == "set":
		labelled := logical("string", map[string]string{"enum": "data.Enum", "set": "data.EnumSet"}[base], writeString)
		list := t.Declared[len(base+"('"):strings.LastIndex(t.Declared, "')")]
		labelled.Parameters = &parameters{Allowed: strings.NewReplacer("','", ",", "''", "'").Replace(list)}
		return labelled, true
	}
	return field{}, false
}

func writeBool(_ *Encoder, dst, value []byte) ([]byte, bool) {
	return strconv.AppendBool(dst, change.Int(value) != 0), true
}

func writeInt(_ *Encoder, dst, value []byte) ([]byte, bool) {
	return strconv.AppendInt(dst, change.Int(value), 10), true
}

func writeFloat(_ *Encoder, dst, value []byte) ([]byte, bool) {
	return appendFloat(dst, change.Float(value), 8*len(value)), true
}

// appendFloat quotes what JSON has no number for, and gives each number a point or exponent, as Java does.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case f == math.Trunc(f) && math.Abs(f) < 1e7:
		return strconv.AppendFloat(dst, f, 'f', 1, bits)
	case math.Abs(f) >= 1e-3 && math.Abs(f) < 1e7:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	default:
		return strconv.AppendFloat(dst, f, 'E', -1, bits)
	}
}

func writeBytes(_ *Encoder, dst, value []byte) ([]byte, bool) { return appendBase64(dst, value), true }

func appendBase64(dst, value []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
}

func writeString(_ *Encoder, dst, value []byte) ([]byte, bool) {
	dst, err := jsontext.AppendQuote(dst, value)
	return dst, err == nil
}

func writeTextOf(kind change.Kind) writer {
	return func(e *Encoder, dst, value []byte) ([]byte, bool) {
		e.text = spelling.AppendText(e.text[:0], kind, value)
		return writeString(e, dst, e.text)
	}
}
