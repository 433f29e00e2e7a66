package postgres

import (
	"testing"

	"tailrace/capture/sourcetest"
	"tailrace/internal/testdb"
)

func eachFlavor(t *testing.T, test func(*testing.T, testdb.Flavor)) {
	t.Parallel()
	for _, flavor := range testdb.PostgresFlavors() {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			test(t, flavor)
		})
	}
}

func subject(flavor testdb.Flavor) sourcetest.Subject {
	return sourcetest.Subject{New: New, Open: func(t *testing.T) sourcetest.Database {
		db := flavor.Database(t)
		return sourcetest.Database{URL: db.URL(), Script: db.Script}
	}}
}

func TestConformance(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) { subject(flavor).Run(t) })
}
