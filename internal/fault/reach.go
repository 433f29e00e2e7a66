//go:build !faults

package fault

// Reach does nothing unless the program was built with the tag "faults".
func Reach(Point) {}
