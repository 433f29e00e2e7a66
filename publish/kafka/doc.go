// Package kafka keeps a source's log in Kafka, with all that daemons on several
// hosts must agree on. It uses three topics.
//
// Every record's value starts as follows, with big-endian numbers. Whatever is too
// large for one record is cut into pieces, all but the last of which add 128 to the kind.
//
//	1  the format version
//	1  the kind
//	8  the writer's epoch
//	8  the sequence number
//
// # TOPIC: the log
//
// A writer appends a claim, whose Kafka offset is its epoch, reads the log up to that, and
// numbers what it writes from 0. Readers drop older epochs and repeated numbers. The writer
// counts a transaction as synced once the brokers have it and no newer claim precedes it,
// so every later writer finds it.
//
// An entry of records, encoded as in package change, either ends in a Commit or holds
// only records of the open transaction, which an abort or a claim drops. A segment starts
// with a checkpoint: JSON with the log's id and the [change.Checkpoint] so far.
//
// # TOPIC.state: leases and values
//
// The topic is compacted. A unit, which is the source or a subscriber, is claimed in the same
// way, under the key UNIT/claim. Its holder stores values under UNIT/NAME/EPOCH/SEQUENCE, and
// readers drop those of older epochs, and those that follow a higher number of their name. Once
// it has read a value back, the holder deletes the keys that this replaces. Beats, notes and
// the values of format 1 have no SEQUENCE in their keys. A unit is free once it is released, or
// silent for five seconds. The source's value "segments" says where in the log the checkpoints are.
//
// # TOPIC.calls: requests to a holder
//
// Partition 0 carries requests, and the others replies, with the call's id as the key.
// A caller keeps saying how many replies it has taken, which paces the holder and
// tells it that the caller is alive.
package kafka

import "errors"

var (
	// ErrFenced says that another process has claimed the unit or the log.
	ErrFenced = errors.New("another daemon has taken over")
	// ErrNoHolder says that no process holds the unit that a call is for, or no longer the same.
	ErrNoHolder = errors.New("no daemon is running it")
	// ErrNoLog says that the topics do not exist, or hold no log yet.
	ErrNoLog = errors.New("there is no log in Kafka yet: start the source first")
)
