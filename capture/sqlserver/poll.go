package sqlserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/triggers"
)

const reasonRestored = "the database was restored from a backup, or Change Tracking was turned off for a time"

// view is an open snapshot at one version.
type view struct {
	*session
	found   *survey
	version int64
	mark    triggers.Mark
	// heir, if set, gets the session when the polls are done with it.
	heir *reader
}

// poller keeps the snapshot of one poll open through the next. Change Tracking has no old rows,
// and does not say whether a deleted row existed at the last poll. That snapshot has both.
type poller struct {
	*tracking
	installer installer
	// base is the state in the log, if that is still open. latest is that of the last poll, which may have failed.
	base, latest *view
	spare        *session
}

func (k *tracking) Connect(ctx context.Context) (triggers.Session, error) {
	s, err := connect(ctx, k.options)
	if err != nil {
		return nil, err
	}
	return &poller{tracking: k, installer: installer{database: &k.database}, spare: s}, nil
}

func (p *poller) Identify(ctx context.Context, feed *capture.Feed) error {
	server, err := p.readServer(ctx, p.spare)
	if err != nil {
		return err
	}
	return feed.Identify(server.identity())
}

// Purge has nothing to do: the server cleans up by age.
func (p *poller) Purge(context.Context, triggers.Mark, bool) (bool, error) { return true, nil }

func (p *poller) Close() {
	for _, v := range []*view{p.base, p.latest} {
		if v != nil && v.heir != nil {
			v.heir.put(v.session)
		} else if v != nil {
			v.close()
		}
	}
	p.spare.close()
}

// retire takes a nil view too.
func (p *poller) retire(ctx context.Context, v *view) {
	switch {
	case v == nil:
	case v.heir != nil:
		v.heir.put(v.session)
	case p.spare == nil && v.end(ctx) == nil:
		p.spare = v.session
	default:
		v.close()
	}
}

func (p *poller) Poll(ctx context.Context, request triggers.Request) (*triggers.Poll, error) {
	if p.latest != nil && bytes.Equal(p.latest.mark, request.Mark) {
		p.base, p.latest = p.latest, p.base
	}
	p.retire(ctx, p.latest)
	if p.latest = nil; request.Thorough {
		p.installer.expire()
	}
	if err := p.open(ctx); err != nil {
		return nil, p.busy(err)
	}
	now, found := p.latest, p.latest.found
	poll, from := &triggers.Poll{Redefine: p.base == nil || p.base.found != found}, now.version
	if len(request.Mark) >= versionSize {
		if from = change.Int(request.Mark[:versionSize]); from > now.version || string(request.Mark[versionSize:]) != found.fork {
			poll.Lost = reasonRestored
		}
	}
	if poll.Redefine = poll.Redefine || poll.Lost != ""; poll.Redefine {
		poll.Definitions = found.define(request.Catalog)
	}
	var active []*table
	for i, t := range found.tables {
		if poll.Redefine && t.leastVersion > from {
			poll.Definitions[i].Stale = cmp.Or(poll.Definitions[i].Stale, reasonCleaned)
		}
		if t.record != "" && request.Catalog.Tables[t.defined.ID] != nil && (!poll.Redefine || poll.Definitions[i].Stale == "") {
			active = append(active, t)
		}
	}
	poll.Drain = func(ctx context.Context, feed *capture.Feed) (triggers.Mark, error) {
		if poll.Lost != "" || from == now.version {
			return now.mark, nil
		}
		return now.mark, p.busy(p.drain(ctx, feed, active, from))
	}
	if request.Keep {
		now.heir = newReader(found.tables, 1)
		poll.Tables = now.heir
	}
	return poll, nil
}

// A mark is the version, and then the recovery fork that it belongs to.
const versionSize = 8

// open makes the latest view, in which the catalog is as surveyed.
func (p *poller) open(ctx context.Context) (err error) {
	if p.spare == nil {
		if p.spare, err = connect(ctx, p.options); err != nil {
			return err
		}
	}
	if p.installer.due() {
		if err := p.installer.refresh(ctx, p.spare); err != nil {
			return err
		}
	}
	found := p.installer.found
	v := &view{session: p.spare, found: found}
	p.latest, p.spare = v, nil
	if err := v.begin(ctx, found.anyReadable()); err != nil {
		return err
	}
	var pulse string
	if err := v.row(ctx, "SELECT "+p.pulse()+", COALESCE(CHANGE_TRACKING_CURRENT_VERSION(), -1)", []any{&pulse, &v.version}); err != nil {
		return err
	}
	if pulse != found.pulse || v.version < 0 {
		return errResurvey
	}
	v.mark = append(binary.BigEndian.AppendUint64(nil, uint64(v.version)), found.fork...)
	return nil
}

// busy has a poll tried again, after a new survey, if a lock or DDL was in its way.
func (p *poller) busy(err error) error {
	if !isBusy(err) && !isGone(err) && !errors.Is(err, errResurvey) {
		return err
	}
	p.installer.expire()
	if p.latest != nil {
		p.latest.mark = triggers.Mark("failed")
	}
	return fmt.Errorf("%w: %w", triggers.ErrBusy, err)
}
