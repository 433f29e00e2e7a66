package config

import (
	"fmt"
	"strings"
	"time"
)

// ReloadPolicy says when stale tables are reloaded unasked. Its zero value is "auto": at any time.
type ReloadPolicy struct {
	Manual bool
	// From and Until, if they differ, are times of day that bound a window. It may span midnight.
	From, Until time.Duration
}

const clockLayout = "15:04"

// ParseReloadPolicy reads "auto", "manual" or a window such as "22:00-04:00".
func ParseReloadPolicy(text string) (ReloadPolicy, error) {
	switch strings.ToLower(text) {
	case "", "auto":
		return ReloadPolicy{}, nil
	case "manual":
		return ReloadPolicy{Manual: true}, nil
	}
	fromText, untilText, _ := strings.Cut(strings.Replace(text, "-24:00", "-00:00", 1), "-")
	from, fromErr := time.Parse(clockLayout, strings.TrimSpace(fromText))
	until, untilErr := time.Parse(clockLayout, strings.TrimSpace(untilText))
	if fromErr != nil || untilErr != nil || from.Equal(until) {
		return ReloadPolicy{}, fmt.Errorf("%q is not auto, manual or a window of local time such as 22:00-04:00", text)
	}
	return ReloadPolicy{From: timeOfDay(from), Until: timeOfDay(until)}, nil
}

// Allows reports whether a reload may start at that time, read in its own location.
func (p ReloadPolicy) Allows(at time.Time) bool {
	switch now := timeOfDay(at); {
	case p.Manual:
		return false
	case p.From < p.Until:
		return p.From <= now && now < p.Until
	default:
		return p.From <= now || now < p.Until
	}
}

// String returns the policy as the config file spells it.
func (p ReloadPolicy) String() string {
	switch {
	case p.Manual:
		return "manual"
	case p.From == p.Until:
		return "auto"
	default:
		return time.Time{}.Add(p.From).Format(clockLayout) + "-" + time.Time{}.Add(p.Until).Format(clockLayout)
	}
}

func timeOfDay(t time.Time) time.Duration {
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}
