package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// storedRecord is a line of a sample of a topic.
type storedRecord struct {
	Key   string `json:"key,omitempty"`
	Value []byte `json:"value"`
}

// storedTopics leaves out that of calls, whose records last no longer than a call.
var storedTopics = []string{logTopic, logTopic + ".state"}

func (p *pipeline) withLogInKafka() (*broker, *kgo.Client) {
	b := newBroker(p.t, kfake.NumBrokers(1))
	p.Sources[0].More = map[string]string{"log": "kafka://" + b.address + "/" + logTopic}
	p.subscribe(p.file(sqlite, "target.db"))
	client, err := kgo.NewClient(kgo.SeedBrokers(b.address))
	check(p.t, err)
	p.t.Cleanup(client.Close)
	return b, client
}

func leaveKafkaLog(p *pipeline) {
	t := p.t
	b, client := p.withLogInKafka()
	p.StateDir = t.TempDir()
	p.source.run(t, shopTable)
	p.once()
	target := p.read("target.db")
	p.source.run(t, sell)
	p.once()
	p.write("target.db", target) // It has to read the log to catch up.
	p.source.run(t, "DELETE FROM item WHERE id = 2")
	for _, topic := range storedTopics {
		var lines bytes.Buffer
		client.AddConsumeTopics(topic)
		for left := b.PartitionInfo(topic, 0).HighWatermark; left > 0; {
			fetches := client.PollFetches(t.Context())
			check(t, fetches.Err())
			for _, r := range fetches.Records() {
				check(t, json.NewEncoder(&lines).Encode(storedRecord{string(r.Key), r.Value}))
				left--
			}
		}
		p.write(topic+".jsonl", lines.String())
	}
}

func carryKafkaLog(p *pipeline) {
	t := p.t
	_, client := p.withLogInKafka()
	for i, topic := range storedTopics {
		configs := []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("-1")}, {Name: "cleanup.policy", Value: new([]string{"delete", "compact"}[i])}}
		create := kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1, Configs: configs}}}
		_, err := create.RequestWith(t.Context(), client)
		check(t, err)
		for lines := json.NewDecoder(strings.NewReader(p.read(topic + ".jsonl"))); ; {
			var r storedRecord
			err := lines.Decode(&r)
			if errors.Is(err, io.EOF) {
				break
			}
			check(t, err)
			check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte(r.Key), Value: r.Value}).FirstErr())
		}
	}
	p.once()
}
