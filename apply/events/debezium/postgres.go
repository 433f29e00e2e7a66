package debezium

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"tailrace/change"
)

// postgresField has the types that come as PostgreSQL spells them, and that Debezium does not pass on so.
func (f Format) postgresField(t change.Type, base string, size int) (_ field, found bool) {
	switch {
	case t.Engine != postgres || t.Kind != change.Native:
	case t.Element != "" && base != "box": // Boxes are not separated by commas.
		return f.arrayField(t), true
	case t.Element != "":
	case base == "oid":
		return plain("int64", func(_ *Encoder, dst, value []byte) ([]byte, bool) { return append(dst, value...), true }), true
	case base == "money":
		return f.moneyField(), true
	case base == "bit" && size == 1:
		return plain("boolean", func(_ *Encoder, dst, value []byte) ([]byte, bool) {
			return strconv.AppendBool(dst, string(value) == "1"), true
		}), true
	case base == "bit" && size > 1: // The length of a varying one would be lost.
		bits := logical("bytes", "data.Bits", func(_ *Encoder, dst, value []byte) ([]byte, bool) {
			n, fits := new(big.Int).SetString(string(value), 2)
			if !fits || len(value) > size {
				return dst, false
			}
			packed := n.FillBytes(make([]byte, (size+7)/8))
			slices.Reverse(packed)
			return appendBase64(dst, packed), true
		})
		bits.Parameters = &parameters{Length: strconv.Itoa(size)}
		return bits, true
	case base == "time":
		return logical("string", "time.ZonedTime", inUTC("15:04:05.999999", "15:04:05Z07", "15:04:05Z07:00", "15:04:05Z07:00:00")), true
	case base == "hstore" || strings.HasSuffix(t.Declared, ".hstore"):
		return logical("string", "data.Json", writeHstore), true
	}
	return field{}, false
}

// inUTC rewrites a time that has one of the layouts.
func inUTC(output string, layouts ...string) writer {
	return func(_ *Encoder, dst, value []byte) ([]byte, bool) {
		for _, layout := range layouts {
			if moment, err := time.Parse(layout, string(value)); err == nil {
				return append(moment.UTC().AppendFormat(append(dst, '"'), output), `Z"`...), true
			}
		}
		return dst, false
	}
}

// fromText has a field take its values as text.
func fromText(f field, kind change.Kind) field {
	write := f.write
	var cell change.Cell
	f.write = func(e *Encoder, dst, text []byte) (_ []byte, fits bool) {
		var err error
		if cell, err = change.AppendParsed(cell[:0], kind, text); err != nil {
			return dst, false
		}
		return write(e, dst, cell.Value())
	}
	return f
}

// moneyField reads the C locale's -$1,234.50.
func (f Format) moneyField() field {
	money := fromText(f.decimalField(change.Type{Kind: change.Decimal, Precision: 19, Scale: 2}), change.Decimal)
	write := money.write
	var digits []byte
	money.write = func(e *Encoder, dst, value []byte) ([]byte, bool) {
		digits = slices.DeleteFunc(append(digits[:0], value...), func(b byte) bool { return b == '$' || b == ',' })
		return write(e, dst, digits)
	}
	return money
}

// arrayField takes arrays of one dimension that count from 1, as a schema can describe no others.
func (f Format) arrayField(t change.Type) field {
	of := change.Type{Kind: t.Element, Engine: t.Engine, Declared: strings.TrimSuffix(t.Declared, "[]")}
	if parts := declaration.FindStringSubmatch(of.Declared); of.Kind == change.Decimal && parts[3] != "" {
		of.Precision, _ = strconv.Atoi(parts[2]) // They are digits.
		of.Scale, _ = strconv.Atoi(parts[3])
	}
	element := fromText(f.fieldOf(of), of.Kind)
	element.Optional = true
	var item []byte
	return field{schema: schema{Type: "array", Items: &element.schema}, write: func(e *Encoder, dst, value []byte) (_ []byte, fits bool) {
		rest, fits := bytes.CutPrefix(value, []byte("{"))
		if !fits || len(rest) == 0 || rest[0] == '{' {
			return dst, false
		}
		dst = append(dst, '[')
		for rest = rest[:len(rest)-1]; len(rest) > 0 && fits; {
			var null bool
			if item, null, rest = nextItem(item[:0], rest); null {
				dst = append(dst, "null"...)
			} else {
				dst, fits = element.write(e, dst, item)
			}
			if len(rest) > 0 {
				dst, rest = append(dst, ','), rest[1:]
			}
		}
		return append(dst, ']'), fits
	}}
}

// nextItem appends the first item of an array or an hstore, which is quoted or else ends before a comma.
func nextItem(dst, text []byte) (item []byte, null bool, rest []byte) {
	if !bytes.HasPrefix(text, []byte(`"`)) {
		bare, _, _ := bytes.Cut(text, []byte(","))
		return append(dst, bare...), string(bare) == "NULL", text[len(bare):]
	}
	for text = text[1:]; len(text) > 1 && text[0] != '"'; text = text[1:] {
		if text[0] == '\\' {
			text = text[1:]
		}
		dst = append(dst, text[0])
	}
	return dst, false, text[min(1, len(text)):]
}

// writeHstore turns "a"=>"1", "b"=>NULL into a string that holds a JSON object.
func writeHstore(e *Encoder, dst, value []byte) (_ []byte, fits bool) {
	object, fits := append(e.text[:0], '{'), true
	var item []byte
	for count := 0; len(value) > 0 && fits; count++ {
		var null bool
		if item, null, value = nextItem(item[:0], value); null {
			object = append(object, "null"...)
		} else {
			object, fits = writeString(e, object, item)
		}
		if len(value) >= len("=>") {
			object, value = append(object, ":,"[count%2]), value[len("=>"):]
		}
	}
	if e.text = append(object, '}'); !fits {
		return dst, false
	}
	return writeString(e, dst, e.text)
}
