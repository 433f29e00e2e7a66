package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/change"
	pg "tailrace/internal/dialect/postgres"
)

// tablePlan is what a table lacks before all its changes are published.
type tablePlan struct {
	table *pg.Relation
	// widen are the leaves to give REPLICA IDENTITY FULL, and add those to publish.
	widen, add []*pg.Relation
	// unsafe are leaves whose updates may fail while they are published.
	unsafe []*pg.Relation
	// obstacle says why Tailrace cannot do that itself. It is final if no administrator can either.
	obstacle string
	final    bool
}

// ready reports whether the table can be streamed as it is.
func (p *tablePlan) ready() bool { return len(p.add)+len(p.unsafe) == 0 && !p.final }

// identityOf returns the attributes by which the stream names the table's rows.
func identityOf(table *pg.Relation) []int16 {
	if !table.Partitioned && len(table.IdentityKey) > 0 {
		return table.IdentityKey
	}
	return table.Key
}

func (src *Source) planTable(found *survey, table *pg.Relation) *tablePlan {
	plan := &tablePlan{table: table}
	refuse := func(final bool, format string, args ...any) {
		if !plan.final {
			plan.obstacle, plan.final = fmt.Sprintf(format, args...), final
		}
	}
	wholeRows := src.options.WantsWholeRows(table.Schema, table.Name)
	for _, leaf := range table.Leaves {
		isFull := leaf.ReplicaIdentity == string(fullIdentity)
		needsFull := !isFull && !found.logsIdentity(table, leaf)
		virtual := slices.ContainsFunc(leaf.Attributes, func(a *pg.Attribute) bool { return a.Generated == "v" })
		fullBreaks := virtual || found.fullBreaksOthers(table, leaf)
		mayAlter := src.options.AlterSource && leaf.Owned && found.publication.owned
		published := found.publication.carries(leaf.OID)
		switch {
		case leaf.Foreign:
			refuse(true, "%s is a foreign table, whose changes are not in this server's log", leaf)
		case leaf.Unlogged:
			refuse(true, "%s is unlogged; to stream it, run: ALTER TABLE %s SET LOGGED", leaf, leaf.SQL())
		case virtual && (isFull || needsFull):
			refuse(true, "%s has a virtual generated column, so it can be published only with a primary key as its replica identity; give it one", leaf)
		case needsFull && fullBreaks:
			refuse(true, "%s needs REPLICA IDENTITY FULL, which another publication does not allow; give the table a primary key as its replica identity", leaf)
		case needsFull && !src.options.AlterSource:
			refuse(false, "%s needs REPLICA IDENTITY FULL, and alter_source is off", leaf)
		case needsFull && !mayAlter, !published && (!leaf.Owned || !found.publication.owned):
			refuse(false, "the user does not own both %s and the publication", leaf)
		}
		if needsFull || virtual && isFull {
			plan.unsafe = append(plan.unsafe, leaf)
		}
		if needsFull || !isFull && mayAlter && !fullBreaks && (wholeRows || found.generatesFromLargeValues(leaf)) {
			plan.widen = append(plan.widen, leaf)
		}
		if !published {
			plan.add = append(plan.add, leaf)
		}
	}
	return plan
}

// logsIdentity reports whether the leaf's own replica identity covers its table's.
func (s *survey) logsIdentity(table, leaf *pg.Relation) bool {
	logged := leaf.IdentityKey
	if leaf.ReplicaIdentity == "d" {
		logged = leaf.Key
	}
	identity := table.Positions(identityOf(table))
	return len(identity) > 0 && !slices.ContainsFunc(identity, func(position int) bool {
		attribute := leaf.Named(table.Attributes[position].Name)
		return s.unsent(attribute) || !slices.Contains(logged, attribute.Number)
	})
}

func (s *survey) fullBreaksOthers(table, leaf *pg.Relation) bool {
	others := s.publication
	hasIdentity := len(leaf.IdentityKey) > 0 || leaf.ReplicaIdentity == "d" && len(leaf.Key) > 0
	generates := slices.ContainsFunc(leaf.Attributes, func(a *pg.Attribute) bool { return a.Generated != "" })
	return hasIdentity && (generates && others.otherOmitsGenerated ||
		slices.Contains(others.otherColumnLists, leaf.OID) || slices.Contains(others.otherColumnLists, table.OID))
}

// generatesFromLargeValues reports whether an update is likely to change one input
// of an unsent column and omit another. Without the old row that costs a reload.
func (s *survey) generatesFromLargeValues(leaf *pg.Relation) bool {
	const shortText = 255
	large := func(position int) bool {
		if position < 0 {
			return false
		}
		input := leaf.Attributes[position]
		return input.Toastable && input.Type.Kind != change.Decimal && (input.Type.Length == 0 || input.Type.Length > shortText)
	}
	return slices.ContainsFunc(leaf.Attributes, func(a *pg.Attribute) bool {
		return s.unsent(a) && len(a.Inputs) > 1 && slices.ContainsFunc(leaf.Positions(a.Inputs), large)
	})
}

// statements carry out the plan in a transaction, and add to priors what it
// replaces. With a slot in place, writers are locked out first: a transaction that
// is open while its table is added may be published in part.
func (src *Source) statements(plan *tablePlan, known *publication, priors map[uint32]priorIdentity, slotExists bool) []string {
	var script []string
	if slotExists && len(plan.add) > 0 {
		script = append(script, "LOCK TABLE "+listLeaves(plan.add)+" IN SHARE ROW EXCLUSIVE MODE")
	}
	before := maps.Clone(priors)
	for _, leaf := range plan.widen {
		script = append(script, "ALTER TABLE ONLY "+leaf.SQL()+" REPLICA IDENTITY FULL")
		priors[leaf.OID] = priorIdentity{Kind: leaf.ReplicaIdentity, Index: leaf.IdentityIndex}
	}
	for _, leaf := range plan.add {
		if known.members[leaf.OID] != nil {
			script = append(script, src.alterPublication("DROP TABLE ONLY "+leaf.SQL()))
		}
		if prior, noted := known.othersPriors[leaf.OID]; noted && leaf.ReplicaIdentity == string(fullIdentity) {
			priors[leaf.OID] = prior
		}
	}
	if len(plan.add) > 0 {
		script = append(script, src.alterPublication("ADD TABLE "+listLeaves(plan.add)))
	}
	if !maps.Equal(before, priors) {
		script = append(script, src.noteSQL(priors))
	}
	return script
}

// explain is the obstacle with its remedy. It leaves out the note, so what an
// owner sets stays set.
func (src *Source) explain(plan *tablePlan, known *publication) string {
	if plan.final {
		return plan.obstacle
	}
	script := slices.DeleteFunc(src.statements(plan, known, map[uint32]priorIdentity{}, true), func(statement string) bool {
		return strings.HasPrefix(statement, "COMMENT")
	})
	return plan.obstacle + "; to stream it, have an administrator run: " + transactionSQL(script) + ";"
}

func transactionSQL(script []string) string {
	return "BEGIN; " + strings.Join(script, "; ") + "; COMMIT"
}

func listLeaves(leaves []*pg.Relation) string {
	names := make([]string, len(leaves))
	for i, leaf := range leaves {
		names[i] = leaf.Rows()
	}
	return strings.Join(names, ", ")
}
