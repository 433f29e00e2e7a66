package e2e

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/internal/oracle"
	"tailrace/internal/rig"
)

// The targets that take events.
const (
	kafka      = "kafka"
	parquet    = "parquet"
	clickHouse = "clickhouse"
)

var eventEngines = []string{kafka, parquet, clickHouse}

// sink is a target that takes events, as its consumers see it.
type sink struct {
	url string
	// rows returns a table's current rows, each as its columns with | between them.
	rows func(table string, columns ...string) ([]string, error)
}

func newSink(t *testing.T, engine string) sink {
	t.Helper()
	switch engine {
	case kafka:
		return newBroker(t).sink("")
	case parquet:
		return parquetSink(t.TempDir())
	default:
		return newClickHouse(t).sink()
	}
}

func parquetSink(dir string) sink {
	return sink{"parquet:" + dir + "?roll_age=50ms", func(table string, columns ...string) ([]string, error) { return parquetRows(dir, table, columns) }}
}

func lines(db *sql.DB, query string) (found []string, err error) {
	rows, err := db.Query(query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var line string
		if err := rows.Scan(&line); err != nil {
			return nil, err
		}
		found = append(found, line)
	}
	return found, rows.Err()
}

func joined(columns []string, format string) string {
	var parts []string
	for _, column := range columns {
		parts = append(parts, fmt.Sprintf(format, column))
	}
	return "concat(" + strings.Join(parts, ", '|', ") + ", '')"
}

// equal returns a condition: that the sink has a table's rows.
func (s sink) equal(source *database, table string, columns ...string) func() error {
	return func() error {
		db, err := oracle.Open(source.url)
		if err != nil {
			return err
		}
		defer db.Close()
		format := map[string]string{postgres: "coalesce(%s::text, 'NULL')", mysql: "coalesce(%s, 'NULL')"}[source.engine]
		want, err := lines(db.DB, "SELECT "+joined(columns, format)+" FROM "+table)
		if err != nil {
			return err
		}
		return s.holds(want, table, columns...)
	}
}

func (s sink) holds(want []string, table string, columns ...string) error {
	got, err := s.rows(table, columns...)
	if slices.Sort(got); err != nil || slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return err
	}
	slices.Sort(want)
	return fmt.Errorf("%s has %d rows, %.30q, want %d, %.30q", table, len(got), got[:min(len(got), 12)], len(want), want[:min(len(want), 12)])
}

func inDuckDB(query string) ([]string, error) {
	db, err := sql.Open(duckDB, "")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	return lines(db, query)
}

func parquetFiles(dir, table string) string {
	return fmt.Sprintf("read_parquet('%s/*%s/*/*.parquet', union_by_name = true)", dir, table)
}

// parquetRows uses the query of the documentation.
func parquetRows(dir, table string, columns []string) ([]string, error) {
	return inDuckDB(fmt.Sprintf(`WITH log AS (FROM %s) SELECT %s FROM log
		WHERE _sequence > (SELECT coalesce(max(_sequence), 0) FROM log WHERE _op IN ('reset', 'truncate'))
		QUALIFY row_number() OVER (PARTITION BY %s ORDER BY _sequence DESC) = 1 AND _op <> 'delete'`,
		parquetFiles(dir, table), joined(columns, "coalesce(%s::text, 'NULL')"), columns[0]))
}

type broker struct {
	*kfake.Cluster
	address string
	// flags are kcat's.
	flags []string
}

func newBroker(t *testing.T, options ...kfake.Opt) *broker {
	t.Helper()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(2), kfake.DefaultNumPartitions(3)}, options...)...)
	check(t, err)
	b := &broker{Cluster: cluster, address: strings.Join(cluster.ListenAddrs(), ",")}
	t.Cleanup(func() { b.Close() })
	return b
}

func (b *broker) kcat(args ...string) ([]byte, error) {
	cmd := exec.Command("kcat", slices.Concat([]string{"-b", b.address}, b.flags, args)...)
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("kcat (`scripts/install-tools test-programs` installs it): %w: %s", err, &complaint)
	}
	return output, nil
}

