package config

import (
	"testing"
	"time"
)

func TestReloadPolicy(t *testing.T) {
	// Each pattern has a character for every second hour of the day.
	for text, allowed := range map[string]string{
		"auto": "yyyyyyyyyyyy", "manual": "------------",
		"22:00-04:00": "yy---------y", "02:00-06:01": "-yyy--------", "20:00-00:00": "----------yy",
	} {
		policy, err := ParseReloadPolicy(text)
		if err != nil || policy.String() != text {
			t.Fatalf("%s is read as %s (%v)", text, policy, err)
		}
		for i, want := range allowed {
			if at := time.Date(2030, 1, 1, 2*i, 0, 0, 0, time.FixedZone("", 3600)); policy.Allows(at) != (want == 'y') {
				t.Errorf("%s is wrong at %s", text, at)
			}
		}
	}
	for _, text := range []string{"22-04", "22:00", "25:00-01:00", "01:00-01:00"} {
		if _, err := ParseReloadPolicy(text); err == nil {
			t.Errorf("%s is taken", text)
		}
	}
}
