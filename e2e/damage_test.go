package e2e

import (
	"os"
	"testing"

	"tailrace/internal/testdb"
)

// spot is a byte of the log's last segment, given the segment's size before and after some changes.
type spot struct {
	name string
	at   func(before, after int64) int64
}

func (s spot) String() string { return s.name }

var spots = []spot{
	{"segment-header", func(_, _ int64) int64 { return 30 }},
	{"frame-header", func(before, _ int64) int64 { return before + 2 }},
	{"payload", func(before, _ int64) int64 { return before + 25 }},
	{"last-byte", func(_, after int64) int64 { return after - 1 }},
}

func (p *pipeline) lastSegment() (path string, size int64) {
	p.t.Helper()
	segments := p.segments()
	info, err := os.Stat(segments[len(segments)-1])
	check(p.t, err)
	return segments[len(segments)-1], info.Size()
}

// flip has some changes logged, and then inverts a byte.
func (p *pipeline) flip(s spot, logChanges func()) {
	p.t.Helper()
	_, before := p.lastSegment()
	logChanges()
	path, after := p.lastSegment()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	check(p.t, err)
	defer file.Close()
	one := make([]byte, 1)
	_, err = file.ReadAt(one, s.at(before, after))
	check(p.t, err)
	_, err = file.WriteAt([]byte{^one[0]}, s.at(before, after))
	check(p.t, err)
}

func TestFlippedByteUnderTheDaemon(t *testing.T) {
	forAllAtOnce(t, spots, func(t *testing.T, s spot) {
		source, ahead, behind := newShop(t, testdb.MariaDB), newTarget(t, sqlite), newTarget(t, postgres)
		events, toEvents := newSinkBehindProxy(t, clickHouse)
		p := newPipeline(t, source, byLog, ahead, behind)
		links := append(p.throughProxies()[1:], toEvents)
		p.Subscribe("events", events.url)
		allEqual := func() {
			p.converge()
			p.eventually(events.equal(source, "item", "id", "stock"))
		}
		p.start()
		allEqual()
		// Two subscribers fail with one change in hand, and so have to read the log again.
		for _, link := range links {
			link.refuse(true)
		}
		p.flip(s, func() {
			source.run(t, sell)
			p.awaitError(postgres, "")
			p.awaitError("events", "")
			source.run(t, "DELETE FROM item WHERE id = 2")
			p.converge(ahead)
		})
		for _, link := range links {
			link.refuse(false)
		}
		allEqual()
		p.requireMention(p.output(), "the log is damaged")
		source.run(t, sell)
		allEqual()
		p.stop()
		source.run(t, sell)
		p.once()
	})
}

func TestFlippedByteWhileStopped(t *testing.T) {
	forEach(t, spots, func(t *testing.T, s spot) {
		source := newShop(t, sqliteFile)
		p := newPipeline(t, source, byTrigger, newTarget(t, sqlite))
		p.Subscribe("mailer", "pull:")
		p.once()
		p.flip(s, func() {
			source.run(t, sell)
			p.once()
		})
		source.run(t, "DELETE FROM item WHERE id = 2")
		p.once()
		p.requireMention(p.output(), "the log is damaged", "reloaded")
		p.requireMention(p.expect(0, "tail", "--subscriber", "mailer", "--once"), `"op":"stale"`)
	})
}

func TestFlippedByteAheadOfAConsumer(t *testing.T) {
	forEach(t, spots, func(t *testing.T, s spot) {
		source := newShop(t, sqliteFile)
		p := newPipeline(t, source, byTrigger, newTarget(t, sqlite))
		p.Subscribe("mailer", "pull:")
		p.start()
		p.converge()
		pull := []string{"tail", "--subscriber", "mailer", "--once"}
		p.expect(0, pull...)
		p.flip(s, func() {
			for range 2 {
				source.run(t, sell)
				p.converge()
			}
		})
		// It goes on from the head if it can reach that, and otherwise says what to do.
		consumer := p.spawn(pull...)
		if p.awaitExit(consumer) != 0 {
			p.requireMention(consumer.Output(), "the log is damaged", "restart the daemon")
			p.stop()
			consumer = p.spawn(pull...)
			check(t, consumer.Wait())
		}
		p.requireMention(consumer.Stdout(), `"op":"stale"`)
	})
}
