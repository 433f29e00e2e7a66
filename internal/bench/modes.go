package main

import (
	"context"
	"fmt"

	"tailrace/internal/oracle"
)

// drainAsHistory has the mirror for its peer.
func drainAsHistory(l *lab) {
	source := spread.source(l)
	mirror, history := l.tailrace(source, "log", server), l.tailrace(source, "log", server)
	for i := range history {
		mirror[i].kind, mirror[i].name = peer, "Tailrace as a mirror"
		history[i].name = "Tailrace with history"
		history[i].pipeline.Subscribers[0].More = map[string]string{"mode": "history"}
		history[i].verify = func() error {
			keepCurrentVersions(l, history[i].target)
			return oracle.Compare(context.Background(), source.URL(), history[i].target, oracle.Options{})
		}
	}
	caughtUp(mirror)
	caughtUp(history)
	spread.pileUp(l, source)
	l.race(mirror, history)
}

// keepCurrentVersions turns history into what can be compared with the source.
func keepCurrentVersions(l *lab, url string) {
	target := must(oracle.Open(url))
	defer target.Close()
	var ended int
	if check(target.QueryRow("SELECT count(_valid_to) FROM account").Scan(&ended)); ended != l.scaled(400_000) {
		check(fmt.Errorf("%d versions have ended after %d updates", ended, l.scaled(400_000)))
	}
	for _, table := range []string{"account", "finish"} {
		must(target.Exec(fmt.Sprintf("DELETE FROM %s WHERE _valid_to IS NOT NULL; ALTER TABLE %[1]s DROP _valid_from, DROP _valid_to, ADD PRIMARY KEY (id)", table)))
	}
}
