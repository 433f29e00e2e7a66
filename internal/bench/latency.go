package main

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/internal/testdb"
)

const (
	commitInterval = time.Millisecond
	writers        = 16
)

// latency is the 99th percentile from a commit's acknowledgement until a polling reader of the target sees the row.
func latency(l *lab) {
	source := l.database(testdb.Postgres)
	script(source, "CREATE TABLE tick (id int PRIMARY KEY, note text)")
	for _, c := range caughtUp(l.tailrace(source, "log", server)) {
		l.profile(c)
		daemon := must(c.pipeline.Start("run"))
		l.later(daemon.Kill)
		from, to := l.connect(source), l.connect(c.hosted)
		from.SetMaxIdleConns(writers)
		script(source, "INSERT INTO tick VALUES (-1, 'the daemon is up')")
		await(to, "SELECT EXISTS (SELECT FROM tick)")

		count := l.scaled(20_000)
		committed, seen := make([]time.Time, count), make([]time.Time, count)
		var group errgroup.Group
		group.Go(func() error { return writeTicks(from, committed) })
		group.Go(func() error { return watchTicks(to, seen) })
		check(group.Wait())
		daemon.Signal(os.Interrupt)
		check(daemon.Wait())

		delays := make([]time.Duration, count)
		for id := range delays {
			delays[id] = seen[id].Sub(committed[id])
		}
		slices.Sort(delays)
		l.record(c, delays[count*99/100].Seconds()*1000, daemon)
	}
}

func writeTicks(source *sql.DB, committed []time.Time) error {
	var group errgroup.Group
	group.SetLimit(writers)
	start := time.Now()
	for id := range committed {
		time.Sleep(time.Until(start.Add(time.Duration(id) * commitInterval)))
		group.Go(func() error {
			_, err := source.Exec("INSERT INTO tick VALUES ($1, md5(random()::text))", id)
			committed[id] = time.Now()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if took, planned := time.Since(start), time.Duration(len(committed))*commitInterval; took > planned*21/20+100*time.Millisecond {
		return fmt.Errorf("the source took %s for the commits of %s", took, planned)
	}
	return nil
}

func watchTicks(target *sql.DB, seen []time.Time) error {
	deadline := time.Now().Add(time.Duration(len(seen))*commitInterval + time.Minute)
	for firstUnseen := 0; firstUnseen < len(seen); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("row %d never arrived", firstUnseen)
		}
		// The order keeps the plan on the index, though the table was empty when it was analyzed.
		rows, err := target.Query("SELECT id FROM tick WHERE id >= $1 ORDER BY id LIMIT 1000", firstUnseen)
		if err != nil {
			return err
		}
		for id := 0; rows.Next() && rows.Scan(&id) == nil; {
			if seen[id].IsZero() {
				seen[id] = time.Now()
			}
		}
		if err := errors.Join(rows.Err(), rows.Close()); err != nil {
			return err
		}
		for firstUnseen < len(seen) && !seen[firstUnseen].IsZero() {
			firstUnseen++
		}
	}
	return nil
}
