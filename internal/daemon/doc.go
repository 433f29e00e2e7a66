// Package daemon wires a config's sources, logs, appliers and loaders together and keeps them running.
//
// A [Daemon] is a config with its engines, and has a method for each of the binary's commands.
// Those that move rows run a [Supervisor], which owns everything that has a goroutine:
//
//	Supervisor
//	├─ pipeline      for each source whose log is on this disk
//	│  ├─ capture
//	│  └─ member     for each subscriber, with one kind of follower:
//	│                subscriber (a SQL target), forwarder (events), puller, resting (paused)
//	├─ post          for each source and each subscriber whose log is in Kafka; it stands by for a lease
//	│  └─ tenure     while it has the lease, with a Supervisor of its own and one pipeline:
//	│                capture into Kafka, with the follower elsewhere for each subscriber,
//	│                or one member that reads a cache of the log
//	└─ Task          for each scheduled job
//
// Each running part is a unit, which is never changed. After a new config or a pause, arrange
// stops the units that are outdated and starts those that are missing. A retrier keeps a unit
// going through failures, and the error that it gives up on ends the supervisor.
//
// A command that needs running pipelines goes to the daemon that has them, over
// the control socket or through Kafka. If there is none, it runs its own.
package daemon
