package sqlgen

import (
	"database/sql"
	"testing"

	_ "modernc.org/sqlite"

	"tailrace/internal/testdb"
)

func TestSeedDecidesTheCase(t *testing.T) {
	first, again, other := Case(Postgres, 7), Case(Postgres, 7), Case(Postgres, 9)
	if first != again || first == other {
		t.Error("a case must depend on its seed and on nothing else")
	}
}

func TestEnginesAcceptEveryStatement(t *testing.T) {
	for seed := uint64(1); seed < 12; seed += 2 {
		testdb.Postgres.Database(t).Run(t, Case(Postgres, seed))
		testdb.MariaDB.Database(t).Run(t, Case(MySQL, seed))
		memory, err := sql.Open("sqlite", ":memory:")
		if err == nil {
			_, err = memory.Exec(Case(SQLite, seed))
			_ = memory.Close()
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}
