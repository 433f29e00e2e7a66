package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tailrace/internal/oracle"
	"tailrace/internal/rig"
)

// series is a derived table of n from 1 to count, in SQL that every engine takes.
func series(count int) string {
	const digit = "(SELECT 0 AS d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4" +
		" UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	terms, digits := []string{"1"}, []string{}
	for weight := 1; weight == 1 || weight < count; weight *= 10 {
		terms = append(terms, fmt.Sprintf("%d * d%[1]d.d", weight))
		digits = append(digits, fmt.Sprintf("%s d%d", digit, weight))
	}
	return fmt.Sprintf("(SELECT n FROM (SELECT %s AS n FROM %s) every WHERE n <= %d) series",
		strings.Join(terms, " + "), strings.Join(digits, ", "), count)
}

// pgbenchAccounts is the size of pgbench's scale 1.
const pgbenchAccounts = 100_000

// bank has pgbench's tables. Each transaction adds one amount to all four, so their sums are always equal.
type bank struct {
	*database
	accounts int
}

func newBank(t *testing.T, source *database, accounts int) bank {
	t.Helper()
	source.run(t, `
		CREATE TABLE pgbench_accounts (aid integer PRIMARY KEY, bid int, abalance int, filler varchar(84));
		CREATE TABLE pgbench_branches (bid integer PRIMARY KEY, bbalance int);
		CREATE TABLE pgbench_history (tid int, bid int, aid int, delta int, mtime timestamp NULL);
		CREATE TABLE pgbench_tellers (tid integer PRIMARY KEY, bid int, tbalance int);
		INSERT INTO pgbench_branches VALUES (1, 0);
		INSERT INTO pgbench_tellers SELECT n, 1, 0 FROM `+series(10)+`;
		INSERT INTO pgbench_accounts SELECT n, 1, 0, 'savings' FROM `+series(accounts))
	return bank{source, accounts}
}

// background repeats step until stop is called, which fails the test if a step has failed.
func background(t *testing.T, pause time.Duration, step func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		var err error
		for err == nil && ctx.Err() == nil {
			err = step()
			time.Sleep(pause)
		}
		result <- err
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// trade keeps two sessions writing. None of their statements may fail, whatever Tailrace does.
func (b bank) trade(t *testing.T) (stop func()) {
	t.Helper()
	return b.tradeJudged(t, func(err error) error { return err })
}

// tradeThroughRestarts is trade on a server that may go away.
func (b bank) tradeThroughRestarts(t *testing.T) (stop func()) {
	t.Helper()
	return b.tradeJudged(t, func(error) error { return nil })
}

func (b bank) tradeJudged(t *testing.T, judge func(error) error) (stop func()) {
	t.Helper()
	db, err := oracle.Open(b.url)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	transfer := func() error {
		account, teller, amount := 1+rand.IntN(b.accounts), 1+rand.IntN(10), rand.IntN(10_001)-5000
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		for _, statement := range []string{
			"UPDATE pgbench_accounts SET abalance = abalance + %[3]d WHERE aid = %[1]d",
			"UPDATE pgbench_tellers SET tbalance = tbalance + %[3]d WHERE tid = %[2]d",
			"UPDATE pgbench_branches SET bbalance = bbalance + %[3]d",
			"INSERT INTO pgbench_history VALUES (%[2]d, 1, %[1]d, %[3]d, CURRENT_TIMESTAMP)",
		} {
			if _, err := tx.Exec(fmt.Sprintf(statement, account, teller, amount)); err != nil {
				return errors.Join(fmt.Errorf("the application's write failed: %w", err), tx.Rollback())
			}
		}
		return tx.Commit()
	}
	step := func() error { return judge(transfer()) }
	first, second := background(t, 15*time.Millisecond, step), background(t, 15*time.Millisecond, step)
	return func() { first(); second() }
}

// pgbench is trade by the real program.
func (b bank) pgbench(t *testing.T) (stop func()) {
	t.Helper()
	path, err := b.hosted.Server.Flavor.Program("pgbench")
	check(t, err)
	return background(t, 0, func() error {
		process, err := rig.Start(exec.Command(path, "--no-vacuum", "--client=3", "--rate=200", "--time=2", b.url))
		if err != nil {
			return err
		}
		return process.Wait()
	})
}

// auditor reads a target again and again, and fails the test if the books ever do not balance.
type auditor struct {
	stop     func()
	audits   atomic.Int64
	obstacle atomic.Value
}

func (b bank) audit(t *testing.T, target *database) *auditor {
	prefix := target.name(b.database, "pgbench_")
	sum := func(column, table string) string {
		return fmt.Sprintf(", (SELECT CAST(coalesce(sum(%s), 0) AS char(20)) FROM %s%s)", column, prefix, table)
	}
	query := "SELECT (SELECT count(*) FROM " + prefix + "accounts)" +
		sum("abalance", "accounts") + sum("tbalance", "tellers") + sum("bbalance", "branches") + sum("delta", "history")
	a := &auditor{}
	a.stop = background(t, 150*time.Millisecond, func() error {
		var rows int
		var accounts, tellers, branches, history string
		switch err := target.scan(query, &rows, &accounts, &tellers, &branches, &history); {
		case err != nil && (a.audits.Load() == 0 || isLocked(err)):
			a.obstacle.Store(err.Error()) // not loaded yet, or it is the daemon's turn
			return nil
		case err != nil:
			return fmt.Errorf("a reader of %s failed: %w", target.engine, err)
		case rows != b.accounts || accounts != tellers || accounts != branches || accounts != history:
			return fmt.Errorf("a reader of %s saw %d accounts with %s, tellers with %s, branches with %s and history with %s",
				target.engine, rows, accounts, tellers, branches, history)
		}
		a.audits.Add(1)
		return nil
	})
	return a
}

func isLocked(err error) bool { return strings.Contains(err.Error(), "Could not set lock on file") }

// auditAll returns a condition that holds once each auditor has seen the tables.
func (b bank) auditAll(t *testing.T, targets []*database) (allSeen func() error, stop func()) {
	auditors := map[string]*auditor{}
	for _, target := range targets {
		auditors[target.engine] = b.audit(t, target)
	}
	allSeen = func() error {
		for engine, a := range auditors {
			if a.audits.Load() == 0 {
				return fmt.Errorf("no reader has seen the tables in %s: %v", engine, a.obstacle.Load())
			}
		}
		return nil
	}
	return allSeen, func() {
		for _, a := range auditors {
			a.stop()
		}
	}
}
