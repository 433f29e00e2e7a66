package status

import (
	"slices"
	"sync"
)

// Board is the current [Report]. Any goroutine may use it.
type Board struct {
	// refreshing guards refreshers, and has them run one at a time.
	refreshing sync.Mutex
	refreshers []*func()

	mu     sync.Mutex
	report Report

	file file
}

// Track has refresh bring its entries up to date before each report, so that nothing
// is built while nobody looks. It is also called at once, and a last time by untrack.
func (b *Board) Track(refresh func()) (untrack func()) {
	b.refreshing.Lock()
	defer b.refreshing.Unlock()
	b.refreshers = append(b.refreshers, &refresh)
	refresh()
	return func() {
		b.refreshing.Lock()
		defer b.refreshing.Unlock()
		b.refreshers = slices.DeleteFunc(b.refreshers, func(other *func()) bool { return other == &refresh })
		refresh()
	}
}

// Report returns a copy. It shares the lists of tables, which are replaced and never modified.
func (b *Board) Report() Report {
	b.refreshing.Lock()
	defer b.refreshing.Unlock()
	for _, refresh := range b.refreshers {
		(*refresh)()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	report := b.report
	report.Sources, report.Subscribers = slices.Clone(report.Sources), slices.Clone(report.Subscribers)
	return report
}

// SetConsole records the address of the web console.
func (b *Board) SetConsole(url string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.report.Console = url
}

// SetRefused records why a new config is not in force, or with "" that it is.
func (b *Board) SetRefused(reason string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.report.Refused = reason
}

// Source changes a source's entry, which it adds if need be.
func (b *Board) Source(name string, update func(*Source)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.IndexFunc(b.report.Sources, func(s Source) bool { return s.Name == name })
	if at < 0 {
		at, b.report.Sources = len(b.report.Sources), append(b.report.Sources, Source{Name: name, State: Starting})
	}
	update(&b.report.Sources[at])
}

// Subscriber changes a subscriber's entry, which it adds if need be.
func (b *Board) Subscriber(name string, update func(*Subscriber)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.IndexFunc(b.report.Subscribers, func(s Subscriber) bool { return s.Name == name })
	if at < 0 {
		at, b.report.Subscribers = len(b.report.Subscribers), append(b.report.Subscribers, Subscriber{Name: name, State: Starting})
	}
	update(&b.report.Subscribers[at])
}

// SubscribersOf changes the entries of a source's subscribers.
func (b *Board) SubscribersOf(source string, update func(*Subscriber)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.report.Subscribers {
		if b.report.Subscribers[i].Source == source {
			update(&b.report.Subscribers[i])
		}
	}
}

// Forget removes a source that is no longer tracked, and its subscribers.
func (b *Board) Forget(source string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.report.Sources = slices.DeleteFunc(b.report.Sources, func(s Source) bool { return s.Name == source })
	b.report.Subscribers = slices.DeleteFunc(b.report.Subscribers, func(s Subscriber) bool { return s.Source == source })
}

// ForgetSubscriber removes a subscriber that a source no longer has.
func (b *Board) ForgetSubscriber(source, name string) {
	b.refreshing.Lock() // A refresh that is under way may still know it.
	defer b.refreshing.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.report.Subscribers = slices.DeleteFunc(b.report.Subscribers, func(s Subscriber) bool { return s.Source == source && s.Name == name })
}
