package kafka

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/segmentio/kafka-go"

	"tailrace/apply/events"
	"tailrace/apply/events/debezium"
	"tailrace/change"
	"tailrace/internal/broker"
)

// requestBytes is well under the brokers' default limit of 1 MB.
const requestBytes = 900_000

// recordOverhead is about what Kafka adds to a key and value.
const recordOverhead = 16

// batch is what waits to be sent to one partition.
type batch struct {
	to      *partition
	arena   []byte
	records []record
}

// record's key and value are in its batch's arena. Neither is ever empty, so empty means null.
type record struct {
	key, value, end int
	headers         []kafka.Header
	offset          change.Offset
}

func (b *batch) add(message *debezium.Message, offset change.Offset) (size int) {
	r := record{key: len(b.arena), value: len(b.arena) + len(message.Key), offset: offset}
	b.arena = append(append(b.arena, message.Key...), message.Value...)
	for _, header := range message.Headers {
		r.headers = append(r.headers, kafka.Header{Key: header.Key, Value: slices.Clone(header.Value)})
	}
	r.end = len(b.arena)
	b.records = append(b.records, r)
	return r.size()
}

func (r *record) size() int { return r.end - r.key + recordOverhead*(1+8*len(r.headers)) }

// send has one request in flight, so that a retry can repeat records but not reorder them.
func (c *cluster) send(ctx context.Context, b *batch) error {
	for rest, limit := b.records, requestBytes; len(rest) > 0; {
		count, size := 1, rest[0].size()
		for ; count < len(rest) && size+rest[count].size() <= limit; count++ {
			size += rest[count].size()
		}
		switch err := c.produce(ctx, b, rest[:count]); {
		case err == nil:
			rest = rest[count:]
		case broker.IsAboutRecords(err) && count > 1:
			limit = size / 2
		case broker.IsTooLarge(err):
			return fmt.Errorf("%w: the record for offset %d has %d bytes, more than topic %s takes: raise its max.message.bytes or set compression, and start again",
				events.ErrRefused, rest[0].offset, size, b.to.Topic)
		case broker.IsAboutRecords(err):
			return fmt.Errorf("%w: topic %s finds the record for offset %d invalid; a table without a key needs a topic that is not compacted: %w",
				events.ErrRefused, b.to.Topic, rest[0].offset, err)
		default:
			return err
		}
	}
	return nil
}

func (c *cluster) produce(ctx context.Context, b *batch, records []record) error {
	first, err := b.to.Produce(ctx, c.compression, func() kafka.RecordReader { return &recordReader{arena: b.arena, rest: records} })
	if err == nil {
		err = b.to.follow(ctx, first)
	}
	if err == nil {
		b.to.trail.End, b.to.trail.Newest = first+int64(len(records)), records[len(records)-1].offset
	}
	return err
}

// recordReader gives records to the library without allocating.
type recordReader struct {
	arena      []byte
	rest       []record
	current    kafka.Record
	key, value field
}

type field struct{ bytes.Reader }

func (*field) Close() error { return nil }

func (f *field) of(content []byte) kafka.Bytes {
	if len(content) == 0 {
		return nil
	}
	f.Reset(content)
	return f
}

func (r *recordReader) ReadRecord() (*kafka.Record, error) {
	if len(r.rest) == 0 {
		return nil, io.EOF
	}
	next := &r.rest[0]
	r.current = kafka.Record{Key: r.key.of(r.arena[next.key:next.value]), Value: r.value.of(r.arena[next.value:next.end]), Headers: next.headers}
	r.rest = r.rest[1:]
	return &r.current, nil
}
