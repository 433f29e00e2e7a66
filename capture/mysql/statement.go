package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/capture/mysql/binlog"
	"tailrace/change"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
)

// apply follows one event of a group. Rows that were undone are passed over.
func (s *stream) apply(ctx context.Context, event *binlog.Event, undone bool) error {
	switch event.Type {
	case binlog.Map:
		s.bind(event)
		return nil
	case binlog.Insert, binlog.Update, binlog.Delete, binlog.JSONUpdate:
		return s.applyRows(event, undone)
	case binlog.Query:
		if v, _ := verbOf(event); v != noVerb {
			return nil
		}
		return s.applyStatement(ctx, event)
	case binlog.Incident:
		return s.loseTrack("the server reported that its binlog lacks some changes")
	default:
		return s.loseTrack(fmt.Sprintf("the binlog holds an event of the unknown type %d", event.Code))
	}
}

func (s *stream) loseTrack(reason string) error {
	s.source.doubt.Store(true)
	return s.staleAll(reason)
}

func (s *stream) applyStatement(ctx context.Context, event *binlog.Event) error {
	logged, err := event.Statement()
	if err != nil {
		return s.loseTrack(err.Error())
	}
	if logged.Provisional {
		return nil
	}
	statement := schema.Statement{Session: s.control.Server.Session, Doubtful: logged.Failed}
	home := statement.Database
	statement.Database, statement.SQLMode = string(logged.Database), logged.SQLMode
	sql, err := s.inUTF8(ctx, logged)
	if _, unreadable := errors.AsType[binlog.Unreadable](err); unreadable {
		sql, statement.Doubtful = logged.SQL, true
	} else if err != nil {
		return err
	}
	statement.SQL = string(sql)
	effect := s.schema.Apply(statement, home)
	if effect.Unknown {
		return s.followTextual(ctx, effect.Target)
	}
	if err := s.reconsiderTextual(); err != nil {
		return err
	}
	if s.goal != nil && s.goal.audit != nil && s.goal.audit.outdate(effect.Named) {
		s.source.doubt.Store(true)
	}
	if slices.ContainsFunc(slices.Concat(effect.Named, effect.Truncated), s.matters) {
		s.group.witness.spoil()
	}
	if effect.Pruned != nil && s.schema[effect.Named[0]].ID != 0 && s.schema[effect.Named[0]].Transactional() {
		return s.prune(s.schema[effect.Named[0]].ID, effect.Pruned)
	}
	if slices.ContainsFunc(effect.Named, s.matters) {
		return s.noteDDL()
	}
	for _, name := range effect.Truncated {
		if err := s.truncate(s.schema[name], logged.Private); err != nil {
			return err
		}
	}
	return nil
}

// prune commits the new list of partitions first, at the position before the
// statement. After a crash in between, the partition is unknown and the table reloads.
func (s *stream) prune(table change.TableID, pruned []change.Pruning) error {
	if s.group.wrote {
		return s.noteDDL()
	}
	if err := s.define(nil); err != nil {
		return err
	}
	s.group.wrote = true
	for _, rows := range pruned {
		if err := s.feed.Prune(table, rows); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) truncate(table *schema.Table, perhapsTemporary bool) error {
	switch {
	case table == nil || table.ID == 0:
		return nil
	case perhapsTemporary || table.Lost != "" || !table.Transactional():
		return s.stale("it was truncated", table.ID)
	default:
		s.group.wrote = true
		return s.feed.Truncate(table.ID)
	}
}

func (s *stream) matters(name schema.Name) bool {
	for range s.schema.KeysTo(name) {
		return true
	}
	return name.Database == s.control.Server.Database && (s.wants(name) || s.schema[name] != nil)
}

// noteDDL has the group end in new definitions. Those share no transaction with
// rows, so its rows, such as those of CREATE TABLE … SELECT, come by a load.
func (s *stream) noteDDL() error {
	s.source.doubt.Store(true)
	clear(s.bindings)
	if s.group.redefines = true; s.group.wrote {
		return s.staleAll(reasonRowsWithDDL)
	}
	return nil
}

const reasonRowsWithDDL = "rows changed in a transaction that also held DDL"

func (s *stream) inUTF8(ctx context.Context, logged binlog.Statement) ([]byte, error) {
	if !bytes.ContainsFunc(logged.SQL, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return logged.SQL, nil
	}
	rows, err := s.control.Query(ctx, fmt.Sprintf("SELECT character_set_name FROM information_schema.collations WHERE id = %d", logged.ClientCollation))
	if err != nil || len(rows) == 0 { // MariaDB lists no ids for its UCA collations, which clients use with UTF-8.
		return logged.SQL, err
	}
	return s.charsets.Named(rows[0][0]).Append(nil, logged.SQL)
}

func conversionError(charset string, err error) error {
	if number := mysql.ErrorNumber(err); number == wire.ER_INVALID_CHARACTER_STRING || number == wire.ER_PARSE_ERROR {
		return binlog.Unreadable("a text is not valid " + charset)
	}
	return fmt.Errorf("convert text from %s: %w", charset, err)
}
