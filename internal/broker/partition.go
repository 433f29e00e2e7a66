package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/segmentio/kafka-go"
)

const (
	fetchBytes = 1 << 20
	// FetchWait is how long the broker holds a fetch that has nothing to return.
	FetchWait = 250 * time.Millisecond
)

// Partition reads and writes records at exact offsets, which the library's Reader and Writer do not. Its requests are retried.
type Partition struct {
	Cluster *Cluster
	Topic   string
	Index   int
}

// Produce waits for all in-sync replicas, and returns the offset of the first record. A retry may have left earlier copies.
func (p Partition) Produce(ctx context.Context, compression kafka.Compression, records func() kafka.RecordReader) (first int64, err error) {
	err = p.Cluster.Retry(ctx, func() error {
		response, err := p.Cluster.Produce(ctx, &kafka.ProduceRequest{
			Topic: p.Topic, Partition: p.Index, RequiredAcks: kafka.RequireAll, Compression: compression, Records: records(),
		})
		if err != nil {
			return err
		}
		first = response.BaseOffset
		return response.Error
	})
	if err != nil {
		return 0, fmt.Errorf("write to topic %s: %w", p.Topic, err)
	}
	return first, nil
}

// Fetched is what one fetch came to.
type Fetched struct {
	// Next is the offset to go on from, and End the partition's.
	Next, End int64
	// Retried says that the brokers were out of reach for a time.
	Retried bool
}

// Fetch passes on some records, which each may keep. Its error is [kafka.OffsetOutOfRange] if the partition does not have that offset.
func (p Partition) Fetch(ctx context.Context, from int64, each func(at int64, key, value []byte) error) (got Fetched, err error) {
	var response *kafka.FetchResponse
	attempts := 0
	err = p.Cluster.Retry(ctx, func() (err error) {
		attempts++
		response, err = p.Cluster.Fetch(ctx, &kafka.FetchRequest{
			Topic: p.Topic, Partition: p.Index, Offset: from, MinBytes: 1, MaxBytes: fetchBytes, MaxWait: FetchWait,
		})
		if err != nil || errors.Is(response.Error, kafka.OffsetOutOfRange) {
			return err
		}
		return response.Error
	})
	if err == nil {
		err = response.Error
	}
	if got = (Fetched{Next: from, Retried: attempts > 1}); err == nil {
		got.End, err = response.HighWatermark, got.read(response.Records, each)
	}
	if err != nil {
		return got, fmt.Errorf("read topic %s at Kafka offset %d: %w", p.Topic, got.Next, err)
	}
	return got, nil
}

func (f *Fetched) read(records kafka.RecordReader, each func(at int64, key, value []byte) error) error {
	for count, from := 0, f.Next; ; count++ {
		record, err := records.ReadRecord()
		if errors.Is(err, io.EOF) {
			if count > 0 && f.Next == from {
				f.Next++ // The batch that had this offset has lost it to compaction.
			}
			return nil
		} else if err != nil {
			return err
		}
		key, keyErr := drain(record.Key)
		value, err := drain(record.Value)
		if err = errors.Join(keyErr, err); err != nil {
			return err
		} else if record.Offset < f.Next {
			continue // Brokers return whole batches.
		} else if err := each(record.Offset, key, value); err != nil {
			return err
		}
		f.Next = record.Offset + 1
	}
}

func drain(content kafka.Bytes) ([]byte, error) {
	if content == nil {
		return nil, nil
	}
	defer content.Close()
	return kafka.ReadAll(content)
}

// First returns the offset of the oldest record.
func (p Partition) First(ctx context.Context) (int64, error) {
	found, err := p.offsets(ctx, kafka.FirstOffsetOf(p.Index))
	return found.FirstOffset, err
}

// End returns the offset of the next record to come.
func (p Partition) End(ctx context.Context) (int64, error) {
	found, err := p.offsets(ctx, kafka.LastOffsetOf(p.Index))
	return found.LastOffset, err
}

func (p Partition) offsets(ctx context.Context, request kafka.OffsetRequest) (found kafka.PartitionOffsets, err error) {
	err = p.Cluster.Retry(ctx, func() error {
		response, err := p.Cluster.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{p.Topic: {request}}})
		if err != nil {
			return err
		}
		for _, found = range response.Topics[p.Topic] {
			return found.Error
		}
		return kafka.UnknownTopicOrPartition
	})
	if err != nil {
		return found, fmt.Errorf("read the offsets of topic %s: %w", p.Topic, err)
	}
	return found, nil
}
