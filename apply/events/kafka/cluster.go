package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/segmentio/kafka-go"

	"tailrace/internal/fault"
)

// patience outlasts the election of a leader, so that a load need not start again.
const patience = 20 * time.Second

func (c *cluster) retry(ctx context.Context, attempt func() error) error {
	delays := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := classify(attempt())
		if err == nil {
			return struct{}{}, nil
		} else if fault.IsSetting(err) || isAboutRecords(err) {
			return struct{}{}, backoff.Permanent(err)
		}
		c.transport.CloseIdleConnections() // That forgets the leaders too.
		return struct{}{}, err
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(patience))
	return err
}

func isTooLarge(err error) bool {
	return errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
}

func isAboutRecords(err error) bool { return isTooLarge(err) || errors.Is(err, kafka.InvalidRecord) }

// partitionsOf creates the topic if need be.
func (c *cluster) partitionsOf(ctx context.Context, topic string) (count int, err error) {
	describe := func() error {
		metadata, err := c.client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{topic}})
		if err != nil {
			return err
		} else if len(metadata.Topics) == 0 {
			return kafka.UnknownTopicOrPartition
		} else if count, err = len(metadata.Topics[0].Partitions), metadata.Topics[0].Error; err == nil && count == 0 {
			return kafka.LeaderNotAvailable
		}
		return err
	}
	err = c.retry(ctx, func() error {
		if err := describe(); !errors.Is(err, kafka.UnknownTopicOrPartition) {
			return err
		}
		created, err := c.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{
			Topics: []kafka.TopicConfig{{Topic: topic, NumPartitions: c.partitions, ReplicationFactor: c.replicas}},
		})
		if err != nil {
			return err
		} else if err := created.Errors[topic]; err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
			return fmt.Errorf("create it, or allow Tailrace to: %w", err)
		}
		return describe()
	})
	if err != nil {
		return 0, fmt.Errorf("topic %s: %w", topic, err)
	}
	return count, nil
}

// usedPartitions lists those that were ever written to.
func (c *cluster) usedPartitions(ctx context.Context, t *topic) (used []int, err error) {
	var requests []kafka.OffsetRequest
	for _, partition := range t.partitions {
		requests = append(requests, kafka.LastOffsetOf(partition))
	}
	err = c.retry(ctx, func() error {
		used = nil
		ends, err := c.client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{t.name: requests}})
		if err != nil {
			return err
		}
		for _, end := range ends.Topics[t.name] {
			if end.Error != nil {
				return end.Error
			} else if end.LastOffset != 0 {
				used = append(used, end.Partition)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the offsets of topic %s: %w", t.name, err)
	}
	return used, nil
}
