package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"tailrace/internal/oracle"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

const megabytesDecoded unit = "%.1f MB decoded"

// sourceReads is what the source's own statistics say that it has done.
type sourceReads struct{ decodedBytes, rows int64 }

// readsOf waits for other sessions to end, which is when they report.
func readsOf(pool *sql.DB) (reads sourceReads) {
	await(pool, `SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	check(pool.QueryRow(`SELECT (SELECT sum(total_bytes) FROM pg_stat_replication_slots),
		(SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables)`).Scan(&reads.decodedBytes, &reads.rows))
	return reads
}

// fanOut has one subscriber for the peer of ten. Neither may read a row of a table.
func fanOut(l *lab) {
	l.scale /= 5
	source, host := appendOnly.source(l), l.target(testdb.Postgres)
	var contenders []contender
	for _, count := range []int{1, 10} {
		pipeline := rig.NewPipeline(l.binary, must(os.MkdirTemp(l.dir, "fan")), source.URL(), "log")
		for i := range count {
			pipeline.Subscribe(fmt.Sprint("target", i), must(host.Server.CreateDatabase(context.Background())).URL())
		}
		contenders = append(contenders, contender{
			kind: server, name: fmt.Sprintf("Tailrace, subscribers: %d", count),
			work: func() *rig.Process { return must(pipeline.Run("run", "--once")) },
			verify: func() (err error) {
				for _, subscriber := range pipeline.Subscribers {
					err = errors.Join(err, oracle.Compare(context.Background(), source.URL(), subscriber.URL, oracle.Options{}))
				}
				return err
			},
		})
	}
	contenders[0].kind = peer
	caughtUp(contenders)
	appendOnly.pileUp(l, source)
	pool := l.connect(source)
	pool.SetMaxOpenConns(1)
	for _, c := range contenders {
		before := readsOf(pool)
		process := c.work()
		after := readsOf(pool)
		if after.rows != before.rows {
			check(fmt.Errorf("%s: %d rows were read from the source's tables", c.name, after.rows-before.rows))
		}
		l.record(c, float64(after.decodedBytes-before.decodedBytes)/1e6, process)
	}
}
