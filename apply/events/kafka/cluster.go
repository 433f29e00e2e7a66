package kafka

import (
	"context"
	"fmt"

	"github.com/segmentio/kafka-go"
)

// partitionsOf creates the topic if need be.
func (c *cluster) partitionsOf(ctx context.Context, topic string) (int, error) {
	return c.Ensure(ctx, kafka.TopicConfig{Topic: topic, NumPartitions: c.partitions})
}

// usedPartitions lists those that were ever written to.
func (c *cluster) usedPartitions(ctx context.Context, t *topic) (used []int, err error) {
	var requests []kafka.OffsetRequest
	for _, partition := range t.partitions {
		requests = append(requests, kafka.LastOffsetOf(partition))
	}
	err = c.Retry(ctx, func() error {
		used = nil
		ends, err := c.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{t.name: requests}})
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
