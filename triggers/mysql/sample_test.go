package mysql

import (
	"testing"

	"tailrace/capture/sourcetest"
)

func TestStoredLogsAreUnderstood(t *testing.T) {
	for _, head := range sourcetest.Samples(t, "mysql-trigger") {
		if at := sourcetest.Whole[mark](t, sourcetest.MarkOf(t, head.Position)); at.Bookmark == 0 || at.Token == "" {
			t.Errorf("the mark is %+v", at)
		}
		sourcetest.Whole[origin](t, head.Catalog.Sorted()[0].Origin)
	}
}
