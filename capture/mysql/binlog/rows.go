package binlog

import (
	"math"
	"math/bits"

	"github.com/go-mysql-org/go-mysql/replication"

	"tailrace/change"
)

// Rows is a row event, read from its start to its end.
type Rows struct {
	// Unchecked says that foreign keys did not act.
	Unchecked bool
	cursor
	width int
	// present has a bit for each column in the next image, and following in the one after it.
	present, following []byte
}

// Rows reads the head of a row event.
func (e *Event) Rows() (Rows, error) {
	r := Rows{cursor: cursor{rest: e.Body}}
	r.bytes(6)
	r.Unchecked = r.little(2)&replication.NO_FOREIGN_KEY_CHECKS_F != 0
	compressed := e.Code >= replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1
	if e.Code >= replication.WRITE_ROWS_EVENTv2 && !compressed {
		r.bytes(int(r.little(2)) - 2)
	}
	r.width = r.packed()
	r.present = r.bytes((r.width + 7) / 8)
	if r.following = r.present; e.Type == Update {
		r.following = r.bytes(len(r.present))
	}
	if compressed {
		r.inflateEvent()
	}
	return r, r.err()
}

// More reports whether an image is left.
func (r *Rows) More() bool { return len(r.rest) > 0 }

// Decoder reads the rows of one table.
type Decoder struct {
	fields  []field
	columns int
	// MariaDB prints -0 as 0, and MySQL 8 prints a whole double in JSON with ".0".
	unsignedZero, pointZero bool
	// text holds a value on its way from the binlog's form to the canonical one.
	text []byte
}

// Image is one state of a row.
type Image struct {
	Row change.Row
	// Partial says that some cells are absent.
	Partial bool
	// Historic says that it is a past version in a system-versioned table, which queries do not see.
	Historic bool
}

// Next reads one image, and reuses image's row for it. An update has two for each row.
func (d *Decoder) Next(r *Rows, image *Image) error {
	if r.width != len(d.fields) {
		return errMismatch
	}
	present := r.present
	r.present, r.following = r.following, r.present
	nulls, sent := r.bytes((countBits(present, r.width)+7)/8), 0
	if r.failed || len(nulls) == 0 {
		return errMalformed
	}
	*image = Image{Row: change.BeginRow(image.Row[:0], d.columns)}
	for i := range d.fields {
		f, cell := &d.fields[i], change.Absent
		if hasBit(present, i) {
			cell = nil
			if sent++; hasBit(nulls, sent-1) {
				cell = change.Null
			}
		} else if f.rowEnd {
			return Unreadable("a row of a system-versioned table was logged without its period: set binlog_row_image=FULL")
		} else if f.column != nil {
			image.Partial = true
		}
		if cell == nil {
			if err := d.readValue(r, f, image); err != nil {
				return err
			}
		} else if f.column != nil {
			image.Row = append(image.Row, cell...)
		}
	}
	return nil
}

func (d *Decoder) readValue(r *Rows, f *field, image *Image) (err error) {
	size := f.size
	if f.counted {
		size = int(r.little(size))
	}
	stored := r.bytes(size)
	if r.failed {
		return errMalformed
	}
	if f.rowEnd {
		// A current row ends with the last TIMESTAMP, which MariaDB 11.5 moved from 2038 to 2106.
		c := cursor{rest: stored}
		seconds := c.big(4)
		image.Historic = seconds != math.MaxInt32 && seconds != math.MaxUint32 || c.big(3) != 999_999
	}
	if f.column != nil {
		image.Row, err = d.appendCell(image.Row, f, stored)
	}
	return err
}

func hasBit(bitmap []byte, i int) bool { return bitmap[i/8]&(1<<(i%8)) != 0 }

func countBits(bitmap []byte, width int) (count int) {
	for i, b := range bitmap {
		if used := width - 8*i; used < 8 {
			b &= 1<<used - 1
		}
		count += bits.OnesCount8(b)
	}
	return count
}
