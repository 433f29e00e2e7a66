package main

import (
	"fmt"
	"strconv"

	"tailrace/internal/testdb"
)

// drainSysbench leaves out sysbench's secondary index, which only the replica would have to keep up.
func drainSysbench(l *lab) {
	source := l.database(testdb.MariaDB)
	sysbench := func(args ...string) {
		execute("sysbench", append([]string{
			"oltp_write_only", "--mysql-host=127.0.0.1", "--mysql-port=" + strconv.Itoa(source.Server.Port),
			"--mysql-user=" + source.User, "--mysql-db=" + source.Name,
			"--table-size=" + strconv.Itoa(l.scaled(500_000)), "--create_secondary=off",
		}, args...)...)
	}
	sysbench("prepare")
	serial, parallel := l.replica("serial replica", source, 0), l.replica("parallel replica", source, 16)
	ours := caughtUp(l.tailrace(source, "log", server))

	script(source, "SET GLOBAL sync_binlog = 0, innodb_flush_log_at_trx_commit = 2")
	sysbench("--threads=4", "--time=0", "--events="+strconv.Itoa(l.scaled(100_000)), "run")
	script(source, "SET GLOBAL sync_binlog = 1, innodb_flush_log_at_trx_commit = 1")
	l.race(serial, parallel, ours)
}

func (l *lab) replica(name string, source *testdb.Database, threads int) []contender {
	position := func() (gtid string) {
		check(l.connect(source).QueryRow("SELECT @@gtid_binlog_pos").Scan(&gtid))
		return gtid
	}
	return l.peer(name, source, func(target *testdb.Database) func() {
		dumpMariaDBInto(source, target)
		script(target, `SET GLOBAL slave_parallel_threads = %d, slave_parallel_mode = optimistic,
			slave_parallel_max_queued = 4194304, gtid_slave_pos = '%s';
			CHANGE MASTER TO master_host = '127.0.0.1', master_port = %d, master_user = '%s', master_use_gtid = slave_pos`,
			threads, position(), source.Server.Port, source.User)
		pool := l.connect(target)
		return func() {
			must(pool.Exec("START SLAVE"))
			await(pool, fmt.Sprintf("SELECT master_gtid_wait('%s', 10) = 0", position()))
		}
	})
}

func dumpMariaDBInto(source, target *testdb.Database) {
	client := func(db *testdb.Database) string {
		return fmt.Sprintf("--no-defaults --host=127.0.0.1 --port=%d --user=%s %s", db.Server.Port, db.User, db.Name)
	}
	execute("bash", "-o", "pipefail", "-c", "mariadb-dump "+client(source)+" --single-transaction | mariadb "+client(target))
}

func loadMariaDB(l *lab) {
	source := l.database(testdb.MariaDB)
	script(source, `SET sql_log_bin = 0, unique_checks = 0, foreign_key_checks = 0;
		CREATE TABLE event (id bigint PRIMARY KEY, account int, amount decimal(12,2),
			happened datetime(6), done boolean, token varchar(32), note varchar(80));
		INSERT INTO event SELECT seq, seq %% 100000, seq %% 1000000 / 100, '2026-01-01' + INTERVAL seq * 1.5 SECOND,
			seq %% 3 = 0, md5(seq), concat(md5(seq + 0.1), ' ', md5(seq + 0.5)) FROM seq_1_to_%d`, l.scaled(4_000_000))
	dump := l.peer(`mariadb-dump \| mariadb`, source, func(target *testdb.Database) func() {
		return func() { dumpMariaDBInto(source, target) }
	})
	l.race(dump, bareLoads(l.tailrace(source, "log", server)))
}

func bigMariaDBTransaction(l *lab) {
	source := l.database(testdb.MariaDB)
	script(source, narrowTable)
	ours := caughtUp(l.tailrace(source, "log", server))
	script(source, "INSERT INTO narrow SELECT seq, seq %% 1000, concat('row number ', seq) FROM seq_1_to_%d", l.scaled(10_000_000))
	l.race(ours)
}
