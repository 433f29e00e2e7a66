package change

// Coordinates place a change in its source's stream, in the terms of that engine's own tools.
type Coordinates struct {
	// Commit is where the transaction ends, and Change where the row's own entry is: as an LSN of
	// PostgreSQL, or as an offset in File. Without a mark, Change is Commit.
	Commit, Change uint64
	// File is MySQL's binlog.
	File string
	// Transaction is PostgreSQL's id, or the number that follows Origin in a GTID. It is 0 if there is none.
	Transaction uint64
	Origin      string
	// Server is the id of the MySQL server that made the change.
	Server uint32
	// Row counts the rows that share an entry, from 0 on MySQL and from 1 on SQL Server.
	Row uint64
	// CommitLSN and ChangeLSN are SQL Server's.
	CommitLSN, ChangeLSN [10]byte
}

// Locator reads a Commit's position, and the mark of one of its records, which may be empty.
// It reports false for a position that it does not know. One goroutine uses it at a time.
type Locator func(position Position, mark []byte) (Coordinates, bool)
