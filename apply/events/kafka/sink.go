package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"tailrace/apply/events"
	"tailrace/apply/events/debezium"
	"tailrace/change"
)

const (
	// waveBytes is how much is encoded while as much again is being sent.
	waveBytes = 4 << 20
	// maxRequests bounds the connections.
	maxRequests = 16
)

// sink sends in waves, each of which is acknowledged before the next starts.
type sink struct {
	*cluster
	clusterID string
	encoder   debezium.Encoder
	topics    map[string]*topic
	// sending ends with the sink.
	sending context.Context
	cancel  context.CancelFunc

	pending, inFlight, spare []*batch
	size                     int
	sent                     chan error
}

type topic struct {
	name       string
	partitions []int
	batches    []*batch
}

func newSink(ctx context.Context, c *cluster, clusterID string) *sink {
	s := &sink{cluster: c, clusterID: clusterID, encoder: debezium.Encoder{Format: c.format}, topics: make(map[string]*topic)}
	s.sending, s.cancel = context.WithCancel(ctx)
	return s
}

// Identity has the format too, since that decides the keys.
func (s *sink) Identity() string {
	return fmt.Sprintf("kafka %s schemas=%t decimals=%s", s.clusterID, s.format.Schemas, s.format.Decimals)
}

func (s *sink) Write(ctx context.Context, event *events.Event) error {
	if event.Op == events.Redefine && !s.encoder.SameKeys(event.Former, event.Table) {
		return fmt.Errorf("%w: its records' keys would be spelt differently", events.ErrReload)
	}
	err := s.encoder.Encode(event, func(message *debezium.Message) error {
		t, err := s.topic(ctx, message.Topic)
		if err != nil {
			return err
		} else if message.Voids {
			return s.void(ctx, t, message, event.Offset)
		}
		// Without a key, a table's events stay in order in one partition.
		partition := 0
		if message.Key != nil && len(t.partitions) > 1 {
			partition = kafka.Murmur2Balancer{Consistent: true}.Balance(kafka.Message{Key: message.Key}, t.partitions...)
		}
		s.size += s.batch(t, partition).add(message, event.Offset)
		return nil
	})
	if err == nil && s.size >= waveBytes {
		return s.launch()
	}
	return err
}

func (s *sink) topic(ctx context.Context, name string) (*topic, error) {
	if t := s.topics[name]; t != nil {
		return t, nil
	}
	count, err := s.partitionsOf(ctx, name)
	if err != nil {
		return nil, err
	}
	t := &topic{name: name, batches: make([]*batch, count)}
	for partition := range count {
		t.partitions = append(t.partitions, partition)
	}
	s.topics[name] = t
	return t, nil
}

func (s *sink) batch(t *topic, partition int) *batch {
	if t.batches[partition] == nil {
		b := new(batch)
		if last := len(s.spare) - 1; last >= 0 {
			b, s.spare = s.spare[last], s.spare[:last]
		}
		*b = batch{topic: t.name, partition: partition, arena: b.arena[:0], records: b.records[:0]}
		t.batches[partition], s.pending = b, append(s.pending, b)
	}
	return t.batches[partition]
}

// compactedKey is for a compacted topic, which takes no record without a key.
const compactedKey = `{"__tailrace":"reset"}`

// void puts a message into each partition that has anything to be voided, since only a partition has an order.
func (s *sink) void(ctx context.Context, t *topic, message *debezium.Message, offset change.Offset) error {
	if err := s.drain(); err != nil {
		return err
	}
	used, err := s.usedPartitions(ctx, t)
	for i := 0; i < len(used) && err == nil; i++ {
		b := &batch{topic: t.name, partition: used[i]}
		b.add(message, offset)
		if err = s.send(ctx, b); errors.Is(err, kafka.InvalidRecord) && message.Key == nil {
			message.Key, err = []byte(compactedKey), nil
			if s.format.Schemas {
				message.Key = []byte(`{"schema":null,"payload":` + compactedKey + `}`)
			}
			i--
		}
	}
	return err
}

// launch starts to send what is pending.
func (s *sink) launch() error {
	if err := s.await(); err != nil || len(s.pending) == 0 {
		return err
	}
	for _, b := range s.pending {
		s.topics[b.topic].batches[b.partition] = nil
	}
	wave, sent := s.pending, make(chan error, 1)
	s.pending, s.inFlight, s.size, s.sent = nil, wave, 0, sent
	go func() {
		group, ctx := errgroup.WithContext(s.sending)
		group.SetLimit(maxRequests)
		for _, b := range wave {
			group.Go(func() error { return s.send(ctx, b) })
		}
		sent <- group.Wait()
	}()
	return nil
}

func (s *sink) await() error {
	if s.sent == nil {
		return nil
	}
	err := <-s.sent
	s.sent, s.spare = nil, s.spare[:0]
	kept := 0
	for _, b := range s.inFlight {
		if kept += cap(b.arena); kept <= 2*waveBytes {
			s.spare = append(s.spare, b)
		}
	}
	return err
}

func (s *sink) drain() error {
	if err := s.launch(); err != nil {
		return err
	}
	return s.await()
}

func (*sink) Patience() time.Duration { return 0 }

func (s *sink) Flush(_ context.Context, commit func(json.RawMessage) error) error {
	if err := s.drain(); err != nil {
		return err
	}
	return commit(nil)
}

func (s *sink) Close() {
	s.cancel()
	_ = s.await() // What was not acknowledged is sent again.
	s.Disconnect()
}
