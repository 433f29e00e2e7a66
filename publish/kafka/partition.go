package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"

	"tailrace/internal/broker"
	"tailrace/internal/fault"
	"tailrace/publish"
)

// partition holds messages.
type partition struct {
	broker.Partition
	// limit is the most bytes that one request carries.
	limit int
}

// produce returns the offset of the first message. A retry may have left earlier copies.
func (p partition) produce(ctx context.Context, messages ...message) (first int64, err error) {
	first, err = p.Produce(ctx, kafka.Snappy, func() kafka.RecordReader {
		batch := make([]kafka.Record, len(messages))
		for i, m := range messages {
			batch[i] = kafka.Record{Key: kafka.NewBytes([]byte(m.key)), Value: kafka.NewBytes(m.encode())}
		}
		return kafka.NewRecordReader(batch...)
	})
	if broker.IsTooLarge(err) {
		return 0, fault.Setting("%w: raise its max.message.bytes", err)
	}
	return first, err
}

type fetched struct {
	broker.Fetched
	messages []message
}

// fetch fails with [publish.ErrNotRetained] if the partition does not have that offset.
func (p partition) fetch(ctx context.Context, from int64) (got fetched, err error) {
	got.Fetched, err = p.Fetch(ctx, from, func(at int64, key, value []byte) error {
		got.messages = append(got.messages, message{key: string(key), at: at})
		return got.messages[len(got.messages)-1].decode(value)
	})
	if errors.Is(err, kafka.OffsetOutOfRange) {
		err = fmt.Errorf("read topic %s at Kafka offset %d: %w", p.Topic, from, publish.ErrNotRetained)
	}
	return got, err
}

// bounds returns the offset of the first message, and that of the next to come.
func (p partition) bounds(ctx context.Context) (first, end int64, err error) {
	if first, err = p.First(ctx); err == nil {
		end, err = p.End(ctx)
	}
	return first, end, err
}
