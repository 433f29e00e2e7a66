package tdstest

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"time"
)

// cursor is the unread rest of a message.
type cursor []byte

func (c *cursor) take(size int) []byte {
	taken := (*c)[:size:size]
	*c = (*c)[size:]
	return taken
}

func (c *cursor) number(size int) (n int) {
	for i, b := range c.take(size) {
		n |= int(b) << (8 * i)
	}
	return n
}

func (c *cursor) signed(size int) int64 {
	unused := 64 - 8*size
	return int64(c.number(size)) << unused >> unused
}

func (c *cursor) name() string { return fromUTF16(c.take(2 * c.number(1))) }

func (c *cursor) afterHeaders() *cursor {
	c.take(c.number(4) - 4)
	return c
}

// call reads an RPC request. Of sp_executesql it returns the statement.
func (c *cursor) call() (statement string, args []Value, err error) {
	const byNumber, maxParameters = 0xffff, 2100
	length := c.number(2)
	if length == byNumber {
		c.take(2)
	} else {
		statement = "EXEC " + fromUTF16(c.take(2*length))
	}
	for c.take(2); len(*c) > 0; {
		c.name()
		c.take(1)
		value, err := c.value(c.typeInfo())
		if err != nil {
			return "", nil, err
		}
		args = append(args, value)
	}
	if len(args) > maxParameters {
		return "", nil, Error{Number: 8003, Message: "The incoming request has too many parameters."}
	}
	if length == byNumber {
		statement, _ = args[0].(string)
		args = args[2:]
	}
	return statement, args, nil
}

func (c *cursor) bulkRows() (columns []Column, rows [][]Value, err error) {
	c.take(1)
	types := make([]wireType, c.number(2))
	for i := range types {
		c.take(6)
		types[i] = c.typeInfo()
		columns = append(columns, Column{Name: c.name(), Type: types[i].String()})
	}
	for c.number(1) == tokenRow {
		row := make([]Value, len(types))
		for i, t := range types {
			if row[i], err = c.value(t); err != nil {
				return nil, nil, err
			}
		}
		rows = append(rows, row)
	}
	return columns, rows, nil
}

func (c *cursor) value(t wireType) (Value, error) {
	content := cursor{}
	switch {
	case t.id == typeNull:
		return nil, nil
	case t.size == sizeMax:
		if c.signed(8) == -1 {
			return nil, nil
		}
		for size := c.number(4); size > 0; size = c.number(4) {
			content = append(content, c.take(size)...)
		}
	case t.isString():
		size := c.number(2)
		if size == math.MaxUint16 {
			return nil, nil
		} else if size > t.size {
			return nil, Error{Number: 4815, Message: "Received an invalid column length from the bcp client."}
		}
		content = c.take(size)
	default:
		if content = c.take(c.number(1)); len(content) == 0 {
			return nil, nil
		}
	}
	return content.decode(t)
}

func (c cursor) decode(t wireType) (Value, error) {
	switch {
	case t.isUnicode():
		return fromUTF16(c), nil
	case t.isBinary():
		return []byte(c), nil
	case t.isString():
		return string(c), nil
	case t.id == typeBit:
		return c[0] != 0, nil
	case t.id == typeInt && len(c) == 1:
		return int64(c[0]), nil
	case t.id == typeInt:
		return c.signed(len(c)), nil
	case t.id == typeFloat && len(c) == 4:
		return float64(math.Float32frombits(uint32(c.number(4)))), nil
	case t.id == typeFloat:
		return math.Float64frombits(uint64(c.number(8))), nil
	case t.id == typeGUID:
		id := swapGUID(c)
		return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), nil
	case t.id == typeMoney && len(c) == 8:
		return scaled(big.NewInt(c.signed(4)<<32|int64(c.number(4))), 4), nil
	case t.id == typeMoney:
		return scaled(big.NewInt(c.signed(4)), 4), nil
	case t.isDecimal():
		slices.Reverse(c[1:])
		unscaled := new(big.Int).SetBytes(c[1:])
		if len(unscaled.String()) > t.precision {
			return nil, Error{Number: 4816, Message: "Invalid column type from bcp client."}
		} else if c[0] == 0 {
			unscaled.Neg(unscaled)
		}
		return scaled(unscaled, t.scale), nil
	case t.hasClock() || t.id == typeDate || t.id == typeDateTime:
		return c.time(t), nil
	}
	return nil, fmt.Errorf("cannot read a value of %s", t)
}

func scaled(unscaled *big.Int, scale int) string {
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return new(big.Rat).SetFrac(unscaled, divisor).FloatString(scale)
}

func (c cursor) time(t wireType) time.Time {
	if t.id == typeDateTime && len(c) == 4 {
		return time.Date(1900, 1, 1+c.number(2), 0, c.number(2), 0, 0, time.UTC)
	} else if t.id == typeDateTime {
		return time.Date(1900, 1, 1+int(c.signed(4)), 0, 0, 0, c.number(4)*1e7/3, time.UTC).Round(time.Millisecond)
	}
	var at time.Time
	if t.hasClock() {
		at = at.Add(time.Duration(c.number(t.clockSize())) * t.tick())
	}
	if t.id != typeTime {
		at = at.AddDate(0, 0, c.number(3))
	}
	if t.id == typeOffset {
		at = at.In(time.FixedZone("", 60*int(c.signed(2))))
	}
	return at
}
