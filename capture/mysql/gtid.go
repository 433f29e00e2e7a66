package mysql

import (
	"fmt"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tailrace/capture/mysql/binlog"
)

// gtids are the transactions that have been read: a set, and a run of
// consecutive ones after it, which can grow with no set arithmetic.
type gtids struct {
	MariaDB bool   `json:"mariadb,omitempty"`
	Set     string `json:"set"`
	// Run is the origin of the run, or empty.
	Run    string `json:"run,omitempty"`
	First  uint64 `json:"first,omitempty"`
	last   uint64
	origin binlog.Origin
}

// add reports whether it changed more than the run's end.
func (g *gtids) add(group binlog.Group) (changed bool, err error) {
	if g.Run != "" && group.Origin == g.origin && group.Number == g.last+1 {
		g.last++
		return false, nil
	}
	all, err := g.all()
	if err != nil {
		return false, err
	}
	*g = gtids{g.MariaDB, all.String(), group.Origin.String(), group.Number, group.Number, group.Origin}
	return true, nil
}

func (g *gtids) all() (wire.GTIDSet, error) {
	parts := strings.FieldsFunc(g.Set, func(r rune) bool { return r == ',' })
	if !g.MariaDB {
		if g.Run != "" {
			parts = append(parts, fmt.Sprintf("%s%d-%d", g.Run, g.First, g.last))
		}
		return wire.ParseMysqlGTIDSet(strings.Join(parts, ","))
	}
	// MariaDB keeps only the last GTID of each domain.
	if domain, _, running := strings.Cut(g.Run, "-"); running {
		parts = slices.DeleteFunc(parts, func(part string) bool { return strings.HasPrefix(part, domain+"-") })
		parts = append(parts, fmt.Sprintf("%s%d", g.Run, g.last))
	}
	return wire.ParseMariadbGTIDSet(strings.Join(parts, ","))
}

// within returns these transactions as a set if the other holds them all, and otherwise nil.
func (g *gtids) within(other *gtids) (wire.GTIDSet, error) {
	if g == nil || other == nil || g.MariaDB != other.MariaDB {
		return nil, nil
	}
	ours, err := g.all()
	if err != nil {
		return nil, err
	}
	theirs, err := other.all()
	// An empty set is within that of any stranger.
	if err != nil || ours.String() == "" || !theirs.Contain(ours) {
		return nil, err
	}
	return ours, nil
}

// sharesOrigin reports whether a server's GTIDs include any that began where some of these did.
// MariaDB's own id proves nothing, since a stranger may have the same.
func (g *gtids) sharesOrigin(theirs, theirID string) bool {
	if g == nil {
		return false
	}
	origins := func(set string) (found []string) {
		for part := range strings.SplitSeq(set, ",") {
			origin, _, _ := strings.Cut(strings.TrimSpace(part), ":")
			if fields := strings.Split(origin, "-"); g.MariaDB && len(fields) > 1 {
				origin = fields[1]
			}
			if origin != "" && (!g.MariaDB || origin != theirID) {
				found = append(found, origin)
			}
		}
		return found
	}
	ours := origins(g.Set + "," + g.Run)
	return slices.ContainsFunc(origins(theirs), func(origin string) bool { return slices.Contains(ours, origin) })
}
