package capture

import (
	"errors"
	"strings"

	"tailrace/internal/fault"
)

// ErrOtherDatabase is wrapped by the error of a Stream that refuses to follow what its URL now names.
var ErrOtherDatabase = errors.New("the source is another database")

// OtherDatabase is such an error. How compares the database with the one that was followed.
func OtherDatabase(how string) error {
	return fault.Setting("%w %s: correct its URL, restore it, or run `tailrace reload --new-source` "+
		"to replace the targets' rows with this one's", ErrOtherDatabase, how)
}

const homeSeparator = " on "

// IdentityAt is the identity of a database that bears no mark of its own: its name,
// and the server or host where it is now. A log keeps the one with which it began.
func IdentityAt(name, home string) string { return name + homeSeparator + home }

// FollowsNamesake reports whether the log's identity differs from this one, of
// [IdentityAt], at most in its home. A source that can then show that the database
// has moved goes on without [Feed.Identify].
func (f *Feed) FollowsNamesake(identity string) bool {
	name := identity[:strings.LastIndex(identity, homeSeparator)+len(homeSeparator)]
	home, found := strings.CutPrefix(f.Catalog().Source, name)
	return found && !strings.Contains(home, homeSeparator) && len(f.Position()) > 0
}
