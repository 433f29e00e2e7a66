package capture

import "tailrace/change"

// Locatable is a further ability of a [Source]: its positions have a meaning outside Tailrace.
type Locatable interface {
	Locator() change.Locator
}

// LocatorOf returns nil for a source whose positions have none.
func LocatorOf(source Source) change.Locator {
	if locatable, is := source.(Locatable); is {
		return locatable.Locator()
	}
	return nil
}

// Comparable is a further ability of a [Source]: it reads places in its stream as its engine writes them.
type Comparable interface {
	// CompareTo returns a function that is positive for a position with transactions
	// that are not wholly before the place, and negative for one that has not reached it.
	// Its error completes the sentence "the place must be".
	CompareTo(place string) (func(change.Position) int, error)
}
