package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// gcPercent keeps memory close to what batches need. They hold no pointers, so collecting often costs little.
	gcPercent = 40
	// A daemon rests if it allocates less than restingBytes in restingTime.
	restingTime, restingBytes = 3 * time.Second, 1 << 20
	// worthReturning is how much must have been allocated since memory was last returned.
	worthReturning = 2 << 20
)

// paceCollector lets the heap grow to 32 MB before the first collection, since a start would spend a third of its time on them.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const firstPercent = 800 // of 4 MB
	debug.SetGCPercent(firstPercent)
	runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, gcPercent)
}

// returnMemory gives back what a resting daemon does not use, until ctx ends. The runtime would take minutes, and keep some.
func returnMemory(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var before, returnedAt uint64
	for {
		select {
		case <-time.After(restingTime):
		case <-ctx.Done():
			return
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-before < restingBytes && now-returnedAt >= worthReturning {
			debug.FreeOSMemory()
			returnedAt = now
		}
		before = now
	}
}
