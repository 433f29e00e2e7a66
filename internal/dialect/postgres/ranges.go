package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const (
	pagesPerPart = 4096
	// rangeFormat holds a version, the leaf, its file, and the first page and the end.
	rangeFormat = "1 %d %d %d %d"
)

// extent is the size of a leaf now, which covers all that an older snapshot sees of it.
type extent struct {
	Pages       int64
	RowsPerPage float64
	// Bounds is the partition's condition, if it has to be read through its table.
	Bounds string
}

// extentsSQL has a row even for a leaf that is gone, whose read then says so.
const extentsSQL = `
SELECT CASE WHEN m.amname = 'heap' THEN coalesce(pg_relation_size(c.oid), 0) / current_setting('block_size')::int ELSE 0 END,
	CASE WHEN c.relpages > 0 AND c.reltuples > 0 THEN c.reltuples / c.relpages ELSE 60 END::float8,
	coalesce(CASE WHEN l.indirect THEN pg_get_partition_constraintdef(c.oid) END, 'true')
FROM unnest($1::oid[], $2::bool[]) WITH ORDINALITY l (oid, indirect, n)
LEFT JOIN pg_class c ON c.oid = l.oid
LEFT JOIN pg_am m ON m.oid = c.relam
ORDER BY l.n`

// indirect reports whether a leaf has to be read through its table, whose rights then apply.
func (r *Relation) indirect() bool { return !r.Readable || r.RowSecurity }

func (s *Snapshot) measure(ctx context.Context, table *Relation, leaves []*Relation) (extents []*extent, err error) {
	oids, indirect := make([]uint32, len(leaves)), make([]bool, len(leaves))
	for i, leaf := range leaves {
		oids[i], indirect[i] = leaf.OID, leaf.indirect()
	}
	err = s.lend(ctx, func(conn *pgx.Conn) error {
		if err := table.Unloadable(conn.Config().User); err != nil {
			return err
		}
		extents, err = Collect[extent](ctx, conn, extentsSQL, oids, indirect)
		return err
	})
	return extents, err
}

// SplitLeaves divides some leaves of a table that [Snapshot.Relation] returned.
func (s *Snapshot) SplitLeaves(ctx context.Context, table *Relation, leaves []*Relation) ([]capture.Part, error) {
	extents, err := s.measure(ctx, table, leaves)
	var parts []capture.Part
	for i, extent := range extents {
		first := int64(0)
		for ; first+pagesPerPart < extent.Pages; first += pagesPerPart {
			parts = append(parts, s.part(table, leaves[i], extent, first, first+pagesPerPart))
		}
		parts = append(parts, s.part(table, leaves[i], extent, first, 0))
	}
	return parts, err
}

// part reads the pages from first up to end, or to the last if end is 0.
func (s *Snapshot) part(table, leaf *Relation, extent *extent, first, end int64) capture.Part {
	rows := selection{table: table, from: leaf, leaves: []*Relation{leaf}, where: "true"}
	if leaf.indirect() {
		rows.from, rows.where = table, fmt.Sprintf("tableoid = %d AND %s", leaf.OID, extent.Bounds)
	}
	pages := max(extent.Pages-first, 0)
	if first > 0 {
		rows.where += fmt.Sprintf(" AND ctid >= '(%d,0)'", first)
	}
	if end > 0 {
		rows.where, pages = rows.where+fmt.Sprintf(" AND ctid < '(%d,0)'", end), end-first
	}
	return capture.Part{
		Range:         fmt.Sprintf(rangeFormat, leaf.OID, leaf.FileNode, first, end),
		EstimatedRows: int64(float64(pages) * extent.RowsPerPage),
		Read:          func(ctx context.Context, emit func(change.Rows) error) error { return s.read(ctx, rows, emit) },
	}
}

// selection is rows of some leaves of a table, selected from one of them or from the table.
type selection struct {
	table, from *Relation
	leaves      []*Relation
	where       string
}

func (s *Snapshot) read(ctx context.Context, rows selection, emit func(change.Rows) error) error {
	cells := make([]string, len(rows.table.Attributes))
	for i, attribute := range rows.table.Attributes {
		cells[i] = CellSQL(Quote(attribute.Name), attribute.Type.Kind)
	}
	return s.Use(ctx, func(conn *pgx.Conn) error {
		if err := rows.lock(ctx, conn); err != nil {
			return err
		}
		return CopyOut(ctx, conn, "SELECT "+strings.Join(cells, ", ")+" FROM "+rows.from.Rows()+" WHERE "+rows.where, emit)
	})
}

const unmovedSQL = `
SELECT coalesce(bool_and(coalesce(pg_relation_filenode(leaf), 0) = node AND coalesce(pg_partition_root(leaf)::oid, leaf) = %d), true)
FROM unnest(ARRAY[%s]::oid[], ARRAY[%s]::oid[]) l (leaf, node)`

// lock holds off changes to the leaves, and checks that none came since the
// snapshot. Names resolve in today's catalog, and a rewritten or truncated table
// looks empty to an older snapshot.
func (rows selection) lock(ctx context.Context, conn *pgx.Conn) error {
	names := make([]string, len(rows.from.Attributes))
	for i, attribute := range rows.from.Attributes {
		names[i] = Quote(attribute.Name)
	}
	oids := dialect.Join(rows.leaves, ",", func(_ int, leaf *Relation) string { return fmt.Sprint(leaf.OID) })
	nodes := dialect.Join(rows.leaves, ",", func(_ int, leaf *Relation) string { return fmt.Sprint(leaf.FileNode) })
	answers := conn.PgConn().Exec(ctx, "SELECT "+strings.Join(names, ", ")+" FROM "+rows.from.Rows()+" LIMIT 0;"+fmt.Sprintf(unmovedSQL, rows.table.OID, oids, nodes))
	same := answers.NextResult()
	if same {
		for i, field := range answers.ResultReader().FieldDescriptions() {
			same = same && field.TableOID == rows.from.OID && int16(field.TableAttributeNumber) == rows.from.Attributes[i].Number
		}
		_, _ = answers.ResultReader().Close() // ReadAll reports the error.
	}
	unmoved, err := answers.ReadAll()
	same = same && firstOf(unmoved) == "t"
	switch code := Code(err); {
	case code == UndefinedTable, code == UndefinedColumn, err == nil && !same:
		return capture.ErrTableChanged
	case code == NoPrivilege:
		return fault.Table("read %s: %s", rows.from, Classify(err).Error())
	default:
		return Classify(err)
	}
}
