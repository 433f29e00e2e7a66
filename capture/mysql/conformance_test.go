package mysql

import (
	"testing"

	"tailrace/capture/sourcetest"
	"tailrace/internal/testdb"
)

func TestConformance(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor testdb.Flavor) {
		subject := sourcetest.Subject{
			New: New,
			Open: func(t *testing.T) sourcetest.Database {
				db := flavor.Shared(t).Database(t)
				return sourcetest.Database{URL: db.URL(), Script: db.Script}
			},
		}
		subject.Run(t)
	})
}
