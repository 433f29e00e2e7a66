package main

import (
	"fmt"
	"syscall"
	"time"
)

// idle watches a daemon whose 1,000 tables do not change, for long enough to see its periodic work.
func idle(l *lab) {
	const calming, watched = 3 * time.Second, time.Minute
	source := shapes[0].backlog().source(l)
	for _, c := range caughtUp(l.tailrace(source, "log", server)) {
		l.profile(c)
		daemon := must(c.pipeline.Start("run"))
		l.later(daemon.Kill)
		time.Sleep(calming)
		before := must(daemon.CPUSoFar())
		time.Sleep(watched)
		used := must(daemon.CPUSoFar()) - before
		c.name = fmt.Sprintf("%s, with %d MB resident at the end", c.name, must(daemon.RSS())/1e6)
		daemon.Signal(syscall.SIGTERM)
		check(daemon.Wait())
		l.record(c, 100*used.Seconds()/watched.Seconds(), daemon)
	}
}
