package mysql

import (
	"regexp"
	"strconv"
	"strings"

	"tailrace/internal/dialect/mysql/client"
)

// InnoDB calls a table database/table, or database/table#p#partition, and spells the
// names as file names: "-" is @002d, and a letter such as "ö" is @ and two characters.

// mariaDBStorageName undoes that spelling, as only MariaDB can.
const mariaDBStorageName = `CONCAT(CONVERT(CONVERT(CAST(SUBSTRING_INDEX(NAME, '/', 1) AS BINARY) USING filename) USING utf8mb4), CHAR(0 USING utf8mb4),
  CONVERT(CONVERT(CAST(SUBSTRING_INDEX(SUBSTRING_INDEX(NAME, '#', 1), '/', -1) AS BINARY) USING filename) USING utf8mb4))`

var (
	escape    = regexp.MustCompile(`@[0-9a-f]{4}|@..`)
	plainRun  = regexp.MustCompile(`^[0-9A-Za-z_]*`)
	twoLetter = regexp.MustCompile(`[\x{c0}-\x{5ff}\x{1e00}-\x{1fff}\x{2160}-\x{217f}\x{24b0}-\x{24ef}\x{ff20}-\x{ff5f}]`)
)

// storagePattern matches, in lower case, at least the database's tables.
func storagePattern(database string) string {
	return strings.ToLower(plainRun.FindString(database)) + "%"
}

// storageKey is the form in which names are compared with InnoDB's. In MySQL, names that
// differ only in such letters share a key, and a TRUNCATE of one table reloads both.
func storageKey(server *client.Server, name string) string {
	name = server.Name("", name).Table
	if server.MariaDB {
		return name
	}
	return twoLetter.ReplaceAllString(name, "À")
}

// storedTable returns the key of an InnoDB name, and whether it is in the session's database.
func storedTable(server *client.Server, stored string) (key string, ours bool) {
	if !server.MariaDB {
		stored, _, _ = strings.Cut(strings.Replace(stored, "/", "\x00", 1), "#")
		stored = escape.ReplaceAllStringFunc(strings.ReplaceAll(stored, "@@@", ""), func(code string) string {
			if point, err := strconv.ParseUint(code[1:], 16, 16); err == nil && len(code) == len("@002d") {
				return string(rune(point))
			}
			return "À"
		})
	}
	database, table, _ := strings.Cut(stored, "\x00")
	return storageKey(server, table), storageKey(server, database) == storageKey(server, server.Database)
}
