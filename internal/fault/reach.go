//go:build !faults

package fault

import "time"

// Reach does nothing unless the program was built with the tag "faults".
func Reach(Point) {}

// Patience returns a timeout as it is, unless the program was built with the tag "faults".
func Patience(timeout time.Duration) time.Duration { return timeout }
