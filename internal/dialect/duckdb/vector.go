//go:build cgo

package duckdb

import (
	"encoding/binary"
	"unsafe"

	api "github.com/duckdb/duckdb-go-bindings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/int128"
)

// vector is one column of a chunk, in DuckDB's memory.
type vector struct {
	handle   api.Vector
	data     unsafe.Pointer
	validity unsafe.Pointer
}

// A string of up to inlineSize bytes is a shortString, and any other a longString.
const inlineSize = 12

type shortString struct {
	length uint32
	bytes  [inlineSize]byte
}

type longString struct {
	length uint32
	prefix [4]byte
	start  uintptr
}

type interval struct {
	months, days int32
	micros       int64
}

// uuidFlip makes UUIDs sort as signed numbers.
const uuidFlip = 1 << 63

func element[T any](data unsafe.Pointer, at int) *T {
	var zero T
	return (*T)(unsafe.Add(data, uintptr(at)*unsafe.Sizeof(zero)))
}

func (v *vector) point(handle api.Vector) {
	*v = vector{handle, api.VectorGetData(handle), api.VectorGetValidity(handle)}
}

func (v *vector) valid(at int) bool {
	return v.validity == nil || *element[uint64](v.validity, at/64)&(1<<(at%64)) != 0
}

func (v *vector) setNull(at int) {
	if v.validity == nil {
		api.VectorEnsureValidityWritable(v.handle)
		v.validity = api.VectorGetValidity(v.handle)
	}
	*element[uint64](v.validity, at/64) &^= 1 << (at % 64)
}

func (v *vector) integer(at, width int) int64 {
	switch width {
	case 1:
		return int64(*element[int8](v.data, at))
	case 2:
		return int64(*element[int16](v.data, at))
	case 4:
		return int64(*element[int32](v.data, at))
	default:
		return *element[int64](v.data, at)
	}
}

func (v *vector) setInteger(at, width int, n int64) {
	switch width {
	case 1:
		*element[int8](v.data, at) = int8(n)
	case 2:
		*element[int16](v.data, at) = int16(n)
	case 4:
		*element[int32](v.data, at) = int32(n)
	default:
		*element[int64](v.data, at) = n
	}
}

// text is valid as long as the chunk.
func (v *vector) text(at int) []byte {
	short := element[shortString](v.data, at)
	if short.length <= inlineSize {
		return short.bytes[:short.length]
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&element[longString](v.data, at).start)), short.length)
}

// setText copies a long value to the arena, which saves a call into C, while there is room.
func (v *vector) setText(at int, value []byte, arena *[]byte) {
	switch used := len(*arena); {
	case len(value) <= inlineSize:
		short := element[shortString](v.data, at)
		*short = shortString{length: uint32(len(value))}
		copy(short.bytes[:], value)
	case len(value) <= cap(*arena)-used:
		*arena = append(*arena, value...)
		*element[longString](v.data, at) = longString{uint32(len(value)), [4]byte(value), uintptr(unsafe.Pointer(&(*arena)[used]))}
	default:
		api.UnsafeVectorAssignStringElementLen(v.handle, api.IdxT(at), value)
	}
}

// set reports whether the vector can hold the value. The form is not formPrinted.
func (v *vector) set(l *layout, at int, value []byte, arena *[]byte) bool {
	switch l.form {
	case formFixed:
		v.setInteger(at, l.width, change.Int(value))
	case formBytes:
		v.setText(at, value, arena)
	case formMoment:
		moment, fits := toUnix(l.kind, value)
		v.setInteger(at, l.width, moment)
		return fits
	case formDecimal:
		n, fits := int128.Unscaled(value, l.precision, l.scale)
		if l.width == 16 {
			*element[int128.Int](v.data, at) = n
		} else {
			v.setInteger(at, l.width, int64(n.Low))
		}
		return fits
	case formInterval:
		months, days, micros := change.SplitInterval(value)
		*element[interval](v.data, at) = interval{months, days, micros}
	case formUUID:
		*element[int128.Int](v.data, at) = int128.Int{Low: binary.BigEndian.Uint64(value[8:]), High: binary.BigEndian.Uint64(value) ^ uuidFlip}
	default:
		return false
	}
	return true
}

func (v *vector) appendCell(dst []byte, l *layout, at int) []byte {
	if !v.valid(at) {
		return append(dst, change.Null...)
	}
	switch l.form {
	case formFixed:
		return change.AppendInt(dst, l.kind, v.integer(at, l.width))
	case formBytes:
		return change.AppendCell(dst, v.text(at))
	case formPrinted:
		return dialect.AppendStored(dst, l.kind, v.text(at))
	case formMoment:
		return appendFromUnix(dst, l.kind, v.integer(at, l.width))
	case formDecimal:
		if l.width == 16 {
			return int128.AppendScaled(dst, *element[int128.Int](v.data, at), l.scale)
		}
		n := v.integer(at, l.width)
		return int128.AppendScaled(dst, int128.Int{Low: uint64(n), High: uint64(n >> 63)}, l.scale)
	case formInterval:
		i := element[interval](v.data, at)
		return change.AppendInterval(dst, i.months, i.days, i.micros)
	case formUUID:
		n := element[int128.Int](v.data, at)
		dst, start := change.BeginCell(dst)
		return change.EndCell(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, n.High^uuidFlip), n.Low), start)
	default:
		return append(dst, change.Absent...)
	}
}
