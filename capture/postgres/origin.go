package postgres

import (
	"cmp"
	"encoding/json"
	"slices"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
	"tailrace/internal/fault"
)

const originVersion = 1

// origin is a table's fingerprint. PostgreSQL announces no DDL, so what happened to
// a table is worked out from the difference between two of these.
//
// The catalog is ahead of the stream. Each field that ends in By is the LSN of the
// survey that noticed a change: transactions that commit below it may come from
// either side of the change, and the others come after it.
type origin struct {
	Version       int    `json:"version"`
	Epoch         uint32 `json:"epoch"`
	OID           uint32 `json:"oid"`
	Publication   string `json:"publication"`
	KeyConstraint uint32 `json:"key_constraint,omitempty"`
	KeyedBy       LSN    `json:"keyed_by,omitempty"`
	// Columns has an entry for each attribute number, dropped ones included.
	Columns []column `json:"columns"`
	Leaves  []leaf   `json:"leaves"`
	// Contents is a digest of the rows of a table that is not streamed.
	Contents string `json:"contents,omitempty"`
}

// column is an attribute. A dropped one has no name.
type column struct {
	Name    string `json:"name,omitempty"`
	TypeOID uint32 `json:"type,omitempty"`
	pg.Fingerprint
	Unsent    bool `json:"unsent,omitempty"`
	AddedBy   LSN  `json:"added_by,omitempty"`
	AlteredBy LSN  `json:"altered_by,omitempty"`
	DroppedBy LSN  `json:"dropped_by,omitempty"`
}

type leaf struct {
	OID        uint32 `json:"oid"`
	FileNode   uint32 `json:"file"`
	Member     uint32 `json:"member,omitempty"`
	Attachment string `json:"attachment,omitempty"`
	// Bounds are kept for a partition directly under its table.
	Bounds string `json:"bounds,omitempty"`
	// Order holds the table's attribute numbers in the leaf's own order, if that
	// differs. Columns that were added since follow it.
	Order []int16 `json:"order,omitempty"`
	admission
}

// captured is a table in the log's catalog.
type captured struct {
	table  *change.Table
	origin *origin
	// departed selects the rows of the partitions that the definition before this one had.
	departed []change.Pruning
}

func decodeCaptured(table *change.Table) (*captured, error) {
	known := &captured{table: table, origin: new(origin)}
	if err := json.Unmarshal(table.Origin, known.origin); err != nil || known.origin.Version != originVersion {
		return nil, fault.Setting("the log's definition of %s was written by another kind of capture or a newer Tailrace: use a new state directory", table)
	}
	return known, nil
}

func (o *origin) leaf(oid uint32) *leaf {
	if at, found := slices.BinarySearchFunc(o.Leaves, oid, func(l leaf, oid uint32) int { return cmp.Compare(l.OID, oid) }); found {
		return &o.Leaves[at]
	}
	return nil
}

func (o *origin) column(id change.ColumnID) *column { return &o.Columns[id-1] }

// describe fingerprints a table that has no past.
func describe(found *survey, relation *pg.Relation, id change.TableID) *captured {
	table := relation.Table(id)
	table.Identity = relation.Positions(identityOf(relation))
	o := &origin{
		Version: originVersion, OID: relation.OID, Publication: found.publication.stamp,
		KeyConstraint: relation.KeyConstraint, Columns: make([]column, relation.LastAttribute),
	}
	numbers := make(map[string]int16, len(relation.Attributes))
	for _, a := range relation.Attributes {
		numbers[a.Name] = a.Number
		o.Columns[a.Number-1] = column{Name: a.Name, TypeOID: a.TypeOID, Fingerprint: a.Fingerprint(), Unsent: found.unsent(a)}
	}
	for _, r := range relation.Leaves {
		l := leaf{OID: r.OID, FileNode: r.FileNode, Attachment: r.Attachment}
		if r.Parent == relation.OID {
			l.Bounds = r.Bounds
		}
		if found.publication.carries(r.OID) {
			l.Member = found.publication.members[r.OID].Row
		}
		for _, a := range r.Attributes {
			l.Order = append(l.Order, numbers[a.Name])
		}
		if slices.IsSorted(l.Order) {
			l.Order = nil
		}
		o.Leaves = append(o.Leaves, l)
	}
	return &captured{table: table, origin: o}
}

// succeed gives now, which describes relation, the past of before. It says why
// the rows that subscribers hold may no longer be right, or nothing.
func (now *captured) succeed(before *captured, relation *pg.Relation, noticed LSN) (stale string) {
	if now.origin.OID != before.origin.OID {
		return "another table took its name"
	}
	for i, was := range before.origin.Columns {
		if i >= len(now.origin.Columns) || was.Name == "" && now.origin.Columns[i].Name != "" {
			return "a crash of the source undid a change to its columns"
		}
	}
	leavesStale := now.succeedLeaves(before, relation)
	now.succeedColumns(before, noticed)
	columnsStale := relation.Evolve(now.table, pg.Past{
		Table:  before.table,
		Column: func(id change.ColumnID) pg.Fingerprint { return before.origin.column(id).Fingerprint },
		FileNode: func(oid uint32) (uint32, bool) {
			if was := before.origin.leaf(oid); was != nil {
				return was.FileNode, true
			}
			return 0, false
		},
	})
	now.origin.KeyedBy, now.origin.Contents = before.origin.KeyedBy, before.origin.Contents
	var keyStale string
	if !now.table.SameKeys(before.table) {
		keyStale = "its key or replica identity changed"
	}
	if keyStale != "" || now.origin.KeyConstraint != before.origin.KeyConstraint {
		now.origin.KeyedBy = noticed
	}
	return cmp.Or(columnsStale, keyStale, leavesStale)
}

func (now *captured) succeedLeaves(before *captured, relation *pg.Relation) (stale string) {
	for i := range now.origin.Leaves {
		l := &now.origin.Leaves[i]
		was := before.origin.leaf(l.OID)
		switch {
		case was == nil && l.Xid == 0:
			stale = "it gained a partition"
		case was == nil:
		case was.Attachment != l.Attachment:
			stale = "a partition was detached and attached again"
		default:
			l.Order, l.admission = was.Order, was.admission
			if was.Member != l.Member {
				l.admission, stale = admission{}, "it was added to the publication or taken out"
			}
		}
	}
	for _, was := range before.origin.Leaves {
		if now.origin.leaf(was.OID) != nil {
			continue
		}
		if pruning, ok := relation.Pruning(was.Bounds); ok {
			now.departed = append(now.departed, pruning)
		} else {
			stale = cmp.Or(stale, "a partition was dropped or detached")
		}
	}
	if now.origin.Publication != before.origin.Publication {
		stale = "the publication was altered"
	}
	return stale
}

func (now *captured) succeedColumns(before *captured, noticed LSN) {
	for i := range now.origin.Columns {
		c := &now.origin.Columns[i]
		if i >= len(before.origin.Columns) {
			c.AddedBy, c.AlteredBy = noticed, noticed
			if c.Name == "" {
				c.DroppedBy = noticed
			}
			continue
		}
		was := before.origin.Columns[i]
		c.AddedBy, c.AlteredBy, c.DroppedBy = was.AddedBy, was.AlteredBy, was.DroppedBy
		if c.Xmin != was.Xmin {
			c.AlteredBy = noticed
		}
		if c.Name == "" {
			c.Unsent, c.TypeOID = was.Unsent, was.TypeOID
			if was.Name != "" {
				c.DroppedBy = noticed
			}
		}
	}
}
