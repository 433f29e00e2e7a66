package binlog

import "github.com/go-mysql-org/go-mysql/replication"

// Statement is a Query event. Its fields point into the event.
type Statement struct {
	// SQL is in the character set of ClientCollation.
	SQL, Database   []byte
	SQLMode         uint64
	ClientCollation int
	// Failed says that it ended in an error, but had changed something by then.
	Failed bool
	// Private says that it used something of its session's, such as a temporary table.
	Private bool
	// Provisional marks the start or the rollback of an ALTER that MariaDB logs in two phases.
	Provisional bool
}

// Statement reads a Query event.
func (e *Event) Statement() (Statement, error) {
	const threadAndDuration, loadFields = 8, 13
	c := cursor{rest: e.Body}
	c.bytes(threadAndDuration)
	databaseSize := int(c.little(1))
	s := Statement{Failed: c.little(2) != 0, Private: e.flags&replication.LOG_EVENT_THREAD_SPECIFIC_F != 0}
	variablesSize := int(c.little(2))
	if e.Code == replication.EXECUTE_LOAD_QUERY_EVENT {
		c.bytes(loadFields)
	}
	s.readVariables(cursor{rest: c.bytes(variablesSize)})
	s.Database = c.bytes(databaseSize)
	if c.bytes(1); e.Code == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		c.inflateEvent()
	}
	s.SQL = c.rest
	return s, c.err()
}

// The session variables in a Query event.
const (
	variableSQLMode    = 1
	variableCharsets   = 4
	variableTimeZone   = 5
	variableCatalog    = 6
	variableInvoker    = 11
	variableAlterPhase = 130
)

// variableSizes are those of the variables that are passed over.
var variableSizes = [256]int{0: 4, 3: 4, 7: 2, 8: 2, 9: 8, 10: 4, 128: 3, 129: 8}

// readVariables stops at the first unknown one, as the server does. Those that matter come early.
func (s *Statement) readVariables(c cursor) {
	const startsAlter, rollsAlterBack = 2, 8
	for len(c.rest) > 0 {
		switch code := c.little(1); code {
		case variableSQLMode:
			s.SQLMode = c.little(8)
		case variableCharsets:
			s.ClientCollation = int(c.little(2))
			c.bytes(4)
		case variableTimeZone, variableCatalog:
			c.counted(1)
		case variableInvoker:
			c.counted(1)
			c.counted(1)
		case variableAlterPhase:
			s.Provisional = c.little(1)&(startsAlter|rollsAlterBack) != 0
			return
		default:
			if variableSizes[code] == 0 {
				return
			}
			c.bytes(variableSizes[code])
		}
	}
}