// administer sends a request as an administrator's tool would.
func (b *broker) administer(t *testing.T, request kmsg.Request) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.ListenAddrs()...))
	check(t, err)
	defer client.Close()
	_, err = client.Request(t.Context(), request)
	check(t, err)
}

func (b *broker) deleteTopic(t *testing.T, name string) {
	t.Helper()
	b.administer(t, &kmsg.DeleteTopicsRequest{TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}})
}

// record is as kcat prints it.
type record struct {
	Partition    int
	Key, Payload *string
	Headers      []*string
}

type envelope struct {
	Op            string
	Before, After map[string]json.RawMessage
	Source        struct{ Offset int64 }
}

// read takes the first topic whose name ends in the table's.
func (b *broker) read(table string) (records []record, err error) {
	var metadata struct{ Topics []struct{ Topic string } }
	output, err := b.kcat("-L", "-J")
	if err == nil {
		err = json.Unmarshal(output, &metadata)
	}
	at := slices.IndexFunc(metadata.Topics, func(t struct{ Topic string }) bool { return strings.HasSuffix(t.Topic, "."+table) })
	if at < 0 {
		return nil, err
	}
	output, err = b.kcat("-C", "-t", metadata.Topics[at].Topic, "-e", "-q", "-J", "-X", "fetch.wait.max.ms=10", "-X", "check.crcs=true")
	for decoder := json.NewDecoder(bytes.NewReader(output)); err == nil && decoder.More(); {
		records = append(records, record{})
		err = decoder.Decode(&records[len(records)-1])
	}
	return records, err
}

func (r record) envelope() (e envelope) {
	if r.Payload != nil {
		wrapped := struct{ Payload *envelope }{&e}
		_, _ = json.Unmarshal([]byte(*r.Payload), &e), json.Unmarshal([]byte(*r.Payload), &wrapped) // A bad one has no op.
	}
	return e
}

func (b *broker) sink(options string) sink {
	return sink{"kafka://" + b.address + options, func(table string, columns ...string) (rows []string, err error) {
		records, err := b.read(table)
		partitions := map[int]map[string]string{}
		for _, r := range records {
			switch e := r.envelope(); {
			case e.Op == "t" || partitions[r.Partition] == nil:
				if partitions[r.Partition] = map[string]string{}; e.Op == "t" {
					continue
				}
				fallthrough
			default:
				var cells []string
				for _, column := range columns {
					cells = append(cells, strings.Trim(strings.Replace(string(e.After[column]), "null", "NULL", 1), `"`))
				}
				if partitions[r.Partition][*r.Key] = strings.Join(cells, "|"); e.After == nil {
					delete(partitions[r.Partition], *r.Key)
				}
			}
		}
		for _, partition := range partitions {
			rows = slices.AppendSeq(rows, maps.Values(partition))
		}
		return rows, err
	}}
}

var (
	sharedClickHouse = sync.OnceValues(func() (*rig.Service, error) {
		dir := filepath.Join(buildDir, clickHouse)
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
		return rig.StartClickHouse(dir)
	})
	clickHouseDatabases atomic.Int64
)

type clickHouseDatabase struct {
	*rig.Service
	name string
}

func newClickHouse(t *testing.T) clickHouseDatabase {
	t.Helper()
	service, err := sharedClickHouse()
	check(t, err)
	return clickHouseDatabaseAt(t, service)
}

func clickHouseDatabaseAt(t *testing.T, service *rig.Service) clickHouseDatabase {
	t.Helper()
	c := clickHouseDatabase{service, fmt.Sprint("test", clickHouseDatabases.Add(1))}
	_, err := service.Call(http.MethodPost, "/", "CREATE DATABASE "+c.name)
	check(t, err)
	return c
}

func (c clickHouseDatabase) query(statement string) (string, error) {
	return c.Call(http.MethodPost, "/?database="+c.name, statement)
}

func (c clickHouseDatabase) sink() sink {
	return sink{"clickhouse://" + c.Address + "/" + c.name, func(table string, columns ...string) ([]string, error) {
		output, err := c.query("SELECT " + joined(columns, "ifNull(toString(%s), 'NULL')") + " FROM " + table + " FINAL FORMAT TSVRaw")
		return strings.FieldsFunc(output, func(r rune) bool { return r == '\n' }), err
	}}
}
