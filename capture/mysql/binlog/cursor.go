package binlog

import (
	"bytes"
	"compress/zlib"
	"io"

	"tailrace/internal/dialect/mysql/client"
)

// Unreadable says why an event cannot be turned into rows. Reading it again would not help.
type Unreadable string

func (u Unreadable) Error() string { return string(u) }

const errMalformed = Unreadable("an event in the binlog is malformed")

// cursor reads fields. After it has run out of bytes it yields only zeros.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) fail() { c.rest, c.failed = nil, true }

func (c *cursor) err() error {
	if c.failed {
		return errMalformed
	}
	return nil
}

func (c *cursor) bytes(n int) []byte {
	if uint(n) > uint(len(c.rest)) {
		c.fail()
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) little(size int) (n uint64) {
	for i, b := range c.bytes(size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

func (c *cursor) big(size int) (n uint64) {
	for _, b := range c.bytes(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (c *cursor) signed(size int) int64 {
	unused := 64 - 8*size
	return int64(c.little(size)<<unused) >> unused
}

// counted reads bytes that follow their length.
func (c *cursor) counted(lengthSize int) []byte { return c.bytes(int(c.little(lengthSize))) }

func (c *cursor) packed() int {
	n, rest, ok := client.CutLength(c.rest)
	if c.rest = rest; !ok {
		c.fail()
	}
	return int(n)
}

// inflate reads the rest as MariaDB compresses it: a byte that ends in the size of the length, the length, the stream.
func (c *cursor) inflate(open func(io.Reader) (io.ReadCloser, error)) []byte {
	size := int64(c.big(int(c.little(1) & 7)))
	var plain bytes.Buffer
	stream, err := open(bytes.NewReader(c.bytes(len(c.rest))))
	if err == nil {
		_, err = io.CopyN(&plain, stream, size)
	}
	if err != nil {
		c.fail()
	}
	return plain.Bytes()
}

func (c *cursor) inflateEvent() { c.rest = c.inflate(zlib.NewReader) }
