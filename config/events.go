package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"tailrace/subscribe"
)

// What a subscriber does about a full log.
const (
	Hold   = "hold"
	Reload = "reload"
)

// TakesEvents reports whether the address is of a subscriber that is not an SQL database.
func (e Endpoint) TakesEvents() bool {
	engine := e.Engine()
	return engine == Pull || engine == Kafka || engine == Parquet || engine == S3 || engine == ClickHouse
}

// ReloadsWhenFull reports whether the subscriber may fall off a full log. By default only one that keeps no history does.
func (s *Subscriber) ReloadsWhenFull() bool {
	if s.OnFull != "" {
		return s.OnFull == Reload
	}
	keepsPast := func(mode subscribe.Mode) bool { return mode != "" && mode != subscribe.Mirror }
	if keepsPast(s.Rules.Mode) || slices.ContainsFunc(s.Rules.Tables, func(r subscribe.Rule) bool { return keepsPast(r.Mode) }) {
		return false
	}
	return !s.TakesEvents() || s.Engine() == ClickHouse
}

var startsWithDay = regexp.MustCompile(`^\d{4}-\d\d-\d\d($|[T ])`)

// events reads the keys that say which events a subscriber needs.
func (b *builder) events(at string, written subscriberEntry, subscriber *Subscriber) {
	if written.OnFull != "" {
		subscriber.OnFull = b.choice(at+"on_full", written.OnFull, Hold, Reload)
	}
	subscriber.SkipsLoad = b.choice(at+"snapshot", written.Snapshot, "initial", "never") == "never"
	if engine := subscriber.Engine(); subscriber.SkipsLoad && engine != Kafka && engine != Parquet && engine != S3 {
		b.report(at+"snapshot", "only Kafka and Parquet can do without the rows that are there")
	}
	if from := b.text(at+"from", written.From); from != "" {
		var err error
		if !startsWithDay.MatchString(from) {
			subscriber.FromPlace = from
		} else {
			subscriber.From, err = time.Parse(time.RFC3339, strings.Replace(from, " ", "T", 1))
		}
		if err != nil {
			b.report(at+"from", "is %q, but must be a time with its zone, such as 2027-01-04T10:15:00Z", from)
		} else if !subscriber.SkipsLoad {
			b.report(at+"from", "goes with snapshot: never")
		}
	}
	if subscriber.TakesEvents() && subscriber.VerifyEvery > 0 {
		b.report(at+"verify_every", "a %s subscriber cannot be verified", subscriber.Engine())
	}
}
