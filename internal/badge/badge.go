// Package badge marks database sessions as those of one source or subscriber, so
// that a daemon which takes that over can end what its predecessor has left open.
package badge

import (
	"context"
	"hash/fnv"
)

type key struct{}

// Wear has the sessions that are opened with the context wear the badge of that name.
func Wear(ctx context.Context, name string) context.Context {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return context.WithValue(ctx, key{}, int64(hash.Sum64()>>1))
}

// Of returns the context's badge, which is not negative.
func Of(ctx context.Context) (badge int64, worn bool) {
	badge, worn = ctx.Value(key{}).(int64)
	return badge, worn
}
