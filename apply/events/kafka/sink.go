package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"tailrace/apply/events"
	"tailrace/apply/events/debezium"
	"tailrace/internal/broker"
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
	receipt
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
	partitions []*partition
	// indexes count them, for the balancer.
	indexes []int
}

type partition struct {
	broker.Partition
	trail *trail
	// pending is nil until there is something to send.
	pending *batch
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
			return s.void(ctx, t, message, event)
		}
		// Without a key, a table's events stay in order in one partition.
		partition := 0
		if message.Key != nil && len(t.partitions) > 1 {
			partition = kafka.Murmur2Balancer{Consistent: true}.Balance(kafka.Message{Key: message.Key}, t.indexes...)
		}
		s.size += s.batch(t.partitions[partition]).add(message, event.Offset)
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
	count, err := s.Ensure(ctx, kafka.TopicConfig{Topic: name, NumPartitions: s.partitions})
	if err != nil {
		return nil, err
	}
	t, trails := new(topic), s.trailsOf(name, count)
	for i := range trails {
		t.indexes = append(t.indexes, i)
		t.partitions = append(t.partitions, &partition{Partition: broker.Partition{Cluster: s.Cluster, Topic: name, Index: i}, trail: &trails[i]})
	}
	s.topics[name] = t
	return t, nil
}

func (s *sink) batch(p *partition) *batch {
	if p.pending == nil {
		b := new(batch)
		if last := len(s.spare) - 1; last >= 0 {
			b, s.spare = s.spare[last], s.spare[:last]
		}
		*b = batch{to: p, arena: b.arena[:0], records: b.records[:0]}
		p.pending, s.pending = b, append(s.pending, b)
	}
	return p.pending
}

// compactedKey is for a compacted topic, which takes no record without a key.
const compactedKey = `{"__tailrace":"reset"}`

// void puts a message into each partition that has anything to be voided, since only a partition has an order.
func (s *sink) void(ctx context.Context, t *topic, message *debezium.Message, event *events.Event) error {
	if err := s.drain(); err != nil {
		return err
	}
	keyed := *message
	if keyed.Key = []byte(compactedKey); s.format.Schemas {
		keyed.Key = []byte(`{"schema":null,"payload":` + compactedKey + `}`)
	}
	return eachEnd(ctx, []*topic{t}, func(ctx context.Context, p *partition, end int64) (err error) {
		if event.Op == events.Reset {
			*p.trail = trail{}
		}
		if end == 0 {
			err = p.follow(ctx, end)
			p.trail.Newest = event.Offset
			return err
		}
		for _, marker := range []*debezium.Message{message, &keyed} {
			b := &batch{to: p}
			b.add(marker, event.Offset)
			if err = s.send(ctx, b); !errors.Is(err, kafka.InvalidRecord) {
				break
			}
		}
		return err
	})
}

// launch starts to send what is pending.
func (s *sink) launch() error {
	if err := s.await(); err != nil || len(s.pending) == 0 {
		return err
	}
	for _, b := range s.pending {
		b.to.pending = nil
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

func (s *sink) Flush(_ context.Context, commit func(urgent bool) error) error {
	if err := s.drain(); err != nil {
		return err
	}
	return commit(false)
}

func (s *sink) Close() {
	s.cancel()
	_ = s.await() // What was not acknowledged is sent again.
	s.Disconnect()
}
