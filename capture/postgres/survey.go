package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	pg "tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
)

// The versions from which the server has failover slots, and publishes stored generated columns.
const (
	failoverVersion  = 17
	generatedVersion = 18
)

// surveyTimeout is how a server that has gone silent is noticed.
const surveyTimeout = 2 * time.Minute

// survey is the server's catalog at one moment, which is ahead of the stream.
type survey struct {
	tables      []*pg.Relation
	publication *publication
	visible     visibility
	// lsn is above the commit of every change that the survey shows.
	lsn     LSN
	version int
	cost    time.Duration
}

// visibility says which transactions had ended when a snapshot was taken.
type visibility struct {
	next    uint32
	running []uint32
}

const visibilitySQL = `pg_snapshot_xmax(pg_current_snapshot())::xid, ARRAY(SELECT pg_snapshot_xip(pg_current_snapshot())::xid)`

// Check also surveys a standby, which has no place to insert WAL at.
const surveySQL = "SELECT CASE WHEN pg_is_in_recovery() THEN '0/0' ELSE pg_current_wal_insert_lsn() END, " + visibilitySQL

func (v visibility) sees(xid uint32) bool {
	return int32(xid-v.next) < 0 && !slices.Contains(v.running, xid)
}

// takeSurvey runs in a transaction of its own.
func (src *Source) takeSurvey(ctx context.Context, conn *pgx.Conn) (*survey, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	started, taken := time.Now(), &survey{version: pg.MajorVersion(conn)}
	err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: pg.BeginSnapshot}, func(pgx.Tx) (err error) {
		err = conn.QueryRow(ctx, surveySQL).Scan(&taken.lsn, &taken.visible.next, &taken.visible.running)
		if err != nil {
			return err
		}
		if taken.tables, err = pg.ReadCatalog(ctx, conn, src.options.Wants); err != nil {
			return err
		}
		taken.publication, err = src.readPublication(ctx, conn)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the source's catalog: %w", pg.Classify(err))
	}
	taken.cost = time.Since(started)
	return taken, nil
}

// unsent reports whether the stream leaves the column out.
func (s *survey) unsent(attribute *pg.Attribute) bool {
	return attribute.Generated == "v" || attribute.Generated != "" && s.version < generatedVersion
}

// publication is the pipeline's own, and what matters of the others.
type publication struct {
	exists, owned bool
	// complete says that its options let every change through.
	complete bool
	// stamp changes with its options.
	stamp   string
	members map[uint32]*member
	// priors are the identities to put back, by relation. othersPriors are other pipelines' notes.
	priors, othersPriors map[uint32]priorIdentity
	// otherColumnLists are the relations that another publication names with some
	// of their columns, and otherOmitsGenerated says that one leaves generated
	// columns out. In both cases REPLICA IDENTITY FULL would make updates fail.
	otherColumnLists    []uint32
	otherOmitsGenerated bool
}

// member is a relation in the publication. Row is new each time that it is added.
type member struct {
	Relation, Row, Xmin uint32
	Filtered            bool
}

// note is the publication's comment, which lets teardown work with no local state.
type note struct {
	Version int                      `json:"tailrace"`
	Priors  map[uint32]priorIdentity `json:"prior_replica_identities,omitempty"`
}

const noteVersion = 1

// priorIdentity is what followed REPLICA IDENTITY before Tailrace set FULL.
type priorIdentity struct {
	Kind  string `json:"kind"`
	Index string `json:"index,omitempty"`
}

type publicationRow struct {
	OID             uint32
	Name, Stamp     string
	Owned, Complete bool
	OmitsGenerated  bool
	Comment         string
	ColumnLists     []uint32
}

// to_jsonb reads the columns that only newer servers have.
const publicationsSQL = `
SELECT p.oid, p.pubname, concat(p.oid, '@', p.xmin), pg_has_role(p.pubowner, 'USAGE'),
	p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND NOT p.pubviaroot AND coalesce(to_jsonb(p)->>'pubgencols', 's') = 's',
	(p.pubupdate OR p.pubdelete) AND coalesce(to_jsonb(p)->>'pubgencols', 's') <> 's',
	coalesce((SELECT description FROM pg_description WHERE objoid = p.oid AND classoid = 'pg_publication'::regclass), ''),
	ARRAY(SELECT r.prrelid FROM pg_publication_rel r WHERE p.pubname <> $1 AND r.prpubid = p.oid AND to_jsonb(r)->>'prattrs' IS NOT NULL)
FROM pg_publication p`

const membersSQL = `
SELECT r.prrelid, r.oid, r.xmin, coalesce(to_jsonb(r)->>'prqual', to_jsonb(r)->>'prattrs') IS NOT NULL
FROM pg_publication_rel r WHERE r.prpubid = $1`

func (src *Source) readPublication(ctx context.Context, conn *pgx.Conn) (*publication, error) {
	rows, err := pg.Collect[publicationRow](ctx, conn, publicationsSQL, src.name)
	if err != nil {
		return nil, err
	}
	read := &publication{members: map[uint32]*member{}, priors: map[uint32]priorIdentity{}, othersPriors: map[uint32]priorIdentity{}}
	for _, row := range rows {
		if row.Name != src.name {
			_ = json.Unmarshal([]byte(row.Comment), &note{Priors: read.othersPriors}) // Others' comments can be anything.
			read.otherColumnLists = append(read.otherColumnLists, row.ColumnLists...)
			read.otherOmitsGenerated = read.otherOmitsGenerated || row.OmitsGenerated
			continue
		}
		read.exists, read.owned, read.complete, read.stamp = true, row.Owned, row.Complete, row.Stamp
		own := note{Priors: read.priors}
		if json.Unmarshal([]byte(row.Comment), &own) == nil && own.Version > noteVersion {
			return nil, fault.Setting("a newer Tailrace made the publication %s: upgrade this one", src.name)
		}
		members, err := pg.Collect[member](ctx, conn, membersSQL, row.OID)
		if err != nil {
			return nil, err
		}
		for _, m := range members {
			read.members[m.Relation] = m
		}
	}
	return read, nil
}

// carries reports whether all changes to the relation are published.
func (p *publication) carries(relation uint32) bool {
	return p.members[relation] != nil && !p.members[relation].Filtered
}

func (src *Source) noteSQL(priors map[uint32]priorIdentity) string {
	comment, _ := json.Marshal(note{Version: noteVersion, Priors: priors}) // Numbers and strings always encode.
	return "COMMENT ON PUBLICATION " + pg.Quote(src.name) + " IS " + pg.Literal(string(comment))
}

func (src *Source) alterPublication(clause string) string {
	return "ALTER PUBLICATION " + pg.Quote(src.name) + " " + clause
}

// publicationSQL makes the publication exist with the right options, or is empty.
func (src *Source) publicationSQL(found *survey) string {
	options := "(publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
	if found.version >= generatedVersion {
		options += ", publish_generated_columns = stored"
	}
	switch {
	case !found.publication.exists:
		return "CREATE PUBLICATION " + pg.Quote(src.name) + " WITH " + options + ")"
	case !found.publication.complete:
		return src.alterPublication("SET " + options + ")")
	default:
		return ""
	}
}
