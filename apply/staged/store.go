package staged

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

// StateVersion is the format of Tailrace's own tables at a target.
const StateVersion = 1

// ErrFenced says that another process now applies this subscriber's changes.
var ErrFenced = errors.New("another Tailrace process has taken over this target: stop one of the two, then restart the other")

// errMoved is retried, which reads the state again and finds out why.
var errMoved = errors.New("the subscriber's state at the target is not as this process left it")

// Progress is how far a subscriber has applied a log.
type Progress struct {
	Log    string
	Offset change.Offset
	// Position is that of the Commit at Offset. It tells a restored log from the original.
	Position change.Position
	// Latest is the last [Stamp.At] that was used.
	Latest int64
}

// TableState is what is stored of one table. Only Name and Detail are read back.
type TableState struct {
	Name                  dialect.Name
	Source, State, Reason string
	// Held says that the table at the target is this subscriber's.
	Held   bool
	Detail []byte
}

// Claim fences out any other applier of this source and subscriber, and returns
// what is stored. Once it has been fenced out itself, it fails with [ErrFenced].
func (t *Target) Claim(ctx context.Context, source string) (progress Progress, details [][]byte, err error) {
	first := t.id == ""
	s, err := t.Open(ctx)
	if err != nil {
		return progress, nil, err
	}
	defer s.Release()
	if err := s.ensureOwnTables(ctx, first); err != nil {
		return progress, nil, fmt.Errorf("create Tailrace's own tables: %w", err)
	}
	id := dialect.OwnName("subscriber", source, t.subscriber)
	if progress, err = s.takeOver(ctx, id, source, first); err != nil {
		return progress, nil, err
	}
	if first {
		t.id = id
	}
	rows, err := s.Query(ctx, fmt.Sprintf("SELECT detail FROM %s WHERE subscriber_id = '%s' ORDER BY table_name", s.tables.Name.SQL(s), id))
	for _, row := range rows {
		details = append(details, []byte(row[0]))
	}
	return progress, details, err
}

func (s *Session) takeOver(ctx context.Context, id, source string, first bool) (Progress, error) {
	table := s.subscribers.Name.SQL(s)
	// The update waits for a commit that the previous owner may still have under way.
	takeOver := fmt.Sprintf("UPDATE %s SET owner = '%s' WHERE id = '%s' AND version <= %d", table, s.owner, id, StateVersion)
	if !first {
		// An earlier owner comes back when the target is restored from a copy.
		takeOver += " AND owner <> '' AND owner <= '" + s.owner + "'"
	}
	if _, err := s.Exec(ctx, takeOver); err != nil {
		return Progress{}, err
	}
	rows, err := s.Query(ctx, fmt.Sprintf("SELECT version, owner, log_id, log_offset, source_position, latest_time FROM %s WHERE id = '%s'", table, id))
	if err != nil {
		return Progress{}, err
	}
	if len(rows) == 0 {
		row := textRow(len(s.subscribers.Columns), id, s.subscriber, source, s.owner, "", "")
		for _, number := range [...]int64{0, 0, StateVersion} {
			row = change.AppendInt(row, change.Int64, number)
		}
		return Progress{}, s.Append(ctx, s.subscribers, change.Rows(row).Reader())
	}
	stored := rows[0]
	if stored[0] != strconv.Itoa(StateVersion) {
		return Progress{}, fault.Setting("a newer Tailrace wrote %s (format %s): upgrade this one", s.subscribers.Name, stored[0])
	} else if stored[1] != s.owner {
		return Progress{}, ErrFenced
	}
	log, logErr := hex.DecodeString(stored[2])
	offset, offsetErr := strconv.ParseUint(stored[3], 10, 64)
	position, positionErr := hex.DecodeString(stored[4])
	latest, latestErr := strconv.ParseInt(stored[5], 10, 64)
	if err := errors.Join(logErr, offsetErr, positionErr, latestErr); err != nil {
		return Progress{}, fault.Setting("this subscriber's row in %s is damaged: delete it to have the tables loaded again: %w", s.subscribers.Name, err)
	}
	return Progress{Log: string(log), Offset: change.Offset(offset), Position: position, Latest: latest}, nil
}

// Advance stores the progress, provided that nobody else has since from. Its error may come from Commit.
func (s *Session) Advance(ctx context.Context, from change.Offset, to Progress) error {
	return s.execSoon(ctx, fmt.Sprintf(
		"UPDATE %s SET log_id = '%x', log_offset = %d, source_position = '%x', latest_time = %d WHERE id = '%s' AND owner = '%s' AND log_offset = %d",
		s.subscribers.Name.SQL(s), to.Log, to.Offset, []byte(to.Position), to.Latest, s.id, s.owner, from), func(matched int64) error {
		if matched != 1 {
			return errMoved
		}
		return nil
	})
}

// SaveTables forgets what is stored under the given names, then stores the states.
func (s *Session) SaveTables(ctx context.Context, forget []dialect.Name, states []TableState) error {
	if len(forget) > 0 {
		slots := dialect.Join(forget, ", ", func(_ int, name dialect.Name) string { return "'" + s.Slot(name) + "'" })
		if err := s.execSoon(ctx, fmt.Sprintf("DELETE FROM %s WHERE subscriber_id = '%s' AND slot IN (%s)", s.tables.Name.SQL(s), s.id, slots), nil); err != nil {
			return err
		}
	}
	if len(states) == 0 {
		return nil
	}
	var rows change.Rows
	for _, state := range states {
		rows = append(rows, textRow(len(s.tables.Columns), s.id, s.Slot(state.Name), state.Name.String(),
			state.Source, state.State, state.Reason, strconv.FormatBool(state.Held), string(state.Detail))...)
	}
	return s.appendSoon(ctx, s.tables, rows)
}

// Holder is another subscriber that keeps a table at this target.
type Holder struct{ id, Name, Source string }

// HolderOf returns the other subscriber that the table belongs to, or nil.
func (s *Session) HolderOf(ctx context.Context, name dialect.Name) (*Holder, error) {
	if s.holders == nil {
		rows, err := s.Query(ctx, fmt.Sprintf(
			"SELECT t.slot, o.id, o.name, o.source FROM %s AS t JOIN %s AS o ON o.id = t.subscriber_id WHERE t.held = 'true' AND o.id <> '%s'",
			s.tables.Name.SQL(s), s.subscribers.Name.SQL(s), s.id))
		if err != nil {
			return nil, err
		}
		s.holders = make(map[string]*Holder, len(rows))
		for _, row := range rows {
			s.holders[row[0]] = &Holder{id: row[1], Name: row[2], Source: row[3]}
		}
	}
	return s.holders[s.Slot(name)], nil
}

// ForgetHolders has [Session.HolderOf] ask the target again.
func (s *Session) ForgetHolders() { s.holders = nil }

// Evict takes a table from its holder, and fences out the holder's applier.
func (s *Session) Evict(ctx context.Context, holder *Holder, name dialect.Name) error {
	delete(s.holders, s.Slot(name))
	id := strings.Map(nameCharacter, holder.id)
	if err := s.execf(ctx, "UPDATE %s SET owner = '' WHERE id = '%s'", s.subscribers.Name.SQL(s), id); err != nil {
		return err
	}
	return s.execf(ctx, "DELETE FROM %s WHERE subscriber_id = '%s' AND slot = '%s'", s.tables.Name.SQL(s), id, s.Slot(name))
}

// nameCharacter keeps an id that was read from the target from being anything but text in SQL.
func nameCharacter(r rune) rune {
	if r == '_' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' {
		return r
	}
	return -1
}
