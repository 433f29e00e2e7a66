package debezium

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"strconv"

	"tailrace/change"
	"tailrace/internal/int128"
)

func (f Format) decimalField(t change.Type) field {
	switch {
	case f.Decimals == String:
		return plain("string", func(e *Encoder, dst, value []byte) ([]byte, bool) {
			e.text = change.AppendText(e.text[:0], t.Kind, value)
			if !change.SplitDecimal(value).Finite {
				return append(dst, specials[string(e.text)]...), true
			}
			return writeString(e, dst, e.text)
		})
	case f.Decimals == Double:
		return plain("double", func(e *Encoder, dst, value []byte) ([]byte, bool) {
			e.text = change.AppendText(e.text[:0], t.Kind, value)
			nearest, err := strconv.ParseFloat(string(e.text), 64)
			return appendFloat(dst, nearest, 64), err == nil
		})
	case t.Precision == 0:
		variable := logical("struct", "data.VariableScaleDecimal", func(e *Encoder, dst, value []byte) ([]byte, bool) {
			scale := change.SplitDecimal(value).Scale
			dst, fits := e.appendUnscaled(append(strconv.AppendInt(append(dst, `{"scale":`...), int64(scale), 10), `,"value":`...), value, scale)
			return append(dst, '}'), fits
		})
		variable.Doc, variable.Fields = "Variable scaled decimal", []schema{required("scale", "int32"), required("value", "bytes")}
		return variable
	default:
		return field{
			schema: schema{
				Type: "bytes", Name: "org.apache.kafka.connect.data.Decimal", Version: 1,
				Parameters: &parameters{Scale: strconv.Itoa(t.Scale), Precision: strconv.Itoa(t.Precision)},
			},
			write: func(e *Encoder, dst, value []byte) ([]byte, bool) { return e.appendUnscaled(dst, value, t.Scale) },
		}
	}
}

var specials = map[string]string{"NaN": `"NAN"`, "Infinity": `"POSITIVE_INFINITY"`, "-Infinity": `"NEGATIVE_INFINITY"`}

// appendUnscaled appends the decimal times ten to the scale, in the fewest bytes of two's complement.
func (e *Encoder) appendUnscaled(dst, value []byte, scale int) (_ []byte, fits bool) {
	parts := change.SplitDecimal(value)
	if !parts.Finite || parts.Scale > scale {
		return dst, false
	}
	if n, fits := int128.Unscaled(value, int128.MaxDigits, scale); fits && scale <= int128.MaxDigits {
		e.text = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(e.text[:0], n.High), n.Low)
	} else {
		digits := bytes.Replace(change.AppendText(e.text[:0], change.Decimal, value), []byte("."), nil, 1)
		wide, _ := new(big.Int).SetString(string(digits)+string(bytes.Repeat([]byte("0"), scale-parts.Scale)), 10)
		size := wide.BitLen()/8 + 1
		if parts.Negative {
			wide.Add(wide, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
		}
		e.text = wide.FillBytes(make([]byte, size))
	}
	shortest := e.text
	for len(shortest) > 1 && int8(shortest[0]) == int8(shortest[1])>>7 {
		shortest = shortest[1:]
	}
	return appendBase64(dst, shortest), true
}
