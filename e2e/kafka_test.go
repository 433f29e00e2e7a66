package e2e

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/internal/testdb"
)

var changing = regexp.MustCompile(`("(?:ts_.s|offset|lsn|txId)":)(?:\d+|null)|("db":|"sequence":)"(?:\w+|\[.*?\])"`)

func (r record) String() string {
	text := func(s *string) string {
		if s == nil {
			return "null"
		}
		return *s
	}
	line := text(r.Key) + " " + changing.ReplaceAllString(text(r.Payload), "$1$2?")
	for _, header := range r.Headers {
		line += " " + text(header)
	}
	return line
}

func TestKafkaHasDebeziumsRecords(t *testing.T) {
	t.Parallel()
	source, b := newSource(t, testdb.Postgres), newBroker(t)
	source.run(t, `CREATE TABLE item (id int PRIMARY KEY, price numeric(5,2)); INSERT INTO item VALUES (1, 1.5)`)
	p := newEventPipeline(t, source, b.sink("/shop?schemas=false&partitions=1").url)
	p.expect(0, "run", "--once")
	source.run(t, `UPDATE item SET price = 'NaN'; UPDATE item SET id = 2, price = -1; DELETE FROM item`)
	p.expect(0, "run", "--once")
	p.expect(0, "reload", "item")
	records, err := b.read("public.item")
	check(t, err)
	var got []string
	for _, r := range records {
		got = append(got, r.String())
	}
	rest := func(op string) string {
		return fmt.Sprintf(`,"source":{"version":"tailrace","connector":"postgresql","name":"shop","ts_ms":?,"snapshot":"%t","db":?,"sequence":?,"ts_us":?,"ts_ns":?,`+
			`"schema":"public","table":"item","txId":?,"lsn":?,"xmin":null,"offset":?},"transaction":null,"op":%q,"ts_ms":?,"ts_us":?,"ts_ns":?}`, op == "r", op)
	}
	requireText(t, strings.Join(got, "\n"), strings.Join([]string{
		`{"id":1} {"before":null,"after":{"id":1,"price":"AJY="}` + rest("r"),
		`{"id":1} {"before":{"id":1,"price":"AJY="},"after":{"id":1,"price":null}` + rest("u") + ` __tailrace.original.price NaN`,
		`{"id":1} {"before":{"id":1,"price":null},"after":null` + rest("d") + ` __debezium.newkey {"id":2}`,
		`{"id":1} null __debezium.newkey {"id":2}`,
		`{"id":2} {"before":null,"after":{"id":2,"price":"nA=="}` + rest("c") + ` __debezium.oldkey {"id":1}`,
		`{"id":2} {"before":{"id":2,"price":"nA=="},"after":null` + rest("d"),
		`{"id":2} null`,
		`null {"before":null,"after":null` + rest("t") + ` __tailrace.reset a reload was asked for`,
	}, "\n"))

	printed := strings.Split(strings.TrimSpace(p.expect(0, "tail", "--no-follow", "--subscriber", "events", "--format", "debezium")), "\n")
	if len(printed) != 6 {
		t.Fatalf("tail printed %d records, want the 6 of the stream", len(printed))
	}
	for i, line := range printed {
		var message struct{ Key, Value json.RawMessage }
		check(t, json.Unmarshal([]byte(line), &message))
		if same := (record{Key: new(string(message.Key)), Payload: new(string(message.Value))}).String(); !strings.HasPrefix(got[i+1], same) {
			t.Fatalf("tail printed %s for %s", same, got[i+1])
		}
	}
}

// certify has a broker speak TLS, and returns the file of the authority that vouches for it.
func certify(t *testing.T) (_ kfake.Opt, authority string) {
	// This server is only there for its certificate, which is valid for loopback.
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	authority = filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}), 0o600))
	return kfake.TLS(&tls.Config{Certificates: certified.TLS.Certificates}), authority
}

func TestKafkaPartitionsAsJavaDoesOverTLS(t *testing.T) {
	t.Parallel()
	secure, authority := certify(t)
	b := newBroker(t, secure, kfake.SeedTopics(3, "java.copy"))
	b.flags = []string{"-X", "security.protocol=ssl", "-X", "ssl.ca.location=" + authority}
	source := newShop(t, testdb.Postgres)
	source.run(t, `INSERT INTO item SELECT generate_series(4, 30)`)
	p := newEventPipeline(t, source, "kafka://"+b.address+"?tls=true")
	p.requireMention(p.expect(1, "run", "--once"), "certificate")
	p.Subscribers[0].URL += "&compression=lz4&tls_ca=" + authority
	p.expect(0, "run", "--once")

	ours, err := b.read("item")
	check(t, err)
	var keys strings.Builder
	partitions := map[string]int{}
	for _, r := range ours {
		partitions[*r.Key] = r.Partition
		keys.WriteString(*r.Key + "|\n")
	}
	if _, found := partitions[`{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"}],"optional":false,"name":"source.public.item.Key"},"payload":{"id":1}}`]; !found {
		t.Fatalf("the keys are %s", &keys)
	}
	path := filepath.Join(p.Dir, "keys")
	check(t, os.WriteFile(path, []byte(keys.String()), 0o600))
	_, err = b.kcat("-P", "-t", "java.copy", "-K", "|", "-X", "topic.partitioner=murmur2", "-l", path)
	check(t, err)
	theirs, err := b.read("copy")
	if check(t, err); len(theirs) != 30 {
		t.Fatalf("kcat wrote %d keys", len(theirs))
	}
	for _, r := range theirs {
		if partitions[*r.Key] != r.Partition {
			t.Fatalf("%s is in partition %d, want %d", *r.Key, partitions[*r.Key], r.Partition)
		}
	}
}

