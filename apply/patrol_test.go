package apply

import (
	"testing"

	"tailrace/internal/stall"
)

func TestPatrolWakesAnIdleApplierBeforeItCountsAsHanging(t *testing.T) {
	if 2*patrolEvery > stall.Patience {
		t.Fatalf("a patrol every %s is too rare for the watchdog's %s", patrolEvery, stall.Patience)
	}
}
