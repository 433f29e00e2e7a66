package dialect

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"tailrace/change"
)

// Alterer runs the steps of an [Alteration] that standard SQL covers, a statement each.
type Alterer struct {
	Session Querier
	Quoter  Quoter
	// Retype returns what follows "ALTER TABLE name" to give a column its new type.
	Retype func(column Column) string
	// Literal writes a value as SQL that can stand as a column's default.
	Literal func(column Column, value []byte) string
}

// Alter leaves the key to its caller.
func (a Alterer) Alter(ctx context.Context, alteration *Alteration) error {
	var clauses []string
	drop := alteration.Drop
	// A table cannot lose its last column, so those to go step aside until the end.
	for _, name := range drop {
		clauses = append(clauses, a.rename(Renaming{From: name, To: DoomedName(name)}))
	}
	for _, renaming := range alteration.Rename {
		clauses = append(clauses, a.rename(renaming))
	}
	for _, column := range alteration.Retype {
		clauses = append(clauses, a.Retype(column))
	}
	for _, addition := range alteration.Add {
		name := a.Quoter.Quote(addition.Name)
		if !addition.Filled() {
			clauses = append(clauses, "ADD COLUMN "+name+" "+addition.SQL)
			continue
		}
		clauses = append(clauses,
			"ADD COLUMN "+name+" "+addition.SQL+" DEFAULT "+a.Literal(addition.Column, addition.Fill.Value()),
			"ALTER COLUMN "+name+" DROP DEFAULT")
	}
	for _, name := range drop {
		clauses = append(clauses, "DROP COLUMN "+a.Quoter.Quote(DoomedName(name)))
	}
	for _, clause := range clauses {
		if _, err := a.Session.Exec(ctx, "ALTER TABLE "+alteration.To.Name.SQL(a.Quoter)+" "+clause); err != nil {
			return err
		}
	}
	return nil
}

func (a Alterer) rename(r Renaming) string {
	return "RENAME COLUMN " + a.Quoter.Quote(r.From) + " TO " + a.Quoter.Quote(r.To)
}

// DoomedName is the name that a column bears just before it is dropped.
func DoomedName(column string) string { return OwnName("drop", column) }

// OwnName makes a short name for one of Tailrace's objects, different for each purpose and subject.
func OwnName(purpose string, subject ...string) string {
	digest := sha256.Sum256([]byte(strings.Join(subject, "\x00")))
	return change.OwnPrefix + "_" + purpose + "_" + hex.EncodeToString(digest[:8])
}
