package binlog

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"io"
	"math"
	"net/netip"
	"strconv"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/change"
)

// appendCell yields the very cell that a load makes of the value. Where the
// server's printing matters, it prints likewise and parses that.
func (d *Decoder) appendCell(dst []byte, f *field, stored []byte) ([]byte, error) {
	c := cursor{rest: stored}
	switch f.code {
	case wire.MYSQL_TYPE_TINY, wire.MYSQL_TYPE_SHORT, wire.MYSQL_TYPE_INT24, wire.MYSQL_TYPE_LONG, wire.MYSQL_TYPE_LONGLONG:
		if f.column.Unsigned {
			return d.appendUnsigned(dst, f.kind, c.little(f.size))
		}
		return change.AppendInt(dst, f.kind, c.signed(f.size)), nil
	case wire.MYSQL_TYPE_BIT:
		return d.appendUnsigned(dst, f.kind, c.big(f.size))
	case wire.MYSQL_TYPE_YEAR:
		if stored[0] == 0 {
			return change.AppendInt(dst, f.kind, 0), nil
		}
		return change.AppendInt(dst, f.kind, 1900+int64(stored[0])), nil
	case wire.MYSQL_TYPE_FLOAT:
		return d.appendFloat(dst, f.kind, float64(math.Float32frombits(uint32(c.little(4))))), nil
	case wire.MYSQL_TYPE_DOUBLE:
		return d.appendFloat(dst, f.kind, math.Float64frombits(c.little(8))), nil
	case wire.MYSQL_TYPE_NEWDECIMAL:
		return d.appendPrinted(dst, f.kind, appendDecimal(d.text[:0], &c, f.limit, f.scale))
	case wire.MYSQL_TYPE_DATE:
		date := c.little(3)
		return d.appendPrinted(dst, f.kind, appendDate(d.text[:0], date>>9, date>>5&15, date&31))
	case wire.MYSQL_TYPE_DATETIME2:
		return d.appendPrinted(dst, f.kind, appendDateTime(d.text[:0], readPacked(&c, 5), f.scale))
	case wire.MYSQL_TYPE_TIME2:
		return change.AppendInterval(dst, 0, 0, readPacked(&c, 3).duration()), nil
	case wire.MYSQL_TYPE_TIMESTAMP2:
		micros := c.big(4)*1e6 + fractionMicros(c.big(f.size-4), f.size-4)
		if micros == 0 {
			return d.appendPrinted(dst, f.kind, appendDateTime(d.text[:0], 0, f.scale))
		}
		return change.AppendInt(dst, f.kind, int64(micros)-change.EpochMicros), nil
	default:
		dst, start := change.BeginCell(dst)
		dst, err := d.appendString(dst, f, stored)
		if err != nil {
			return nil, err
		}
		return change.EndCell(dst, start), nil
	}
}

func (d *Decoder) appendFloat(dst []byte, kind change.Kind, f float64) []byte {
	if f == 0 && d.unsignedZero {
		f = 0
	}
	return change.AppendFloat(dst, kind, f)
}

func (d *Decoder) appendUnsigned(dst []byte, kind change.Kind, n uint64) ([]byte, error) {
	if kind == change.Decimal {
		return d.appendPrinted(dst, kind, strconv.AppendUint(d.text[:0], n, 10))
	}
	return change.AppendInt(dst, kind, int64(n)), nil
}

func (d *Decoder) appendPrinted(dst []byte, kind change.Kind, text []byte) ([]byte, error) {
	d.text = text
	dst, err := change.AppendParsed(dst, kind, text)
	if err != nil {
		return nil, errMalformed
	}
	return dst, nil
}

func (d *Decoder) appendString(dst []byte, f *field, stored []byte) ([]byte, error) {
	c := cursor{rest: stored}
	switch f.code {
	case wire.MYSQL_TYPE_JSON:
		return appendJSON(dst, stored, d.pointZero)
	case wire.MYSQL_TYPE_ENUM:
		if ordinal := c.little(f.size); ordinal > 0 {
			return f.appendLabel(dst, ordinal-1)
		}
		return dst, nil
	case wire.MYSQL_TYPE_SET:
		return f.appendMembers(dst, c.little(f.size))
	case wire.MYSQL_TYPE_STRING:
		return f.appendPadded(dst, stored)
	case typeCompressedBlob, typeCompressedVarchar:
		if stored = inflateValue(&c); c.failed {
			return nil, errMalformed
		}
	}
	return f.charset.Append(dst, stored)
}

func inflateValue(c *cursor) []byte {
	const noWrapper = 8
	switch {
	case len(c.rest) == 0:
		return nil
	case c.rest[0] == 0:
		return c.rest[1:]
	case c.rest[0]&noWrapper != 0:
		return c.inflate(func(r io.Reader) (io.ReadCloser, error) { return flate.NewReader(r), nil })
	default:
		return c.inflate(zlib.NewReader)
	}
}

func (f *field) appendLabel(dst []byte, index uint64) ([]byte, error) {
	if index >= uint64(len(f.column.Labels)) {
		return nil, errMismatch
	}
	switch label := f.column.Labels[index]; {
	case !f.column.Doubtful(label):
		return append(dst, label...), nil
	case index < uint64(len(f.labels)):
		return f.charset.Append(dst, f.labels[index])
	default:
		return nil, Unreadable("a label of column " + f.column.Name + " has a question mark, which the catalog also prints for an emoji: " +
			"set binlog_row_metadata=FULL")
	}
}

func (f *field) appendMembers(dst []byte, members uint64) (_ []byte, err error) {
	start := len(dst)
	for i := uint64(0); members>>i != 0 && err == nil; i++ {
		if members>>i&1 == 0 {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst, err = f.appendLabel(dst, i)
	}
	return dst, err
}

// appendPadded restores the trailing zeros that the binlog leaves out of binary values.
func (f *field) appendPadded(dst, stored []byte) ([]byte, error) {
	start := len(dst)
	if f.column.Base == "char" {
		dst, err := f.charset.Append(dst, stored)
		if err != nil {
			return nil, err
		}
		return dst[:start+len(bytes.TrimRight(dst[start:], " "))], nil
	}
	if len(stored) > f.limit {
		return nil, errMalformed
	}
	dst = append(append(dst, stored...), make([]byte, f.limit-len(stored))...)
	switch f.column.Base {
	case "inet4":
		return netip.AddrFrom4([4]byte(dst[start:])).AppendTo(dst[:start]), nil
	case "inet6":
		return appendInet6(dst[:start], [16]byte(dst[start:])), nil
	default:
		return dst, nil
	}
}

// appendInet6 prints as MariaDB does, which shortens even a single group of zeros.
func appendInet6(dst []byte, address [16]byte) []byte {
	group := func(i int) uint64 { return uint64(address[2*i])<<8 | uint64(address[2*i+1]) }
	gap, gapSize := -1, 0
	for i, run := 0, 0; i < 8; i++ {
		if run++; group(i) != 0 {
			run = 0
		} else if run > gapSize {
			gap, gapSize = i+1-run, run
		}
	}
	for i := 0; i < 8; i++ {
		switch {
		case i == gap:
			if i == 0 {
				dst = append(dst, ':')
			}
			dst, i = append(dst, ':'), i+gapSize-1
		case i == 6 && gap == 0 && (gapSize == 6 || gapSize == 5 && group(5) == 0xffff):
			return netip.AddrFrom4([4]byte(address[12:])).AppendTo(dst)
		default:
			if dst = strconv.AppendUint(dst, group(i), 16); i < 7 {
				dst = append(dst, ':')
			}
		}
	}
	return dst
}
