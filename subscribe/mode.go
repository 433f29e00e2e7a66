package subscribe

import (
	"cmp"
	"slices"

	"tailrace/change"
)

// Mode says what a SQL target keeps of a table's past.
type Mode string

// The modes.
const (
	Mirror     Mode = "mirror"
	SoftDelete Mode = "soft_delete"
	History    Mode = "history"
	Changelog  Mode = "changelog"
)

// The operations that a changelog can pick.
const (
	InsertEvent = "insert"
	UpdateEvent = "update"
	DeleteEvent = "delete"
)

// Keeps returns the mode.
func (s *Shape) Keeps() Mode { return cmp.Or(s.orPlain().Mode, Mirror) }

// Logs reports whether a changelog takes an operation.
func (s *Shape) Logs(event string) bool {
	return len(s.Events) == 0 || slices.Contains(s.Events, event)
}

// Caveat says how the table differs from what the rules ask for, or nothing.
func (s *Shape) Caveat() string {
	if s.orPlain().Asked == "" {
		return ""
	}
	return "it has no primary key, so it is kept as a changelog and not as " + string(s.Asked)
}

// modeOf returns no mode for a mirror.
func (r *Rules) modeOf(table *change.Table) (mode Mode, events []string) {
	mode, events = r.Mode, r.Events
	for _, rule := range r.Tables {
		if meant, _ := rule.covers(table); meant {
			if mode = cmp.Or(rule.Mode, mode); len(rule.Events) > 0 {
				events = rule.Events
			}
		}
	}
	switch mode {
	case "", Mirror:
		return "", nil
	case Changelog:
		return mode, events
	default:
		return mode, nil
	}
}
