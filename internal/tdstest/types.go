package tdstest

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Value is a cell or a parameter. NULL is nil, and otherwise:
//
//	bit                         bool
//	tinyint to bigint           int64; a handler may give an int
//	real, float                 float64
//	decimal, numeric, money     string of digits, with exactly the type's scale
//	date and time types         time.Time; a handler's is cut to the type's scale
//	nchar, nvarchar, xml        string
//	char, varchar               string of the bytes on the wire, in code page 1252
//	binary, varbinary           []byte
//	uniqueidentifier            string, as SQL Server prints it but in lower case
type Value = any

// Column is a column of a result set or of a bulk copy.
type Column struct {
	Name string
	// Type is as in CREATE TABLE, in lower case: "int", "decimal(10,2)", "nvarchar(max)".
	Type string
}

// The ids of types, from [MS-TDS] 2.2.5.4.
const (
	typeNull      = 0x1f
	typeGUID      = 0x24
	typeInt       = 0x26
	typeDate      = 0x28
	typeTime      = 0x29
	typeDateTime2 = 0x2a
	typeOffset    = 0x2b
	typeBit       = 0x68
	typeDecimal   = 0x6a
	typeNumeric   = 0x6c
	typeFloat     = 0x6d
	typeMoney     = 0x6e
	typeDateTime  = 0x6f
	typeVarBinary = 0xa5
	typeVarChar   = 0xa7
	typeBinary    = 0xad
	typeChar      = 0xaf
	typeNVarChar  = 0xe7
	typeNChar     = 0xef
	typeXML       = 0xf1

	// sizeMax is the size of a type whose values go in chunks.
	sizeMax = 0xffff
	// collation is SQL_Latin1_General_CP1_CI_AS.
	collation = "\x09\x04\xd0\x00\x34"
)

type wireType struct {
	id               byte
	size             int
	precision, scale int
}

var wireTypes = map[string]wireType{
	"bit": {id: typeBit, size: 1}, "uniqueidentifier": {id: typeGUID, size: 16},
	"tinyint": {id: typeInt, size: 1}, "smallint": {id: typeInt, size: 2},
	"int": {id: typeInt, size: 4}, "bigint": {id: typeInt, size: 8},
	"real": {id: typeFloat, size: 4}, "float": {id: typeFloat, size: 8},
	"smallmoney": {id: typeMoney, size: 4, scale: 4}, "money": {id: typeMoney, size: 8, scale: 4},
	"decimal": {id: typeDecimal, size: 17}, "numeric": {id: typeNumeric, size: 17},
	"smalldatetime": {id: typeDateTime, size: 4}, "datetime": {id: typeDateTime, size: 8},
	"date": {id: typeDate}, "time": {id: typeTime, scale: 7},
	"datetime2": {id: typeDateTime2, scale: 7}, "datetimeoffset": {id: typeOffset, scale: 7},
	"binary": {id: typeBinary}, "varbinary": {id: typeVarBinary},
	"char": {id: typeChar}, "varchar": {id: typeVarChar},
	"nchar": {id: typeNChar}, "nvarchar": {id: typeNVarChar},
	"xml": {id: typeXML, size: sizeMax},
}

func parseType(declared string) wireType {
	name, arguments, hasArguments := strings.Cut(strings.TrimSuffix(declared, ")"), "(")
	t, known := wireTypes[name]
	if !known {
		panic("tdstest: unknown type " + declared)
	}
	first, second, _ := strings.Cut(arguments, ",")
	number, _ := strconv.Atoi(first)
	switch {
	case !hasArguments:
	case first == "max":
		t.size = sizeMax
	case t.isDecimal():
		t.precision = number
		t.scale, _ = strconv.Atoi(strings.TrimSpace(second))
	case t.hasClock():
		t.scale = number
	case t.isUnicode():
		t.size = 2 * number
	default:
		t.size = number
	}
	return t
}

func (t wireType) isDecimal() bool { return t.id == typeDecimal || t.id == typeNumeric }
func (t wireType) hasClock() bool  { return t.id >= typeTime && t.id <= typeOffset }
func (t wireType) isUnicode() bool { return t.id >= typeNVarChar }
func (t wireType) isBinary() bool  { return t.id == typeBinary || t.id == typeVarBinary }

// isString reports whether lengths take two bytes, and not one.
func (t wireType) isString() bool { return t.id >= typeVarBinary }

func (t wireType) appendInfo(b []byte) []byte {
	b = append(b, t.id)
	switch {
	case t.id == typeDate:
		return b
	case t.id == typeXML:
		return append(b, 0) // no schema
	case t.hasClock():
		return append(b, byte(t.scale))
	case t.isDecimal():
		return append(b, byte(t.size), byte(t.precision), byte(t.scale))
	case t.isBinary():
		return appendNumber(b, uint64(t.size), 2)
	case t.isString():
		return append(appendNumber(b, uint64(t.size), 2), collation...)
	}
	return append(b, byte(t.size))
}

func (c *cursor) typeInfo() wireType {
	t := wireType{id: byte(c.number(1))}
	switch {
	case t.id == typeDate || t.id == typeNull:
	case t.hasClock():
		t.scale = c.number(1)
	case t.isDecimal():
		t.size, t.precision, t.scale = c.number(1), c.number(1), c.number(1)
	case t.isBinary():
		t.size = c.number(2)
	case t.isString():
		t.size = c.number(2)
		c.take(len(collation))
	default:
		t.size = c.number(1)
	}
	return t
}

// String is the inverse of parseType.
func (t wireType) String() string {
	for name, plain := range wireTypes {
		switch {
		case plain.id != t.id:
		case t.isDecimal():
			return fmt.Sprintf("%s(%d,%d)", name, t.precision, t.scale)
		case t.hasClock():
			return fmt.Sprintf("%s(%d)", name, t.scale)
		case t.size == sizeMax:
			return name + "(max)"
		case t.isUnicode():
			return fmt.Sprintf("%s(%d)", name, t.size/2)
		case t.isString():
			return fmt.Sprintf("%s(%d)", name, t.size)
		case t.size == plain.size:
			return name
		}
	}
	return fmt.Sprintf("type %#x", t.id)
}

func appendNumber(b []byte, n uint64, size int) []byte {
	for i := range size {
		b = append(b, byte(n>>(8*i)))
	}
	return b
}

func appendUTF16(b []byte, text string) []byte {
	for _, r := range text {
		if r > 0xffff {
			high, low := utf16.EncodeRune(r)
			b, r = append(b, byte(high), byte(high>>8)), low
		}
		b = append(b, byte(r), byte(r>>8))
	}
	return b
}

func appendName(b []byte, name string) []byte {
	text := appendUTF16(nil, name)
	return append(append(b, byte(len(text)/2)), text...)
}

func fromUTF16(b []byte) string {
	units := make([]uint16, len(b)/2)
	for i := range units {
		units[i] = uint16(b[2*i]) | uint16(b[2*i+1])<<8
	}
	return string(utf16.Decode(units))
}