func TestKafkaKeepsOrderThroughFailuresAndARestart(t *testing.T) {
	t.Parallel()
	port, err := testdb.FreePort()
	check(t, err)
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.Ports(port), kfake.DataDir(t.TempDir())}
	source, b := newShop(t, testdb.Postgres), newBroker(t, options...)
	var requests atomic.Int64
	b.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		produce := request.(*kmsg.ProduceRequest)
		if produce.Acks != -1 {
			t.Errorf("a request asks for %d acknowledgements", produce.Acks)
		}
		return refusal(produce, kerr.NotEnoughReplicas), nil, requests.Add(1)%3 == 0
	})
	target := b.sink("?schemas=false")
	p := newEventPipeline(t, source, target.url)
	p.start()
	p.eventually(target.equal(source, "item", "id", "stock"))
	const turns = 20
	for i := range turns {
		if source.run(t, `UPDATE item SET stock = stock + 1`); i == turns/2 {
			b.Close()
		}
	}
	b.Cluster, err = kfake.NewCluster(options...)
	check(t, err)
	p.eventually(target.equal(source, "item", "id", "stock"))
	records, err := b.read("item")
	check(t, err)
	highest := map[string]int{}
	for _, r := range records {
		var stock int
		check(t, json.Unmarshal(r.envelope().After["stock"], &stock))
		if last, seen := highest[*r.Key]; seen && stock > last+1 {
			t.Fatalf("%s jumps from %d to %d", *r.Key, last, stock)
		}
		highest[*r.Key] = max(highest[*r.Key], stock)
	}
	p.requireNoReload()
}

func TestKafkaStopsAtARecordThatIsTooLarge(t *testing.T) {
	t.Parallel()
	source, b := newShop(t, testdb.Postgres), newBroker(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "8000"}))
	source.run(t, `ALTER TABLE item ADD note text; INSERT INTO item SELECT generate_series(4, 100)`)
	target := b.sink("?schemas=false&partitions=1")
	p := newEventPipeline(t, source, target.url)
	p.expect(0, "run", "--once")
	source.run(t, `INSERT INTO item VALUES (101, 0, repeat('x', 9000)); UPDATE item SET stock = 0 WHERE id = 1`)
	p.requireMention(p.expect(1, "run"), "max.message.bytes", "source.public.item")
	if records, err := b.read("item"); err != nil || len(records) != 100 {
		t.Fatalf("the topic has %d records, want only those before the large one: %v", len(records), err)
	}
	p.Subscribers[0].URL += "&compression=zstd"
	p.expect(0, "run", "--once")
	check(t, target.equal(source, "item", "id", "stock", "note")())
	p.requireNoReload()
}

func TestKafkaSASL(t *testing.T) {
	forEach(t, []string{"PLAIN", "SCRAM-SHA-512"}, func(t *testing.T, mechanism string) {
		b := newBroker(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "cdc", "open-sesame"))
		p := newEventPipeline(t, newShop(t, testdb.Postgres), "kafka://cdc:wrong-sesame@"+b.address+"?partitions=1&sasl="+mechanism)
		if output := p.expect(1, "run", "--once"); strings.Contains(output, "sesame") || !strings.Contains(output, "sasl") {
			t.Fatalf("a wrong password gives %s", output)
		}
		p.Subscribers[0].URL = strings.Replace(p.Subscribers[0].URL, "wrong", "open", 1)
		p.expect(0, "run", "--once")
		if end := b.PartitionInfo("source.public.item", 0).HighWatermark; end != 3 {
			t.Fatalf("the topic has %d records, want 3", end)
		}
	})
}

func TestKafkaSendsATableAgainToMorePartitions(t *testing.T) {
	t.Parallel()
	source, b := newShop(t, testdb.Postgres), newBroker(t)
	target := b.sink("?schemas=false&partitions=1")
	p := newEventPipeline(t, source, target.url)
	p.catchUp()
	b.administer(t, &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "source.public.item", Count: 7}}})
	source.run(t, `UPDATE item SET stock = 0`)
	p.requireMention(p.catchUp(), "7 partitions")
	check(t, target.equal(source, "item", "id", "stock")())
	p.requireSilence(p.catchUp(), "stale")
}

func TestKafkaResetsACompactedTopic(t *testing.T) {
	t.Parallel()
	source, b := newShop(t, testdb.Postgres), newBroker(t)
	p := newEventPipeline(t, source, b.sink("?schemas=false&partitions=1").url)
	p.expect(0, "run", "--once")
	// This answers the next request as a compacted topic answers a record without a key.
	b.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		return refusal(request.(*kmsg.ProduceRequest), kerr.InvalidRecord), nil, true
	})
	p.expect(0, "reload", "item")
	records, err := b.read("item")
	if check(t, err); len(records) != 7 || records[3].envelope().Op != "t" || *records[3].Key != `{"__tailrace":"reset"}` {
		t.Fatalf("the topic has %s", records)
	}
}

func refusal(produce *kmsg.ProduceRequest, reason *kerr.Error) kmsg.Response {
	response := produce.ResponseKind().(*kmsg.ProduceResponse)
	response.Topics = []kmsg.ProduceResponseTopic{{Topic: produce.Topics[0].Topic, Partitions: []kmsg.ProduceResponseTopicPartition{
		{Partition: produce.Topics[0].Partitions[0].Partition, ErrorCode: reason.Code},
	}}}
	return response
}
