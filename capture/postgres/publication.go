package postgres

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	pg "tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
)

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
	Name, Stamp     string
	Owned, Complete bool
	OmitsGenerated  bool
	Comment         string
	ColumnLists     []uint32
}

// to_jsonb reads the columns that only newer servers have.
const publicationsSQL = `
SELECT p.pubname, concat(p.oid, '@', p.xmin), pg_has_role(p.pubowner, 'USAGE'),
	p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubtruncate AND NOT p.pubviaroot AND coalesce(to_jsonb(p)->>'pubgencols', 's') = 's',
	(p.pubupdate OR p.pubdelete) AND coalesce(to_jsonb(p)->>'pubgencols', 's') <> 's',
	coalesce((SELECT description FROM pg_description WHERE objoid = p.oid AND classoid = 'pg_publication'::regclass), ''),
	ARRAY(SELECT r.prrelid FROM pg_publication_rel r WHERE p.pubname <> $1 AND r.prpubid = p.oid AND to_jsonb(r)->>'prattrs' IS NOT NULL)
FROM pg_publication p`

// On a server that has no filters, their names fall to the outer query.
const membersSQL = `
SELECT m.* FROM (SELECT NULL AS prqual, NULL AS prattrs) older, LATERAL (
	SELECT r.prrelid, r.oid, r.xmin, coalesce(prqual::text, prattrs::text) IS NOT NULL
	FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE p.pubname = $1) m`

// publicationRows are what a [publication] is made from.
type publicationRows struct {
	all     []*publicationRow
	members []*member
}

// askPublications returns rows that are there once the batch has run.
func (src *Source) askPublications(batch *pgx.Batch) *publicationRows {
	rows := new(publicationRows)
	pg.Queue(batch, &rows.all, publicationsSQL, src.name)
	pg.Queue(batch, &rows.members, membersSQL, src.name)
	return rows
}

func (src *Source) readPublication(ctx context.Context, conn *pgx.Conn) (*publication, error) {
	batch := new(pgx.Batch)
	rows := src.askPublications(batch)
	if err := conn.SendBatch(ctx, batch).Close(); err != nil {
		return nil, pg.Classify(err)
	}
	return src.publicationOf(rows)
}

func (src *Source) publicationOf(rows *publicationRows) (*publication, error) {
	read := &publication{members: map[uint32]*member{}, priors: map[uint32]priorIdentity{}, othersPriors: map[uint32]priorIdentity{}}
	for _, row := range rows.all {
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
		for _, m := range rows.members {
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
