// Package parquet writes events as Parquet files, on disk or in S3-compatible storage.
//
// Files are made in the subscriber's directory, named in the receipt that is
// stored with its progress, and only then put in place. After a crash those in
// the receipt are put in place, and all others are made again.
package parquet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"tailrace/apply/events"
	"tailrace/change"
	"tailrace/internal/address"
	"tailrace/internal/durable"
	"tailrace/internal/fault"
	"tailrace/jobs/format"
)

// store is where finished files go.
type store interface {
	fmt.Stringer
	parking
	ping(context.Context) error
	// read fails with [fs.ErrNotExist] or [fs.ErrPermission] where those apply.
	read(ctx context.Context, name string) ([]byte, error)
	// put makes a local file appear whole under a name with slashes. It may remove the file.
	put(ctx context.Context, name, path string) error
	// place makes a file of the receipt appear, unless an earlier call has. The witness is the last of its batch.
	place(ctx context.Context, f, witness made, draft string) error
}

type target struct{ settings events.Settings }

// layout is a URL's content.
type layout struct {
	store     store
	rollBytes uint64
	rollAge   time.Duration
	options   format.Options
}

// New makes the target of parquet:DIR[?OPTIONS] or s3://[KEY:SECRET@]BUCKET[/PREFIX][?OPTIONS].
func New(settings events.Settings) (events.Target, error) {
	t := &target{settings}
	_, err := t.layout()
	return t, err
}

func (t *target) layout() (l layout, err error) {
	at, err := t.settings.Address()
	if err != nil {
		return l, err
	}
	l = layout{
		store:     directory(at.Path),
		rollBytes: address.Positive(at, "roll_size", humanize.ParseBytes, 128*humanize.MByte, "128MB"),
		rollAge:   address.Positive(at, "roll_age", time.ParseDuration, time.Minute, "10m"),
		options:   format.Options{Format: format.Parquet, Compression: at.Choice("compression", "snappy", "zstd", "gzip", "none")},
	}
	if at.Scheme == "s3" {
		l.store, err = newBucket(at)
	}
	return l, errors.Join(err, at.Err())
}

// Name escapes a leading dot or underscore too, since readers pass over such directories.
func (*target) Name(table *change.Table) string {
	name := url.PathEscape(table.String())
	if strings.IndexAny(name, "._") == 0 {
		name = fmt.Sprintf("%%%02X%s", name[0], name[1:])
	}
	return strings.ReplaceAll(name, "=", "%3D")
}

func (t *target) Ping(ctx context.Context) error {
	l, err := t.layout()
	if err != nil {
		return err
	}
	return l.store.ping(ctx)
}

// receipt is covered by the version of the progress that holds it.
type receipt struct {
	Sequence int64   `json:"sequence"`
	Files    []made  `json:"files,omitempty"`
	Witness  witness `json:"witness,omitzero"`
}

// made is a finished file: its name in the drafts' directory, and that in the store.
type made struct {
	Draft string `json:"draft"`
	Name  string `json:"name"`
	// Parked is where in the store it waits, if it does.
	Parked string `json:"parked,omitempty"`
	// Upload is how it gets into a bucket.
	Upload *upload `json:"upload,omitempty"`
}

func (t *target) Open(ctx context.Context, stored json.RawMessage) (events.Sink, error) {
	l, err := t.layout()
	if err != nil {
		return nil, err
	}
	s := &sink{target: t, layout: l, drafts: filepath.Join(t.settings.Home.Dir, "drafts"), files: make(map[change.TableID]*file)}
	if err := events.ReadReceipt(stored, &s.receipt); err != nil {
		return nil, err
	}
	// The clock keeps the sequence rising even if the state directory was lost.
	s.Sequence = max(s.Sequence, time.Now().UnixMicro()*sequencePerMicro)
	if err := s.publish(ctx); err != nil {
		return nil, err
	} else if err := s.clearParking(ctx); err != nil {
		return nil, fmt.Errorf("clear %s in %s: %w", parkingName, s.store, err)
	}
	return s, errors.Join(os.RemoveAll(s.drafts), durable.MkdirAll(s.drafts))
}

// sequencePerMicro is more rows than are ever written in a microsecond.
const sequencePerMicro = 1000

func (s *sink) publish(ctx context.Context) error {
	for _, f := range s.Files {
		if f.Name == s.Witness.Name {
			// A witness that is missing stays so until the next audit.
			if whole, err := s.witnessed(ctx, s.Witness.Former); err != nil {
				return err
			} else if !whole {
				break
			}
		}
		if err := s.store.place(ctx, f, s.Files[len(s.Files)-1], filepath.Join(s.drafts, f.Draft)); err != nil {
			return fmt.Errorf("put %s into %s: %w", f.Name, s.store, err)
		}
		fault.Reach(fault.FilePlaced)
	}
	s.Files = nil
	return nil
}
