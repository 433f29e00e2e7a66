package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/segmentio/kafka-go"

	"tailrace/internal/broker"
	"tailrace/internal/fault"
	"tailrace/publish"
)

const (
	fetchBytes = 1 << 20
	// fetchWait is how long the broker holds a fetch that has nothing to return.
	fetchWait = 250 * time.Millisecond
)

// partition reads and writes messages at exact offsets, which the library's Reader and Writer do not.
type partition struct {
	cluster *broker.Cluster
	topic   string
	index   int
	// limit is the most bytes that one request carries.
	limit int
}

// produce returns the offset of the first message. A retry may have left earlier copies.
func (p partition) produce(ctx context.Context, messages ...message) (first int64, err error) {
	keys, values := make([][]byte, len(messages)), make([][]byte, len(messages))
	for i := range messages {
		keys[i], values[i] = []byte(messages[i].key), messages[i].encode()
	}
	err = p.cluster.Retry(ctx, func() error {
		batch := make([]kafka.Record, len(messages))
		for i := range batch {
			batch[i] = kafka.Record{Key: kafka.NewBytes(keys[i]), Value: kafka.NewBytes(values[i])}
		}
		response, err := p.cluster.Produce(ctx, &kafka.ProduceRequest{
			Topic: p.topic, Partition: p.index, RequiredAcks: kafka.RequireAll, Compression: kafka.Snappy, Records: kafka.NewRecordReader(batch...),
		})
		if err != nil {
			return err
		}
		first = response.BaseOffset
		return response.Error
	})
	if broker.IsTooLarge(err) {
		return 0, fault.Setting("write to topic %s: raise its max.message.bytes: %w", p.topic, err)
	} else if err != nil {
		return 0, fmt.Errorf("write to topic %s: %w", p.topic, err)
	}
	return first, nil
}

// fetched is the result of one fetch.
type fetched struct {
	messages []message
	// next is the offset to go on from, and end the partition's.
	next, end int64
	// retried says that the brokers were out of reach for a time.
	retried bool
}

// fetch fails with [publish.ErrNotRetained] if the partition does not have that offset.
func (p partition) fetch(ctx context.Context, from int64) (got fetched, err error) {
	var response *kafka.FetchResponse
	attempts := 0
	err = p.cluster.Retry(ctx, func() (err error) {
		attempts++
		response, err = p.cluster.Fetch(ctx, &kafka.FetchRequest{
			Topic: p.topic, Partition: p.index, Offset: from, MinBytes: 1, MaxBytes: fetchBytes, MaxWait: fetchWait,
		})
		if err != nil || errors.Is(response.Error, kafka.OffsetOutOfRange) {
			return err
		}
		return response.Error
	})
	if err == nil && response.Error != nil {
		err = publish.ErrNotRetained
	}
	if got = (fetched{next: from, retried: attempts > 1}); err == nil {
		got.end, err = response.HighWatermark, got.read(response.Records)
	}
	if err != nil {
		return got, fmt.Errorf("read topic %s at Kafka offset %d: %w", p.topic, got.next, err)
	}
	return got, nil
}

func (f *fetched) read(records kafka.RecordReader) error {
	for count := 0; ; count++ {
		record, err := records.ReadRecord()
		if errors.Is(err, io.EOF) {
			if count > 0 && len(f.messages) == 0 {
				f.next++ // The batch that had this offset has lost it to compaction.
			}
			return nil
		} else if err != nil {
			return err
		}
		key, keyErr := drain(record.Key)
		encoded, err := drain(record.Value)
		if err = errors.Join(keyErr, err); err != nil {
			return err
		} else if record.Offset < f.next {
			continue // Brokers return whole batches.
		}
		m := message{key: string(key), at: record.Offset}
		if err := m.decode(encoded); err != nil {
			return err
		}
		f.messages, f.next = append(f.messages, m), m.at+1
	}
}

func drain(content kafka.Bytes) ([]byte, error) {
	if content == nil {
		return nil, nil
	}
	defer content.Close()
	return kafka.ReadAll(content)
}

// bounds returns the offset of the first message, and that of the next to come.
func (p partition) bounds(ctx context.Context) (first, end int64, err error) {
	err = p.cluster.Retry(ctx, func() error {
		response, err := p.cluster.ListOffsets(ctx, &kafka.ListOffsetsRequest{
			Topics: map[string][]kafka.OffsetRequest{p.topic: {kafka.FirstOffsetOf(p.index), kafka.LastOffsetOf(p.index)}},
		})
		if err != nil {
			return err
		}
		for _, found := range response.Topics[p.topic] {
			first, end = found.FirstOffset, found.LastOffset
			return found.Error
		}
		return kafka.UnknownTopicOrPartition
	})
	if err != nil {
		return 0, 0, fmt.Errorf("read the offsets of topic %s: %w", p.topic, err)
	}
	return first, end, nil
}
