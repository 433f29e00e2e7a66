// Package kafka sends events to Kafka topics in Debezium's format.
package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go"

	"tailrace/apply/events"
	"tailrace/apply/events/debezium"
	"tailrace/change"
	"tailrace/internal/address"
	"tailrace/internal/broker"
	"tailrace/internal/preflight"
)

type target struct {
	settings events.Settings
	format   debezium.Format
}

// cluster is a URL's content.
type cluster struct {
	*broker.Cluster
	format      debezium.Format
	compression kafka.Compression
	partitions  int
}

// New makes the target of kafka://[USER:PASSWORD@]BROKER[,BROKER...][/PREFIX][?OPTIONS].
func New(settings events.Settings) (events.Target, error) {
	format, err := Format(settings)
	return &target{settings: settings, format: format}, err
}

// Format returns how a subscriber's events are written.
func Format(settings events.Settings) (debezium.Format, error) {
	c, err := parse(settings)
	if err != nil {
		return debezium.Format{}, err
	}
	return c.format, nil
}

func parse(settings events.Settings) (*cluster, error) {
	at, err := settings.Address()
	if err != nil {
		return nil, err
	}
	c := &cluster{
		format: debezium.Format{
			Prefix: cmp.Or(strings.Trim(at.Path, "/"), settings.Source), Engine: settings.Engine, Database: settings.Database, Locator: settings.Locator,
			Schemas:  at.Choice("schemas", "true", "false") == "true",
			Decimals: at.Choice("decimals", debezium.Precise, debezium.String, debezium.Double),
		},
		partitions: address.Positive(at, "partitions", strconv.Atoi, broker.Default, "6"),
	}
	if err := c.compression.UnmarshalText([]byte(at.Choice("compression", "none", "lz4", "snappy", "zstd", "gzip"))); err != nil {
		return nil, err
	}
	if c.Cluster, err = broker.At(at); err != nil {
		return nil, err
	}
	return c, at.Err()
}

func (t *target) Name(table *change.Table) string { return t.format.Topic(table) }

func (t *target) Ping(ctx context.Context) error {
	s, err := t.Open(ctx, nil)
	if err == nil {
		s.Close()
	}
	return err
}

func (t *target) Open(ctx context.Context, stored json.RawMessage) (events.Sink, error) {
	c, err := parse(t.settings)
	if err != nil {
		return nil, err
	}
	s := &sink{cluster: c, receipt: receipt{Trails: make(map[string][]trail)}, encoder: debezium.Encoder{Format: c.format}, topics: make(map[string]*topic)}
	if err := events.ReadReceipt(stored, &s.receipt); err != nil {
		return nil, err
	} else if s.clusterID, err = c.ID(ctx); err != nil {
		return nil, err
	}
	s.sending, s.cancel = context.WithCancel(ctx)
	return s, nil
}

// Check leaves out the rights on topics, which only a write puts to the test.
func (t *target) Check(context.Context, []*change.Table) (preflight.Findings, error) {
	return t.settings.Inspect()
}
