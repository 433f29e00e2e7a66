package kafka

import (
	"context"
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"
)

// The library has no DeleteRecords, but takes the definitions of further requests.
func init() { protocol.Register(&deleteRequest{}, &deleteResponse{}) }

type deleteRequest struct {
	Topics    []deleteTopic `kafka:"min=v0,max=v1"`
	TimeoutMs int32         `kafka:"min=v0,max=v1"`
}

type deleteTopic struct {
	Name       string            `kafka:"min=v0,max=v1"`
	Partitions []deletePartition `kafka:"min=v0,max=v1"`
}

type deletePartition struct {
	Index  int32 `kafka:"min=v0,max=v1"`
	Before int64 `kafka:"min=v0,max=v1"`
}

func (*deleteRequest) ApiKey() protocol.ApiKey { return protocol.DeleteRecords }

// Broker is the one that takes the partition's records.
func (r *deleteRequest) Broker(cluster protocol.Cluster) (protocol.Broker, error) {
	topic := produce.RequestTopic{Topic: r.Topics[0].Name, Partitions: []produce.RequestPartition{{Partition: r.Topics[0].Partitions[0].Index}}}
	return (&produce.Request{Topics: []produce.RequestTopic{topic}}).Broker(cluster)
}

type deleteResponse struct {
	ThrottleMs int32 `kafka:"min=v0,max=v1"`
	Topics     []struct {
		Name       string `kafka:"min=v0,max=v1"`
		Partitions []struct {
			Index     int32 `kafka:"min=v0,max=v1"`
			First     int64 `kafka:"min=v0,max=v1"`
			ErrorCode int16 `kafka:"min=v0,max=v1"`
		} `kafka:"min=v0,max=v1"`
	} `kafka:"min=v0,max=v1"`
}

func (*deleteResponse) ApiKey() protocol.ApiKey { return protocol.DeleteRecords }

func (p partition) deleteBefore(ctx context.Context, offset int64) error {
	err := p.Cluster.Retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, p.Cluster.Timeout)
		defer cancel()
		response, err := p.Cluster.Transport.RoundTrip(ctx, p.Cluster.Addr, &deleteRequest{
			Topics:    []deleteTopic{{Name: p.Topic, Partitions: []deletePartition{{Index: int32(p.Index), Before: offset}}}},
			TimeoutMs: int32(p.Cluster.Timeout.Milliseconds() / 2),
		})
		if err != nil {
			return err
		}
		for _, topic := range response.(*deleteResponse).Topics {
			for _, found := range topic.Partitions {
				// A broker may say that of records that are gone already.
				if code := kafka.Error(found.ErrorCode); code != 0 && code != kafka.OffsetOutOfRange {
					return code
				}
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("delete old records of topic %s: %w", p.Topic, err)
	}
	return nil
}
