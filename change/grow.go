package change

import "slices"

// Room makes space for n more items by doubling. Append alone grows a large
// slice by a quarter, and so has five times its final size cleared and copied.
func Room[Slice ~[]Item, Item any](buffer Slice, n int) Slice {
	if cap(buffer)-len(buffer) >= n {
		return buffer
	}
	return slices.Grow(buffer, max(n, len(buffer)))
}
