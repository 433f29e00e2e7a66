package main

import (
	"fmt"
	"os/exec"
	"strings"
	"time"

	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

// verifyTable races `verify` against the first load of the same table, and then
// has it find and mend three wrong rows while the source is being written.
func verifyTable(l *lab) {
	source, rows := l.database(testdb.Postgres), l.scaled(5_000_000)
	script(source, eventTable+eventRows, fmt.Sprint("1, ", rows))
	settle(source)
	for _, c := range l.tailrace(source, "log", server) {
		start := time.Now()
		c.work()
		l.results = append(l.results, result{kind: peer, name: "Tailrace's first load", figure: time.Since(start).Seconds()})
		settle(c.hosted)
		start = time.Now()
		process := must(c.pipeline.Run("verify"))
		took := time.Since(start)

		script(c.hosted, "UPDATE event SET note = '' WHERE id = 1; DELETE FROM event WHERE id = 2; INSERT INTO event (id) VALUES (-3)")
		repairUnderLoad(c.pipeline, source, rows)
		c.work()
		c.name = "verify"
		l.record(c, took.Seconds(), process)
	}
}

func repairUnderLoad(pipeline *rig.Pipeline, source *testdb.Database, rows int) {
	writes := exec.Command(program("pgbench"), "--no-vacuum", "--rate=1000", "--time=600", "--file=-", source.URL())
	writes.Stdin = strings.NewReader(fmt.Sprintf("\\set id random(3, %d)\nUPDATE event SET account = account + 1 WHERE id = :id;\n", rows))
	defer must(rig.Start(writes)).Kill()
	report := must(pipeline.Run("verify", "--repair")).Stdout()
	for _, wanted := range []string{"repaired", "1 missing, 1 extra, 1 changed", "changed id=1: note", "missing id=2", "extra id=-3"} {
		if !strings.Contains(report, wanted) {
			check(fmt.Errorf("verify does not report %q:\n%s", wanted, report))
		}
	}
}
