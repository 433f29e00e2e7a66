package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

// backlog gets each change into the log by itself, while the first subscriber is away.
func (p *pipeline) backlog(changes ...string) {
	p.t.Helper()
	for _, statements := range changes {
		p.source.run(p.t, statements)
		p.expect(0, "tail", "--subscriber", "puller", "--once")
	}
}

// newBackloggedPipeline has a second subscriber, whose pulls run capture alone.
func newBackloggedPipeline(t *testing.T, source *database, url string) *pipeline {
	t.Helper()
	source.run(t, `CREATE TABLE idle (id int PRIMARY KEY)`)
	p := newEventPipeline(t, source, url)
	p.Subscribe("puller", "pull:")
	p.Subscribers[1].Tables = "[idle]"
	p.catchUp()
	return p
}

// The table has the same names and types after the swap as before it.
func TestClickHouseDoesNotSwapColumnsTwice(t *testing.T) {
	t.Parallel()
	source, target := newShop(t, testdb.MariaDB), newSink(t, clickHouse)
	source.run(t, `ALTER TABLE item ADD sold int`)
	p := newBackloggedPipeline(t, source, target.url)
	p.backlog(`ALTER TABLE item CHANGE stock spare int; ALTER TABLE item CHANGE sold stock int; ALTER TABLE item CHANGE spare sold int`)
	p.dieAt(fault.EventsAcknowledged, 1)
	p.catchUp()
	check(t, target.equal(source, "item", "id", "stock", "sold")())
}

// The new table is read under the name that the old one still has in the backlog.
func TestEventsFollowASwapOfTablesBehindABacklog(t *testing.T) {
	t.Parallel()
	source, b := newShop(t, testdb.MariaDB), newBroker(t)
	target := b.sink("?schemas=false&partitions=1")
	p := newBackloggedPipeline(t, source, target.url)
	p.backlog(`CREATE TABLE fresh (id int PRIMARY KEY, stock int); INSERT INTO fresh VALUES (7, 7)`,
		strings.Repeat(`INSERT INTO item (id) SELECT seq + (SELECT max(id) FROM item) FROM seq_1_to_4096;`, 10),
		`DROP TABLE item; ALTER TABLE fresh RENAME TO item`)
	b.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.SleepControl(func() { time.Sleep(20 * time.Millisecond) }) // A slow broker lets the load get ahead.
		return nil, nil, false
	})
	p.start()
	p.eventually(func() error {
		if p.requireSilence(p.daemon.Output(), "is stopped"); !strings.Contains(p.daemon.Output(), "table copied") {
			return errors.New("the table has not been loaded")
		}
		return target.equal(source, "item", "id", "stock")()
	})
}

func TestEventsGoToANewPrefixFromAnIdleSource(t *testing.T) {
	t.Parallel()
	source, b := newSource(t, sqliteFile), newBroker(t)
	source.run(t, shopTable)
	p := newPipeline(t, source, byTrigger)
	p.Subscribe("events", "")
	for _, prefix := range []string{"/old", "/new"} {
		p.Subscribers[0].URL = b.sink(prefix + "?partitions=1").url
		p.requireMention(p.catchUp(), "3 rows loaded")
	}
}
