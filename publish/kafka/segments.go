package kafka

import (
	"encoding/json"
	"fmt"
	"slices"

	"tailrace/change"
	"tailrace/publish"
)

const (
	indexName = "segments"
	// mostSegments keeps the index within one message. Beyond it, neighbours are joined.
	mostSegments = 1024
)

// index is where readers can start. It may lack the newest segments, but names none that is gone.
type index struct {
	ID       string    `json:"id"`
	Segments []segment `json:"segments"`
}

type segment struct {
	// Offset precedes its first record.
	Offset change.Offset `json:"offset"`
	Place  place         `json:"place"`
	// Before counts the bytes that the log has ever had before it.
	Before int64 `json:"before"`
}

func (l *Log) index() (found index, err error) {
	stored := l.Value(Source, indexName)
	if stored == nil {
		return found, ErrNoLog
	} else if err := json.Unmarshal(stored, &found); err != nil || len(found.Segments) == 0 {
		return found, fmt.Errorf("%w: topic %s has no list of segments", publish.ErrDamaged, l.state.Topic)
	}
	return found, nil
}

// holding returns the position of the last segment that starts at or before an offset, or else 0.
func (x *index) holding(offset change.Offset) int {
	at := len(x.Segments) - 1
	for at > 0 && x.Segments[at].Offset > offset {
		at--
	}
	return at
}

func (x *index) add(s segment) {
	if len(x.Segments) == mostSegments {
		for i := range mostSegments / 2 {
			x.Segments[i] = x.Segments[2*i]
		}
		x.Segments = x.Segments[:mostSegments/2]
	}
	x.Segments = append(x.Segments, s)
}

// Size is the number of bytes in all segments, before compression.
func (w *Writer) Size() int64 {
	w.Lock()
	defer w.Unlock()
	return w.sent - w.index.Segments[0].Before
}

// Oldest is the offset at which the first segment starts.
func (w *Writer) Oldest() change.Offset {
	w.Lock()
	defer w.Unlock()
	return w.index.Segments[0].Offset
}

// SizeBehind is as [publish.Log.SizeBehind].
func (w *Writer) SizeBehind(offset change.Offset) int64 {
	w.Lock()
	defer w.Unlock()
	if at := slices.IndexFunc(w.index.Segments, func(s segment) bool { return s.Offset > offset }); at >= 0 {
		return w.sent - w.index.Segments[at].Before
	}
	return 0
}

// TrimTo is as [publish.Log.TrimTo], but does not wait for the brokers.
func (w *Writer) TrimTo(size int64, through change.Offset) error {
	w.update(func() {
		for s := w.index.Segments; len(s) > 1 && s[1].Offset <= through && w.sent-s[0].Before > size; s = s[1:] {
			w.index.Segments, w.unstored = s[1:], true
		}
	})
	return nil
}

// keepIndex stores the index whenever it changes, and only then deletes what that no longer names.
func (w *Writer) keepIndex() error {
	for deleted := int64(0); ; {
		if err := w.await(w.alive, func() bool { return w.unstored }); err != nil {
			return err
		}
		first, err := w.storeIndex()
		if err == nil && first.Offset > 0 && first.Place.At > deleted {
			deleted, err = first.Place.At, w.log.records.deleteBefore(w.alive, first.Place.At)
		}
		if err != nil {
			return err
		}
	}
}

func (w *Writer) storeIndex() (first segment, err error) {
	w.Lock()
	content, err := json.Marshal(w.index)
	first, w.unstored = w.index.Segments[0], false
	w.Unlock()
	if err != nil {
		return first, err
	}
	return first, w.lease.Put(w.alive, indexName, content)
}
