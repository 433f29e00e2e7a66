package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go"

	"tailrace/internal/address"
	"tailrace/internal/broker"
	"tailrace/internal/fault"
)

const (
	// replyLanes spare a caller the replies of most other calls.
	replyLanes = 8
	// mostRequestBytes is well under the brokers' default limit, and leastRequestBytes leaves room for a header.
	mostRequestBytes, leastRequestBytes = 512 << 10, 1 << 10
)

// layout is how one of the topics is made.
type layout struct {
	suffix     string
	partitions int
	// required are the settings without which records would be lost. A new topic gets the advised ones too.
	required, advised map[string]string
}

var layouts = [...]layout{
	{
		partitions: 1,
		required:   map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
		advised:    map[string]string{"segment.bytes": "134217728"},
	},
	{
		suffix: ".state", partitions: 1,
		required: map[string]string{"cleanup.policy": "compact"},
		advised:  map[string]string{"segment.ms": "600000", "segment.bytes": "16777216", "delete.retention.ms": "600000", "max.message.bytes": "8388608"},
	},
	{
		suffix: ".calls", partitions: 1 + replyLanes,
		required: map[string]string{"cleanup.policy": "delete"},
		advised:  map[string]string{"retention.ms": "3600000", "segment.ms": "600000", "retention.bytes": "268435456", "segment.bytes": "67108864"},
	},
}

const longestName = 240

var topicName = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9._-]*$`)

// Topics are the three of one log.
type Topics struct {
	cluster *broker.Cluster
	name    string
}

// At reads kafka://[USER:PASSWORD@]BROKER[,BROKER...]/TOPIC[?OPTIONS], and does not connect.
func At(url func() (string, error)) (t Topics, err error) {
	at, err := address.Read(url)
	if err != nil {
		return t, err
	}
	if t.name = strings.TrimPrefix(at.Path, "/"); len(t.name) > longestName || !topicName.MatchString(t.name) {
		return t, fault.Usage("name a topic in letters, digits, dots, dashes and underscores, as in kafka://broker:9092/shop-log")
	}
	if t.cluster, err = broker.At(at); err != nil {
		return t, err
	}
	return t, at.Err()
}

// Name is the [Log.Name], whether or not the topics exist.
func (t Topics) Name(ctx context.Context) (string, error) {
	defer t.cluster.Disconnect()
	return t.identify(ctx)
}

func (t Topics) identify(ctx context.Context) (string, error) {
	cluster, err := t.cluster.ID(ctx)
	return cluster + "/" + t.name, err
}

// find returns the first partition of each topic. Unless it is to create them, its error may be [ErrNoLog].
func (t Topics) find(ctx context.Context, create bool) (found [len(layouts)]partition, err error) {
	for i, l := range layouts {
		topic := kafka.TopicConfig{Topic: t.name + l.suffix, NumPartitions: l.partitions}
		for _, settings := range [...]map[string]string{l.required, l.advised} {
			for name, value := range settings {
				topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
			}
		}
		if _, err := t.cluster.Partitions(ctx, topic.Topic); !create && errors.Is(err, kafka.UnknownTopicOrPartition) {
			return found, ErrNoLog
		}
		if count, err := t.cluster.Ensure(ctx, topic); err != nil {
			return found, err
		} else if count != l.partitions {
			return found, fault.Setting("topic %s has %d partitions and needs %d: delete it, or name another", topic.Topic, count, l.partitions)
		}
		found[i] = partition{Partition: broker.Partition{Cluster: t.cluster, Topic: topic.Topic}}
		if found[i].limit, err = t.examine(ctx, topic.Topic, l.required); err != nil {
			return found, err
		}
	}
	return found, nil
}

// examine checks a topic's settings, and returns how many bytes a request may carry.
func (t Topics) examine(ctx context.Context, topic string, required map[string]string) (limit int, err error) {
	settings := make(map[string]string)
	err = t.cluster.Retry(ctx, func() error {
		response, err := t.cluster.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: topic, ConfigNames: append(slices.Collect(maps.Keys(required)), "max.message.bytes"),
		}}})
		if err != nil {
			return err
		}
		for _, resource := range response.Resources {
			for _, entry := range resource.ConfigEntries {
				settings[entry.ConfigName] = entry.ConfigValue
			}
			err = resource.Error
		}
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("read the settings of topic %s: %w", topic, err)
	}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(required)) {
		if settings[name] != required[name] {
			problems = append(problems, fault.Setting("topic %s has %s=%s, with which Kafka would drop records: set it to %s", topic, name, settings[name], required[name]))
		}
	}
	// Half leaves room for what compression may add.
	if limit, _ = strconv.Atoi(settings["max.message.bytes"]); limit/2 < leastRequestBytes {
		problems = append(problems, fault.Setting("topic %s needs a max.message.bytes of %d or more", topic, 2*leastRequestBytes))
	}
	return min(limit/2, mostRequestBytes), errors.Join(problems...)
}
