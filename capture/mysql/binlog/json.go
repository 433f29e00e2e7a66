package binlog

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"
)

// The types of MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

const maxJSONDepth = 200

// jsonPrinter prints a document as the server does.
type jsonPrinter struct {
	out       []byte
	pointZero bool
	// limit keeps a damaged document, whose values overlap, from growing without end.
	limit  int
	failed bool
}

func appendJSON(dst, stored []byte, pointZero bool) ([]byte, error) {
	if len(stored) == 0 {
		return append(dst, "null"...), nil
	}
	p := jsonPrinter{out: dst, pointZero: pointZero, limit: len(dst) + 16*len(stored) + 64}
	if p.value(stored[0], stored[1:], 0); p.failed {
		return nil, errMalformed
	}
	return p.out, nil
}

func (p *jsonPrinter) value(code byte, data []byte, depth int) {
	c := cursor{rest: data}
	switch code {
	case jsonSmallObject, jsonLargeObject, jsonSmallArray, jsonLargeArray:
		p.container(&c, code, depth+1)
	case jsonLiteral:
		p.out = append(p.out, [...]string{"null", "true", "false"}[c.little(1)%3]...)
	case jsonInt16, jsonInt32, jsonInt64:
		p.out = strconv.AppendInt(p.out, c.signed(2<<((code-jsonInt16)/2)), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		p.out = strconv.AppendUint(p.out, c.little(2<<((code-jsonUint16)/2)), 10)
	case jsonDouble:
		p.double(math.Float64frombits(c.little(8)))
	case jsonString:
		p.quoted(jsonBytes(&c))
	case jsonOpaque:
		p.opaque(byte(c.little(1)), jsonBytes(&c))
	default:
		c.fail()
	}
	p.failed = p.failed || c.failed || len(p.out) > p.limit
}

func jsonBytes(c *cursor) []byte {
	length, size := binary.Uvarint(c.rest)
	if size <= 0 {
		c.fail()
	}
	c.bytes(size)
	return c.bytes(int(length))
}

// container reads the count, the size, an entry for each key and one for each
// value. An entry holds an offset from the start, or a value that fits in its place.
func (p *jsonPrinter) container(c *cursor, code byte, depth int) {
	whole, width, brackets := c.rest, 2<<(code&1), "[]"
	at := func(offset uint64) []byte { return whole[min(offset, uint64(len(whole))):] }
	count := int(c.little(width))
	c.bytes(width)
	var keys cursor
	if code <= jsonLargeObject {
		keys.rest, brackets = c.bytes(count*(width+2)), "{}"
	}
	if depth > maxJSONDepth {
		c.fail()
	}
	p.out = append(p.out, brackets[0])
	for i := 0; i < count && !c.failed && !p.failed; i++ {
		if i > 0 {
			p.out = append(p.out, ", "...)
		}
		if code <= jsonLargeObject {
			key := cursor{rest: at(keys.little(width))}
			p.quoted(key.bytes(int(keys.little(2))))
			p.out, p.failed = append(p.out, ": "...), key.failed
		}
		if inner := byte(c.little(1)); inner >= jsonLiteral && (inner <= jsonUint16 || inner <= jsonUint32 && width == 4) {
			p.value(inner, c.bytes(width), depth)
		} else {
			p.value(inner, at(c.little(width)), depth)
		}
	}
	p.out = append(p.out, brackets[1])
}

func (p *jsonPrinter) double(f float64) {
	start := len(p.out)
	if size := math.Abs(f); size == 0 || size >= 1e-15 && size < 1e15 || size >= 1e15 && f != math.Trunc(f) {
		if p.out = strconv.AppendFloat(p.out, f, 'f', -1, 64); p.pointZero && f == math.Trunc(f) {
			p.out = append(p.out, ".0"...)
		}
		return
	}
	p.out = strconv.AppendFloat(p.out, f, 'e', -1, 64)
	if plus := bytes.LastIndexByte(p.out[start:], '+'); plus >= 0 {
		p.out = append(p.out[:start+plus], p.out[start+plus+1:]...)
	}
}

func (p *jsonPrinter) quoted(text []byte) {
	p.out = append(p.out, '"')
	for i, b := range text {
		if b >= ' ' && b != '"' && b != '\\' {
			p.out = append(p.out, b)
		} else if short := strings.IndexByte("\"\\\b\f\n\r\t", b); short >= 0 {
			p.out = append(p.out, '\\', `"\bfnrt`[short])
		} else {
			p.out = hex.AppendEncode(append(p.out, `\u00`...), text[i:i+1])
		}
	}
	p.out = append(p.out, '"')
}

// opaque prints a value of one of the server's own types.
func (p *jsonPrinter) opaque(code byte, data []byte) {
	c := cursor{rest: data}
	if code == wire.MYSQL_TYPE_NEWDECIMAL {
		precision, scale := int(c.little(1)), int(c.little(1))
		p.out = appendDecimal(p.out, &c, max(precision, scale), scale)
		p.failed = p.failed || c.failed
		return
	}
	p.out = append(p.out, '"')
	switch code {
	case wire.MYSQL_TYPE_DATE:
		year, month, day := packed(c.little(8)).date()
		p.out = appendDate(p.out, year, month, day)
	case wire.MYSQL_TYPE_TIME:
		p.out = appendTime(p.out, packed(c.little(8)), 6)
	case wire.MYSQL_TYPE_DATETIME, wire.MYSQL_TYPE_TIMESTAMP:
		p.out = appendDateTime(p.out, packed(c.little(8)), 6)
	default:
		const lineBytes = 57
		p.out = append(strconv.AppendUint(append(p.out, "base64:type"...), uint64(code), 10), ':')
		for ; len(data) > lineBytes; data = data[lineBytes:] {
			p.out = append(base64.StdEncoding.AppendEncode(p.out, data[:lineBytes]), `\n`...)
		}
		p.out = base64.StdEncoding.AppendEncode(p.out, data)
	}
	p.out, p.failed = append(p.out, '"'), p.failed || c.failed
}
