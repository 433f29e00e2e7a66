package binlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"tailrace/change"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
)

const sampleTable = "CREATE TABLE t (a bigint unsigned, b decimal(5,2), c char(2) CHARSET latin1, d datetime(2), e time(1), " +
	"f json, g set('x','y'), h inet6, i blob, j timestamp(3) NULL) CHARSET utf8mb4"

var (
	sampleMap = []byte("\x01\x00\x00\x00\x00\x00\x00\x00\x01d\x00\x01t\x00" + "\x0a\x08\xf6\xfe\x12\x13\xf5\xfe\xfe\x8c\x11" +
		"\x0d\x05\x02\xfe\x02\x02\x01\x04\xf8\x01\xfe\x10\x02\x03" + "\xff\x03" + "\x05\x05\x02\x01x\x01y")
	sampleRows = []byte("\x01\x00\x00\x00\x00\x00\x00\x00\x0a\xff\x03" + "\x00\x00" + "\xff\xff\xff\xff\xff\xff\xff\xff" + "\x7f\xfe\xcd" + "\x01a" +
		"\x99\xa5\x44\x31\x05\x32" + "\x7f\xff\xfe\xce" + "\x08\x00\x00\x00\x02\x01\x00\x07\x00\x05\x07\x00" + "\x03" + "\x02\x00\x01" +
		"\x02\x00\x00z" + "\x00\x00\x00\x01\x00\x0a")
)

func sampleDecoder(t testing.TB, tableMap []byte) (*Decoder, error) {
	table, err := schema.ParsePrinted(sampleTable, schema.Session{})
	if err != nil {
		t.Fatal(err)
	}
	layout, err := (&Event{Body: tableMap}).TableMap()
	if err != nil {
		return nil, err
	}
	unchanged := func(_ string, character []byte) (string, error) { return string(character), nil }
	return layout.Decoder(table, &client.Server{}, &Charsets{Convert: unchanged})
}

func TestDecodingAllocatesNothing(t *testing.T) {
	decoder, err := sampleDecoder(t, sampleMap)
	if err != nil {
		t.Fatal(err)
	}
	event := Event{Type: Insert, Code: replication.WRITE_ROWS_EVENTv1, Body: sampleRows}
	var image Image
	if allocations := testing.AllocsPerRun(10, func() {
		rows, err := event.Rows()
		if err != nil || decoder.Next(&rows, &image) != nil || rows.More() {
			t.Fatal("the row was not read")
		}
	}); allocations > 0 {
		t.Errorf("a row takes %v allocations", allocations)
	}
	want := []string{
		"18446744073709551615", "-1.50", "a", "2020-01-02 03:04:05.5", "-00:00:01.5", "[7]", "x,y", "1::", `\x7a`, "1970-01-01 00:00:01.001+00",
	}
	for i, cell := range image.Row.Cells(nil) {
		if got := string(change.AppendText(nil, decoder.fields[i].kind, cell.Value())); got != want[i] {
			t.Errorf("column %d is %s, want %s", i, got, want[i])
		}
	}
}

func TestOffsetsContinuePast4GiB(t *testing.T) {
	for _, c := range []struct {
		event        Event
		before, want uint64
	}{
		{Event{end: 10, size: 20}, math.MaxUint32 - 9, 1<<32 + 10},
		{Event{size: 20}, 100, 120},
		{Event{Code: replication.HEARTBEAT_EVENT, end: 10}, 1<<32 + 10, 1<<32 + 10},
		{Event{Type: Format, size: 250}, 900, 900},
	} {
		if got := c.event.Advance(c.before); got != c.want {
			t.Errorf("%+v leads from %d to %d, want %d", c.event, c.before, got, c.want)
		}
	}
}

func framed(code replication.EventType, body []byte) []byte {
	raw := append(make([]byte, headerSize), body...)
	raw[4] = byte(code)
	binary.LittleEndian.PutUint32(raw[9:], uint32(len(raw)+checksumSize))
	return binary.LittleEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
}

func TestDamageFailsTheChecksum(t *testing.T) {
	raw, parser := framed(replication.WRITE_ROWS_EVENTv1, sampleRows), Parser{checksums: true}
	if _, err := parser.Parse(raw, new(Event)); err != nil {
		t.Fatal(err)
	}
	raw[headerSize+15]++
	if _, err := parser.Parse(raw, new(Event)); !errors.Is(err, ErrChecksum) {
		t.Errorf("a damaged event gave %v", err)
	}
}

// No bytes may cause a panic, an endless loop or a row that is not well formed.
func FuzzEvents(f *testing.F) {
	for code, kind := range types {
		if kind != Unknown && kind != Idle {
			f.Add(sampleMap, byte(code), sampleRows)
		}
	}
	f.Fuzz(func(t *testing.T, tableMap []byte, code byte, body []byte) {
		var event Event
		_, _ = new(Parser).Parse(body, &event)
		if _, err := (&Parser{checksums: true}).Parse(framed(replication.EventType(code), body), &event); err != nil {
			t.Fatal(err)
		}
		event.Rotation()
		_, _ = event.Group()
		_, _ = event.Statement()
		_, _, _ = event.Prepared()
		_ = event.Unpack(func(*Event) error { return nil })
		decoder, err := sampleDecoder(t, tableMap)
		if err != nil {
			return
		}
		var image Image
		for rows, err := event.Rows(); err == nil && rows.More() && decoder.Next(&rows, &image) == nil; {
			for i, cell := range image.Row.Cells(nil) {
				if cell.HasValue() {
					change.AppendText(nil, decoder.fields[i].kind, cell.Value())
				}
			}
		}
	})
}
