// Package broker reaches a Kafka cluster, for subscribers and logs alike.
package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"tailrace/internal/address"
	"tailrace/internal/fault"
)

const (
	// Default has the brokers choose a new topic's partitions or replicas.
	Default = -1

	defaultPort    = "9092"
	requestTimeout = 30 * time.Second
	// patience outlasts the election of a leader, so that a load need not start again.
	patience = 20 * time.Second
)

// Cluster is a client that connects when it is first used.
type Cluster struct {
	*kafka.Client
	transport *kafka.Transport
	replicas  int
}

// At takes the brokers, the user, and the options for TLS, SASL and replicas.
func At(at *address.Address) (_ *Cluster, err error) {
	c := &Cluster{
		transport: &kafka.Transport{ClientID: "tailrace", TLS: at.TLS()},
		replicas:  address.Positive(at, "replicas", strconv.Atoi, Default, "3"),
	}
	if c.transport.SASL, err = mechanism(at); err != nil {
		return nil, err
	}
	brokers := strings.Split(at.Host, ",")
	for i, broker := range brokers {
		if broker == "" {
			return nil, fault.Usage("name the brokers, as in kafka://one:9092,two:9092")
		} else if _, _, err := net.SplitHostPort(broker); err != nil {
			brokers[i] = broker + ":" + defaultPort
		}
	}
	c.Client = &kafka.Client{Addr: kafka.TCP(brokers...), Timeout: fault.Patience(requestTimeout), Transport: c.transport}
	return c, nil
}

func mechanism(at *address.Address) (sasl.Mechanism, error) {
	name, user := at.Choice("sasl", "plain", "scram-sha-256", "scram-sha-512"), at.User.Username()
	password, _ := at.User.Password()
	if user == "" && (password != "" || at.Query().Has("sasl")) {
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

// ID connects, and returns what tells this cluster from any other.
func (c *Cluster) ID(ctx context.Context) (string, error) {
	metadata, err := c.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{}})
	if err != nil {
		c.Disconnect()
		return "", Classify(fmt.Errorf("connect to Kafka at %s (check the address, tls and sasl): %w", c.Addr, err))
	}
	return metadata.ClusterID, nil
}

// Disconnect also forgets the leaders. The next request connects again.
func (c *Cluster) Disconnect() { c.transport.CloseIdleConnections() }

// Retry repeats an attempt for a while, unless that cannot help.
func (c *Cluster) Retry(ctx context.Context, attempt func() error) error {
	delays := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := Classify(attempt())
		if err == nil {
			return struct{}{}, nil
		} else if fault.IsSetting(err) || IsAboutRecords(err) || ctx.Err() != nil {
			return struct{}{}, backoff.Permanent(err)
		}
		c.Disconnect()
		return struct{}{}, err
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(fault.Patience(patience)))
	return err
}

// Classify marks the errors that a person has to mend.
func Classify(err error) error {
	switch code, _ := errors.AsType[kafka.Error](err); code {
	case kafka.SASLAuthenticationFailed, kafka.UnsupportedSASLMechanism, kafka.TopicAuthorizationFailed, kafka.ClusterAuthorizationFailed,
		kafka.InvalidTopic, kafka.InvalidReplicationFactor, kafka.InvalidPartitionNumber, kafka.PolicyViolation:
		return fault.Setting("%w", err)
	default:
		return err
	}
}

// IsTooLarge reports whether a request had more bytes than its topic takes.
func IsTooLarge(err error) bool {
	return errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
}

// IsAboutRecords reports whether the same records would be refused again.
func IsAboutRecords(err error) bool { return IsTooLarge(err) || errors.Is(err, kafka.InvalidRecord) }

// Partitions counts those of a topic. Its error is [kafka.UnknownTopicOrPartition] if there is none.
func (c *Cluster) Partitions(ctx context.Context, topic string) (int, error) {
	metadata, err := c.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{topic}})
	if err != nil {
		return 0, err
	} else if len(metadata.Topics) == 0 {
		return 0, kafka.UnknownTopicOrPartition
	} else if found := metadata.Topics[0]; found.Error != nil || len(found.Partitions) > 0 {
		return len(found.Partitions), found.Error
	}
	return 0, kafka.LeaderNotAvailable
}

// Ensure creates the topic if need be, and counts its partitions.
func (c *Cluster) Ensure(ctx context.Context, topic kafka.TopicConfig) (count int, err error) {
	topic.ReplicationFactor = c.replicas
	err = c.Retry(ctx, func() (err error) {
		if count, err = c.Partitions(ctx, topic.Topic); !errors.Is(err, kafka.UnknownTopicOrPartition) {
			return err
		}
		created, err := c.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
		if err != nil {
			return err
		} else if err := created.Errors[topic.Topic]; err != nil && !errors.Is(err, kafka.TopicAlreadyExists) {
			return fmt.Errorf("create it, or allow Tailrace to: %w", err)
		}
		count, err = c.Partitions(ctx, topic.Topic)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("topic %s: %w", topic.Topic, err)
	}
	return count, nil
}
