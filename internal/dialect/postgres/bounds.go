package postgres

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"tailrace/change"
)

var (
	boundValue = regexp.MustCompile(`'(?:[^']|'')*'|[^\s,()']+`)
	// The kinds whose order, or whose equality, every target has as the source does.
	rangeKinds = []change.Kind{change.Int16, change.Int32, change.Int64, change.Date, change.Timestamp, change.TimestampTZ}
	listKinds  = append([]change.Kind{change.Text, change.Bool, change.UUID}, rangeKinds...)
)

// Pruning selects the rows of a partition of r that has or had these Bounds, if that can be said simply.
func (r *Relation) Pruning(bounds string) (pruning change.Pruning, ok bool) {
	nested := slices.ContainsFunc(r.Leaves, func(leaf *Relation) bool { return leaf.Parent != r.OID })
	if r.PartitionKey == 0 || nested {
		return pruning, false
	}
	key := r.Attributes[r.Positions([]int16{r.PartitionKey})[0]]
	pruning.Column, ok = change.ColumnID(key.Number), true
	cell := func(word string) change.Cell {
		if word == "NULL" || word == "MINVALUE" || word == "MAXVALUE" {
			return change.Null
		}
		if word[0] == '\'' {
			word = strings.ReplaceAll(word[1:len(word)-1], "''", "'")
		}
		parsed, err := change.AppendParsed(nil, key.Type.Kind, []byte(word))
		ok = ok && err == nil
		return parsed
	}
	switch words := boundValue.FindAllString(strings.TrimPrefix(bounds, "FOR VALUES"), -1); {
	case len(words) == 4 && words[0] == "FROM" && slices.Contains(rangeKinds, key.Type.Kind):
		pruning.From, pruning.Below = cell(words[1]), cell(words[3])
	case len(words) > 1 && words[0] == "IN" && slices.Contains(listKinds, key.Type.Kind) && key.BaseOID != pgtype.BPCharOID:
		for _, word := range words[1:] {
			pruning.Values = append(pruning.Values, cell(word))
		}
	default:
		ok = false
	}
	return pruning, ok
}
