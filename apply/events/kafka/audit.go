package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"tailrace/apply/events/debezium"
	"tailrace/change"
	"tailrace/internal/broker"
)

// receipt is covered by the version of the progress that holds it.
type receipt struct {
	// Trails are by topic and partition.
	Trails map[string][]trail `json:"trails"`
}

// trail is what is known of a partition. One goroutine at a time uses it.
type trail struct {
	// End is the Kafka offset up to which all records are accounted for, and Newest the
	// offset of the last event that was written. Without that, nothing is known.
	End    int64         `json:"end"`
	Newest change.Offset `json:"newest"`
	// Flaw stays until the table's next reset.
	Flaw string `json:"flaw,omitempty"`
}

func (s *sink) Receipt() (json.RawMessage, error) { return json.Marshal(s.receipt) }

func (s *sink) Audit(ctx context.Context, tables []*change.Table) (map[change.TableID]string, error) {
	clear(s.topics)
	var topics []*topic
	for _, table := range tables {
		if name := s.format.Topic(table); s.Trails[name] != nil {
			t, err := s.topic(ctx, name)
			if err != nil {
				return nil, err
			}
			topics = append(topics, t)
		}
	}
	err := eachEnd(ctx, topics, func(ctx context.Context, p *partition, end int64) error { return p.follow(ctx, end) })
	flaws := make(map[change.TableID]string)
	for _, table := range tables {
		for _, trail := range s.Trails[s.format.Topic(table)] {
			if trail.Flaw != "" {
				flaws[table.ID] = trail.Flaw
			}
		}
	}
	return flaws, err
}

// eachEnd calls visit from several goroutines.
func eachEnd(ctx context.Context, topics []*topic, visit func(ctx context.Context, p *partition, end int64) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxRequests)
	for _, t := range topics {
		for _, p := range t.partitions {
			group.Go(func() error {
				end, err := p.End(ctx)
				if err != nil {
					return err
				}
				return visit(ctx, p, end)
			})
		}
	}
	return group.Wait()
}

// follow accounts for the records up to a Kafka offset. Those that this sink does not know
// of are mostly repeats of a request, or were sent after the last receipt by an earlier session.
func (p *partition) follow(ctx context.Context, to int64) (err error) {
	t := p.trail
	if t.Newest != 0 && to < t.End {
		t.Flaw = fmt.Sprintf("topic %s lacks records that it had taken, as after a deletion or a restore", p.Topic)
	}
	for got := (broker.Fetched{Next: t.End}); t.Newest != 0 && t.Flaw == "" && got.Next < to && err == nil; {
		from := got.Next
		got, err = p.Fetch(ctx, from, func(at int64, _, value []byte) error {
			if offset, voids, known := debezium.Origin(value); known && at < to && (offset < t.Newest || voids && offset == t.Newest) {
				t.Flaw = fmt.Sprintf("topic %s took an old event late, from a stale daemon or a request that had been given up", p.Topic)
			}
			return nil
		})
		got.Next = max(got.Next, from+1) // The marks of others' transactions are not returned.
	}
	// What is gone already, or what Tailrace may not read, it cannot judge.
	if err != nil && !errors.Is(err, kafka.OffsetOutOfRange) && !errors.Is(err, kafka.TopicAuthorizationFailed) {
		return err
	}
	t.End = to
	return nil
}

// trailsOf notices that keys would now go to other partitions.
func (r *receipt) trailsOf(topic string, partitions int) []trail {
	if had := len(r.Trails[topic]); had != partitions {
		if r.Trails[topic] = make([]trail, partitions); had > 0 {
			r.Trails[topic][0].Flaw = fmt.Sprintf("topic %s has %d partitions where it had %d", topic, partitions, had)
		}
	}
	return r.Trails[topic]
}
