package mysql

import (
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/triggers"
)

// InnoDB fires no trigger for the rows that a foreign key changes. So a trigger on
// each ancestor logs, before its own row changes, the keys of the rows within reach.

const (
	// longestChain and mostChains bound those triggers, since keys can form cycles.
	longestChain = 6
	mostChains   = 64
)

// link is a foreign key of child acting on the deletion, or else the update, of a parent row.
type link struct {
	child    *schema.Table
	key      *schema.ForeignKey
	onDelete bool
}

// chain leads from a table up to the one that a statement changes.
type chain []link

func (l link) removes() bool { return l.onDelete && l.key.OnDelete == change.Follow }

func linksOf(table *schema.Table) (links []link) {
	for i := range table.ForeignKeys {
		key := &table.ForeignKeys[i]
		if key.OnDelete != "" {
			links = append(links, link{table, key, true})
		}
		if key.OnUpdate != "" {
			links = append(links, link{table, key, false})
		}
	}
	return links
}

// rewrites reports whether the link updates any of its child's columns at these positions.
func (l link) rewrites(positions []int) bool {
	return !l.removes() && slices.ContainsFunc(l.child.Positions(l.key.Columns), func(at int) bool { return slices.Contains(positions, at) })
}

// causes lists the links that can set this one off.
func (l link) causes(all schema.Schema) []link {
	parent := all[l.key.Parent]
	return slices.DeleteFunc(linksOf(parent), func(above link) bool {
		if l.onDelete {
			return !above.removes()
		}
		return !above.rewrites(parent.Positions(l.key.ParentColumns))
	})
}

func lengthen(chains []chain, all schema.Schema) (longer []chain) {
	for _, c := range chains {
		for _, cause := range c[len(c)-1].causes(all) {
			longer = append(longer, append(slices.Clone(c), cause))
		}
	}
	return longer
}

func startChains(links []link) (chains []chain) {
	for _, l := range links {
		chains = append(chains, chain{l})
	}
	return chains
}

// cascades lists the short chains from the table. Any longer cascade into it ends
// in one of the inexact chains, which may start at an ancestor.
func (t *tracked) cascades(all schema.Schema) (exact, inexact []chain) {
	reachable := linksOf(t.Table)
	for i := 0; i < len(reachable); i++ {
		for _, cause := range reachable[i].causes(all) {
			if !slices.Contains(reachable, cause) {
				reachable = append(reachable, cause)
			}
		}
	}
	next, inexact := startChains(linksOf(t.Table)), startChains(reachable)
	for range longestChain {
		if len(exact) > mostChains || len(inexact) > mostChains {
			break
		}
		exact, next, inexact = append(exact, next...), lengthen(next, all), lengthen(inexact, all)
	}
	if len(next) == 0 {
		return exact, nil
	}
	return exact, inexact
}

// simple is the further condition that the chain does not go round a cycle of rows,
// such as a root that is its own parent.
func (c chain) simple() (conditions string) {
	for i, l := range c {
		for j := range i {
			if identity := l.child.Identity(); c[j] == l && identity != nil {
				conditions += " AND NOT (" + dialect.Join(identity, " AND ", func(_, at int) string {
					return fmt.Sprintf("t%d.%[3]s = t%[2]d.%[3]s", i, j, mysql.Quote(l.child.Columns[at].Name))
				}) + ")"
			}
		}
	}
	return conditions
}

// follow writes the statement that logs the keys at the foot of a chain, or, if
// that would not tell their fate, that there are such rows.
func (n names) follow(t *tracked, c chain, exact bool) string {
	top := c[len(c)-1]
	from := dialect.Join(c, ", ", func(i int, l link) string { return fmt.Sprintf("%s t%d", mysql.Quote(l.child.Name.Table), i) })
	where := dialect.Join(c, " AND ", func(i int, l link) string {
		parent := fmt.Sprint("t", i+1)
		if i == len(c)-1 {
			parent = "OLD"
		}
		return dialect.Join(l.key.Columns, " AND ", func(j int, column string) string {
			return fmt.Sprintf("t%d.%s = %s.%s", i, mysql.Quote(column), parent, mysql.Quote(l.key.ParentColumns[j]))
		})
	})
	if !exact {
		where += c.simple()
	}
	// A locking read sees the rows that the cascade will, whatever the writer's snapshot.
	rows := fmt.Sprintf("FROM %s WHERE %s LOCK IN SHARE MODE", from, where)
	action := n.log(t, triggers.Changed, "NULL")
	if exact && t.byKey && !c[0].rewrites(t.Identity()) {
		// INSERT … SELECT could lock the change table for the rest of the statement.
		action = fmt.Sprintf("BEGIN DECLARE found CURSOR FOR SELECT %s %s; DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END; "+
			"OPEN found; LOOP FETCH found INTO was; %s END LOOP; END;", t.image("t0"), rows, n.log(t, triggers.Threatened, "was"))
	}
	statement := fmt.Sprintf("IF EXISTS (SELECT 1 %s) THEN %s END IF;", rows, action)
	if top.onDelete {
		return statement
	}
	var same []string
	for _, column := range top.key.ParentColumns {
		same = append(same, fmt.Sprintf("CAST(OLD.%[1]s AS BINARY) <=> CAST(NEW.%[1]s AS BINARY)", mysql.Quote(column)))
	}
	return fmt.Sprintf("IF NOT (%s) THEN %s END IF;", strings.Join(same, " AND "), statement)
}
