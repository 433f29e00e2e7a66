package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/fault"
)

const pagesPerPart = 4096

// extent is the size of a leaf now, which covers all that an older snapshot sees of it.
type extent struct {
	Pages       int64
	RowsPerPage float64
	// Bounds is the partition's condition, if it has to be read through its table.
	Bounds string
}

const extentsSQL = `
SELECT CASE WHEN m.amname = 'heap' THEN coalesce(pg_relation_size(c.oid), 0) / current_setting('block_size')::int ELSE 0 END,
	CASE WHEN c.relpages > 0 AND c.reltuples > 0 THEN c.reltuples / c.relpages ELSE 60 END::float8,
	coalesce(CASE WHEN l.indirect THEN pg_get_partition_constraintdef(c.oid) END, 'true')
FROM unnest($1::oid[], $2::bool[]) WITH ORDINALITY l (oid, indirect, n)
JOIN pg_class c ON c.oid = l.oid
LEFT JOIN pg_am m ON m.oid = c.relam
ORDER BY l.n`

// SplitLeaves divides some leaves of a table that [Snapshot.Relation] returned.
func (s *Snapshot) SplitLeaves(ctx context.Context, table *Relation, leaves []*Relation) ([]capture.Part, error) {
	oids, indirect := make([]uint32, len(leaves)), make([]bool, len(leaves))
	for i, leaf := range leaves {
		oids[i], indirect[i] = leaf.OID, !leaf.Readable || leaf.RowSecurity
	}
	var extents []*extent
	err := s.Use(ctx, func(conn *pgx.Conn) (err error) {
		if err := table.Unloadable(conn.Config().User); err != nil {
			return err
		}
		extents, err = Collect[extent](ctx, conn, extentsSQL, oids, indirect)
		return err
	})
	if err != nil {
		return nil, err
	}
	var parts []capture.Part
	for i, extent := range extents {
		whole := pageRange{snapshot: s, table: table, leaf: leaves[i], from: leaves[i], where: "true"}
		if indirect[i] {
			whole.from, whole.where = table, fmt.Sprintf("tableoid = %d AND %s", oids[i], extent.Bounds)
		}
		for first := int64(0); first == 0 || first < extent.Pages; first += pagesPerPart {
			part := whole
			if first > 0 {
				part.where += fmt.Sprintf(" AND ctid >= '(%d,0)'", first)
			}
			if end := first + pagesPerPart; end < extent.Pages {
				part.where += fmt.Sprintf(" AND ctid < '(%d,0)'", end)
			}
			rows := float64(min(pagesPerPart, extent.Pages-first)) * extent.RowsPerPage
			parts = append(parts, capture.Part{EstimatedRows: int64(rows), Read: part.read})
		}
	}
	return parts, nil
}

// pageRange is some pages of a leaf, selected from it or from its table.
type pageRange struct {
	snapshot          *Snapshot
	table, leaf, from *Relation
	where             string
}

func (p pageRange) read(ctx context.Context, emit func(change.Rows) error) error {
	cells := make([]string, len(p.table.Attributes))
	for i, attribute := range p.table.Attributes {
		cells[i] = CellSQL(Quote(attribute.Name), attribute.Type.Kind)
	}
	return p.snapshot.Use(ctx, func(conn *pgx.Conn) error {
		if err := p.lock(ctx, conn); err != nil {
			return err
		}
		return CopyOut(ctx, conn, p.selectSQL(cells), emit)
	})
}

func (p pageRange) selectSQL(list []string) string {
	return "SELECT " + strings.Join(list, ", ") + " FROM " + p.from.Rows() + " WHERE " + p.where
}

// lock holds off changes to the leaf, and checks that none came since the
// snapshot. Names resolve in today's catalog, and a rewritten or truncated table
// looks empty to an older snapshot.
func (p pageRange) lock(ctx context.Context, conn *pgx.Conn) error {
	names := make([]string, len(p.from.Attributes))
	for i, attribute := range p.from.Attributes {
		names[i] = Quote(attribute.Name)
	}
	probe := conn.PgConn().ExecParams(ctx, p.selectSQL(names)+" LIMIT 0", nil, nil, nil, nil)
	same := true
	for i, field := range probe.FieldDescriptions() {
		same = same && field.TableOID == p.from.OID && int16(field.TableAttributeNumber) == p.from.Attributes[i].Number
	}
	_, err := probe.Close()
	if err == nil && same {
		err = conn.QueryRow(ctx, `SELECT coalesce(pg_relation_filenode($1::oid), 0) = $2 AND coalesce(pg_partition_root($1::oid)::oid, $1) = $3`,
			p.leaf.OID, p.leaf.FileNode, p.table.OID).Scan(&same)
	}
	switch code := Code(err); {
	case code == UndefinedTable, code == UndefinedColumn, err == nil && !same:
		return capture.ErrTableChanged
	case code == NoPrivilege:
		return fault.Table("read %s: %s", p.from, Classify(err).Error())
	default:
		return Classify(err)
	}
}
