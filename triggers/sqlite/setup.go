package sqlite

import (
	"context"
	"fmt"
	"time"

	"tailrace/capture"
)

const (
	// After installHold the write lock is left free for installPause, which is longer than the sleeps of a writer that waits for it.
	installHold  = 250 * time.Millisecond
	installPause = 110 * time.Millisecond
)

// install takes turns with the application, since SQLite reads its whole schema table for each new
// trigger. It may leave the rest to the next call.
func (s *session) install(ctx context.Context, read int64) error {
	defer s.conn.End()
	version, err := s.beginWrite()
	if err != nil {
		return err
	}
	found, err := s.survey(s.conn, read)
	if err != nil {
		return err
	}
	if read != 0 && found.bare {
		return capture.OtherDatabase("than this pipeline was following, and has neither its change table nor its triggers")
	}
	if err := s.conn.Run(append(found.repairs, s.firstWitness())...); err != nil {
		return fmt.Errorf("install triggers: %w", err)
	}
	for rest := found.additions; ; {
		for started := time.Now(); len(rest) > 0 && time.Since(started) < installHold; rest = rest[1:] {
			if err := s.conn.Run(rest[0]...); err != nil {
				return fmt.Errorf("install triggers: %w", err)
			}
		}
		if version, err = s.commitInstalled(version); err != nil || len(rest) == 0 {
			return err
		}
		select {
		case <-time.After(installPause):
		case <-ctx.Done():
			return ctx.Err()
		}
		// After anyone else's DDL the survey is out of date, and a new seal could cover a trigger that was put back.
		if now, err := s.beginWrite(); err != nil || now != version {
			return err
		}
	}
}

func (s *session) beginWrite() (schemaVersion int64, err error) {
	if err := s.conn.Run("BEGIN IMMEDIATE"); err != nil {
		return 0, err
	}
	return s.conn.Int("PRAGMA schema_version")
}

// commitInstalled takes the schema's version at the start of the transaction, and returns that at its end.
func (s *session) commitInstalled(before int64) (after int64, err error) {
	if err = s.conn.Run(s.reseal()...); err == nil {
		after, err = s.conn.Int("PRAGMA schema_version")
	}
	if err == nil {
		err = s.conn.Run("COMMIT")
	}
	if err == nil {
		s.installs = append(s.installs, [2]int64{before, after})
	}
	return after, err
}
