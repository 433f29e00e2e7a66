package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Rights are those that the user has on every table of the URL's database, roles included.
type Rights struct {
	account, database string
	held              map[string]bool
}

// grantLine matches the grants on the server and on databases, and MySQL's partial revokes, which come after them.
var grantLine = regexp.MustCompile("^(GRANT|REVOKE) ([^`]+) ON (?:\\*|`((?:[^`]|``)+)`)\\.\\* ")

// ReadRights parses SHOW GRANTS, since information_schema leaves out roles.
func ReadRights(ctx context.Context, query Query) (Rights, error) {
	session, err := query(ctx, "SELECT CURRENT_USER(), DATABASE()")
	var lines [][]string
	if err == nil {
		lines, err = query(ctx, "SHOW GRANTS")
	}
	if err != nil {
		return Rights{}, fmt.Errorf("read the user's rights: %w", err)
	}
	rights := Rights{account: Account(session[0][0]), database: session[0][1], held: map[string]bool{}}
	for _, line := range lines {
		parts := grantLine.FindStringSubmatch(line[0])
		if parts == nil || parts[3] != "" && !matchesDatabase(parts[3], rights.database) {
			continue
		}
		for right := range strings.SplitSeq(parts[2], ",") {
			rights.held[strings.TrimSpace(right)] = parts[1] == "GRANT"
		}
		if parts[2] == "ALL PRIVILEGES" && parts[3] == "" {
			rights.held["SUPER"] = true
		}
	}
	return rights, nil
}

var wildcards = strings.NewReplacer("``", "`", `\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")

func matchesDatabase(pattern, database string) bool {
	matched, _ := regexp.MatchString("(?is)^"+wildcards.Replace(regexp.QuoteMeta(pattern))+"$", database)
	return matched
}

// IsSuper reports whether the user has the right SUPER.
func (r Rights) IsSuper() bool { return r.held["SUPER"] }

// Grant is the statement for those of the rights on the database that the user lacks, or "".
func (r Rights) Grant(wanted ...string) string {
	missing := slices.DeleteFunc(slices.Clone(wanted), func(right string) bool {
		held, named := r.held[right]
		return held || !named && r.held["ALL PRIVILEGES"]
	})
	if len(missing) == 0 {
		return ""
	}
	return fmt.Sprintf("GRANT %s ON %s.* TO %s", strings.Join(missing, ", "), Quote(r.database), r.account)
}

// Account quotes user@host, or a role with no host.
func Account(name string) string {
	at := strings.LastIndex(name, "@")
	if at < 0 {
		return Quote(name)
	}
	return Quote(name[:at]) + "@" + Quote(name[at+1:])
}
