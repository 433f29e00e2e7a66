package tdstest

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60
	// The days from where the new and the old date types count to 1970.
	daysFromYear1, daysFrom1900 = 719162, 25567
)

func (t wireType) appendValue(b []byte, value Value) ([]byte, error) {
	prefix, null := 1, uint64(0)
	if t.size == sizeMax {
		prefix, null = 12, math.MaxUint64 // the whole length, then that of the one chunk
	} else if t.isString() {
		prefix, null = 2, math.MaxUint16
	}
	if value == nil {
		return appendNumber(b, null, min(prefix, 8)), nil
	}
	start := len(b)
	b, ok := t.appendContent(appendNumber(b, 0, prefix), value)
	length := len(b) - start - prefix
	if !ok || t.isString() && t.size != sizeMax && length > t.size {
		return nil, fmt.Errorf("%s cannot hold the %T %v", t, value, value)
	}
	appendNumber(b[:start], uint64(length), min(prefix, 8))
	if t.size == sizeMax && length > 0 {
		appendNumber(b[:start+8], uint64(length), 4)
		b = appendNumber(b, 0, 4)
	}
	return b, nil
}

func (t wireType) appendContent(b []byte, value Value) (_ []byte, ok bool) {
	switch v := value.(type) {
	case bool:
		if v {
			return append(b, 1), t.id == typeBit
		}
		return append(b, 0), t.id == typeBit
	case int:
		return appendNumber(b, uint64(v), t.size), t.id == typeInt
	case int64:
		return appendNumber(b, uint64(v), t.size), t.id == typeInt
	case float64:
		if t.size == 4 {
			return appendNumber(b, uint64(math.Float32bits(float32(v))), 4), t.id == typeFloat
		}
		return appendNumber(b, math.Float64bits(v), 8), t.id == typeFloat
	case []byte:
		return append(b, v...), t.isBinary()
	case time.Time:
		return t.appendTime(b, v), t.hasClock() || t.id == typeDate || t.id == typeDateTime
	case string:
		return t.appendText(b, v)
	}
	return b, false
}

func (t wireType) appendText(b []byte, text string) (_ []byte, ok bool) {
	switch {
	case t.isUnicode():
		return appendUTF16(b, text), true
	case t.isString():
		return append(b, text...), !t.isBinary()
	case t.id == typeGUID:
		id, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
		if err != nil || len(id) != t.size {
			return b, false
		}
		return append(b, swapGUID(id)...), true
	}
	whole, fraction, _ := strings.Cut(text, ".")
	unscaled, ok := new(big.Int).SetString(whole+fraction, 10)
	switch {
	case !ok || len(fraction) != t.scale:
		return b, false
	case t.id == typeMoney && t.size == 8:
		return appendNumber(appendNumber(b, uint64(unscaled.Int64()>>32), 4), uint64(unscaled.Int64()), 4), true
	case t.id == typeMoney:
		return appendNumber(b, uint64(unscaled.Int64()), 4), true
	}
	magnitude := unscaled.FillBytes(make([]byte, 16))
	slices.Reverse(magnitude)
	return append(append(b, byte(min(unscaled.Sign()+1, 1))), magnitude...), t.isDecimal()
}

// swapGUID turns the printed order of bytes into that of the wire, and back.
func swapGUID(id []byte) []byte {
	slices.Reverse(id[:4])
	slices.Reverse(id[4:6])
	slices.Reverse(id[6:8])
	return id
}

func (t wireType) appendTime(b []byte, at time.Time) []byte {
	_, offset := at.Zone()
	seconds := at.Unix() + daysFromYear1*secondsPerDay
	if t.id != typeOffset {
		seconds += int64(offset)
	}
	days, nanoseconds := uint64(seconds/secondsPerDay), uint64(seconds%secondsPerDay)*1e9+uint64(at.Nanosecond())
	if t.id == typeDateTime {
		ticks := (nanoseconds*3 + 5e6) / 1e7
		if t.size == 4 {
			ticks = nanoseconds / 60e9
		}
		return appendNumber(appendNumber(b, days-daysFromYear1+daysFrom1900, t.size/2), ticks, t.size/2)
	}
	if t.hasClock() {
		b = appendNumber(b, nanoseconds/uint64(t.tick()), t.clockSize())
	}
	if t.id != typeTime {
		b = appendNumber(b, days, 3)
	}
	if t.id == typeOffset {
		b = appendNumber(b, uint64(offset/60), 2)
	}
	return b
}

func (t wireType) tick() time.Duration { return time.Duration(math.Pow10(9 - t.scale)) }
func (t wireType) clockSize() int      { return [...]int{3, 3, 3, 4, 4, 5, 5, 5}[t.scale] }
