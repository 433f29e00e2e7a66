package sqlserver

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/microsoft/go-mssqldb/msdsn"

	"tailrace/internal/dialect"
	"tailrace/internal/preflight"
)

const (
	allowSnapshotsAtTarget = "ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON"
	// leastTargetVersion is that of SQL Server 2016. Azure SQL reports 12, and has editions from firstCloudEdition on.
	leastTargetVersion, firstCloudEdition = 13, 5
)

const targetServerQuery = `SELECT CONVERT(int, SERVERPROPERTY('ProductMajorVersion')), CONVERT(int, SERVERPROPERTY('EngineEdition')),
 USER_NAME(), CONVERT(nvarchar(128), DATABASEPROPERTYEX(DB_NAME(), 'Updateability')),
 snapshot_isolation_state, is_read_committed_snapshot_on, delayed_durability,
 HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'CREATE TABLE'), HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'CREATE SCHEMA')
FROM sys.databases WHERE name = DB_NAME()`

// schemaRightsQuery yields no row for a missing schema, and otherwise 1 if the user has all rights on it.
const schemaRightsQuery = `SELECT MIN(HAS_PERMS_BY_NAME(%s, 'SCHEMA', wanted.name))
FROM (VALUES ('ALTER'), ('SELECT'), ('INSERT'), ('UPDATE'), ('DELETE')) AS wanted (name) HAVING SCHEMA_ID(%s) IS NOT NULL`

// Check implements [dialect.Checker].
func (s *targetSession) Check(ctx context.Context, tables []dialect.Name) (findings preflight.Findings, err error) {
	findings.Warn("%s", Unproven)
	address, err := s.url()
	if err == nil {
		err = InspectConnection(address, &findings)
	}
	if err != nil {
		return findings, err
	}
	rows, err := s.Query(ctx, targetServerQuery)
	if len(rows) == 0 {
		return findings, err
	}
	server, user := rows[0], Quote(rows[0][2])
	version, _ := strconv.Atoi(server[0])
	edition, _ := strconv.Atoi(server[1])
	findings.Require(version >= leastTargetVersion || edition >= firstCloudEdition, "the target is older than SQL Server 2016: upgrade it")
	findings.Require(server[3] == "READ_WRITE", "the target is read-only: give the primary's address")
	findings.Require(server[7] == "1", "the user may not create tables: run GRANT CREATE TABLE TO %s", user)
	if server[4] != "1" {
		findings.Warn("the target allows no snapshots, which verify and the reload of a table that keeps its past need: run %s", allowSnapshotsAtTarget)
	}
	if server[5] != "true" {
		findings.Warn("readers and Tailrace block each other, and a query can see part of a transaction: run ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT ON")
	}
	if server[6] == "2" {
		findings.Warn("a power cut can lose what the target has committed: run ALTER DATABASE CURRENT SET DELAYED_DURABILITY = DISABLED")
	}
	var schemas []string
	for _, table := range tables {
		schemas = append(schemas, table.Schema)
	}
	for _, schema := range slices.Compact(slices.Sorted(slices.Values(schemas))) {
		rights, err := s.Query(ctx, fmt.Sprintf(schemaRightsQuery, Literal(Quote(schema)), Literal(schema)))
		if err != nil {
			return findings, err
		} else if len(rights) == 0 {
			findings.Require(server[8] == "1", "the user may not create schemas: run CREATE SCHEMA %s AUTHORIZATION %s", Quote(schema), user)
		} else {
			findings.Require(rights[0][0] == "1", "the user lacks rights: run GRANT ALTER, SELECT, INSERT, UPDATE, DELETE ON SCHEMA::%s TO %s", Quote(schema), user)
		}
	}
	return findings, nil
}

// InspectConnection reports how connections to a URL are protected.
func InspectConnection(address string, findings *preflight.Findings) error {
	config, err := Config(address)
	if err != nil {
		return err
	}
	protection := preflight.Verified
	if config.Encryption != msdsn.EncryptionRequired && config.Encryption != msdsn.EncryptionStrict {
		protection = preflight.Plain
	} else if config.TLSConfig.InsecureSkipVerify && config.TLSConfig.VerifyPeerCertificate == nil && config.TLSConfig.VerifyConnection == nil {
		protection = preflight.Encrypted
	}
	findings.Connection(config.Host, protection, "add encrypt=true to the URL, and certificate=FILE.pem if the system does not know the authority")
	return nil
}
