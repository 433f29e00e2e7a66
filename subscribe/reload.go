package subscribe

import "time"

const (
	// MaxLoadsInARow ends a finite run in which a table keeps turning stale.
	MaxLoadsInARow = 5
	// CalmAfter is how long a table must go without a load for its loads to count as in a row no longer.
	CalmAfter = 10 * time.Minute
)

// ReloadWait is how long a table waits for its next load, after one that took so long and followed
// earlier ones in a row. It doubles up to a multiple of that load's duration, or up to leastLimit if that is more.
func ReloadWait(earlier int, took, leastLimit time.Duration) time.Duration {
	const shortest, longest, maxIdleRatio = 100 * time.Millisecond, time.Hour, 20
	if earlier == 0 {
		return 0
	}
	return min(max(shortest, took/4)<<min(earlier, 16), max(maxIdleRatio*took, leastLimit), longest)
}
