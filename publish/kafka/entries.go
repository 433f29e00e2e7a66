package kafka

import (
	"context"
	"encoding/json"
	"fmt"

	"tailrace/change"
	"tailrace/internal/broker"
	"tailrace/publish"
)

// place is where an entry of the log begins: at that Kafka offset or later, with no claim in between.
type place struct {
	At       int64  `json:"at"`
	Epoch    int64  `json:"epoch"`
	Sequence uint64 `json:"sequence"`
}

// description is the body of a checkpoint.
type description struct {
	ID    string            `json:"id"`
	Start change.Checkpoint `json:"start"`
}

// entries reads what counts of the log.
type entries struct {
	partition
	joiner
	got   fetched
	epoch int64
	// id and passed are the log as of the last entry.
	id     string
	passed publish.Tracker
	// size counts the bytes of records.
	size int64
}

func (l *Log) entriesAt(from place) *entries {
	return &entries{partition: l.records, joiner: joiner{next: from.Sequence}, got: fetched{Fetched: broker.Fetched{Next: from.At}}, epoch: from.Epoch}
}

// enter reads a segment's checkpoint.
func (l *Log) enter(ctx context.Context, id string, s segment) (*entries, error) {
	e := l.entriesAt(s.Place)
	for {
		m, err := e.read(ctx)
		if err != nil {
			return nil, err
		} else if m == nil && e.got.Next < e.got.End {
			continue
		}
		var about description
		if m == nil || m.kind != checkpoint || json.Unmarshal(m.body, &about) != nil || about.ID != id || about.Start.Offset != s.Offset {
			return nil, fmt.Errorf("%w: topic %s has no checkpoint at Kafka offset %d", publish.ErrDamaged, e.Topic, s.Place.At)
		}
		e.id, e.size = id, s.Before
		e.passed.Reset(about.Start)
		return e, nil
	}
}

// read returns the next whole entry, or nil after a fetch that completed none.
func (e *entries) read(ctx context.Context) (*message, error) {
	if len(e.got.messages) == 0 {
		got, err := e.fetch(ctx, e.got.Next)
		if err != nil {
			return nil, err
		}
		e.got = got
	}
	for len(e.got.messages) > 0 {
		m := &e.got.messages[0]
		switch e.got.messages = e.got.messages[1:]; {
		case m.kind == claim:
			e.epoch, e.joiner = m.at, joiner{}
			return m, nil
		case m.epoch > e.epoch:
			return nil, fmt.Errorf("%w: a claim is missing before Kafka offset %d", publish.ErrDamaged, m.at)
		case m.epoch == e.epoch && m.kind != tombstone:
			if whole, err := e.add(m); whole || err != nil {
				return m, err
			}
		}
	}
	return nil, nil
}

// play passes on the records of the next entry, and reports whether that drops the open transaction instead.
func (e *entries) play(ctx context.Context, each func(*change.Record) error) (aborts bool, err error) {
	m, err := e.read(ctx)
	if m == nil || err != nil {
		return false, err
	}
	switch m.kind {
	case claim, abort:
		e.passed.Rollback()
		return true, nil
	case checkpoint:
		var about description
		if json.Unmarshal(m.body, &about) != nil || about.ID != e.id || about.Start.Offset != e.passed.Offset() {
			return false, fmt.Errorf("%w: another log begins in topic %s", publish.ErrNotRetained, e.Topic)
		}
		return false, nil
	default:
	}
	e.size += int64(len(m.body))
	var record change.Record
	for rest := m.body; len(rest) > 0; {
		if rest, err = record.Decode(rest); err == nil {
			err = e.passed.Append(&record)
		}
		if err != nil {
			return false, fmt.Errorf("%w: topic %s at Kafka offset %d: %w", publish.ErrDamaged, e.Topic, m.at, err)
		} else if err := each(&record); err != nil {
			return false, err
		}
	}
	return false, nil
}
