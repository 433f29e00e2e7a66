// Package kafka sends events to Kafka topics in Debezium's format.
package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"tailrace/apply/events"
	"tailrace/apply/events/debezium"
	"tailrace/change"
	"tailrace/internal/fault"
)

const (
	defaultPort    = "9092"
	requestTimeout = 30 * time.Second
	// brokersDefault has the brokers choose a new topic's partitions or replicas.
	brokersDefault = -1
)

type target struct {
	settings events.Settings
	format   debezium.Format
}

// cluster is a URL's content.
type cluster struct {
	client               *kafka.Client
	transport            *kafka.Transport
	format               debezium.Format
	compression          kafka.Compression
	partitions, replicas int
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
	address, err := settings.Address()
	if err != nil {
		return nil, err
	}
	c := &cluster{
		transport: &kafka.Transport{ClientID: "tailrace", TLS: address.TLS()},
		format: debezium.Format{
			Prefix: cmp.Or(strings.Trim(address.Path, "/"), settings.Source), Engine: settings.Engine, Database: settings.Database,
			Schemas:  address.Choice("schemas", "true", "false") == "true",
			Decimals: address.Choice("decimals", debezium.Precise, debezium.String, debezium.Double),
		},
		partitions: events.Positive(address, "partitions", strconv.Atoi, brokersDefault, "6"),
		replicas:   events.Positive(address, "replicas", strconv.Atoi, brokersDefault, "3"),
	}
	if err := c.compression.UnmarshalText([]byte(address.Choice("compression", "none", "lz4", "snappy", "zstd", "gzip"))); err != nil {
		return nil, err
	}
	if c.transport.SASL, err = mechanism(address); err != nil {
		return nil, err
	}
	brokers := strings.Split(address.Host, ",")
	for i, broker := range brokers {
		if broker == "" {
			return nil, fault.Usage("name the brokers, as in kafka://one:9092,two:9092")
		} else if _, _, err := net.SplitHostPort(broker); err != nil {
			brokers[i] = broker + ":" + defaultPort
		}
	}
	c.client = &kafka.Client{Addr: kafka.TCP(brokers...), Timeout: requestTimeout, Transport: c.transport}
	return c, address.Err()
}

func mechanism(address *events.Address) (sasl.Mechanism, error) {
	name, user := address.Choice("sasl", "plain", "scram-sha-256", "scram-sha-512"), address.User.Username()
	password, _ := address.User.Password()
	if user == "" && (password != "" || address.Query().Has("sasl")) {
		return nil, fault.Usage("SASL needs a user, as in kafka://USER@BROKER")
	} else if user == "" {
		return nil, nil
	} else if name == "plain" {
		return plain.Mechanism{Username: user, Password: password}, nil
	}
	found, err := scram.Mechanism(map[string]scram.Algorithm{"scram-sha-256": scram.SHA256, "scram-sha-512": scram.SHA512}[name], user, password)
	if err != nil {
		// The library's error quotes the password.
		return nil, fault.Usage("the user or password has characters that SCRAM does not allow")
	}
	return found, nil
}

func (t *target) Name(table *change.Table) string { return t.format.Topic(table) }

func (t *target) Ping(ctx context.Context) error {
	s, err := t.Open(ctx, nil)
	if err == nil {
		s.Close()
	}
	return err
}

func (t *target) Open(ctx context.Context, _ json.RawMessage) (events.Sink, error) {
	c, err := parse(t.settings)
	if err != nil {
		return nil, err
	}
	metadata, err := c.client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{}})
	if err != nil {
		c.transport.CloseIdleConnections()
		return nil, classify(fmt.Errorf("connect to Kafka at %s (check the address, tls and sasl): %w", c.client.Addr, err))
	}
	return newSink(ctx, c, metadata.ClusterID), nil
}

// classify marks the errors that a person has to mend.
func classify(err error) error {
	switch code, _ := errors.AsType[kafka.Error](err); code {
	case kafka.SASLAuthenticationFailed, kafka.UnsupportedSASLMechanism, kafka.TopicAuthorizationFailed, kafka.ClusterAuthorizationFailed,
		kafka.InvalidTopic, kafka.InvalidReplicationFactor, kafka.InvalidPartitionNumber, kafka.PolicyViolation:
		return fault.Setting("%w", err)
	default:
		return err
	}
}
