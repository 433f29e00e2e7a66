package mysql

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/internal/dialect"
	"tailrace/internal/dialect/mysql"
	"tailrace/internal/dialect/mysql/client"
	"tailrace/internal/dialect/mysql/schema"
	"tailrace/triggers"
)

// names names one pipeline's objects. Nothing in them needs quotes.
type names struct{ prefix string }

// changes is the change table. A row with no image says that a change could not be
// logged, and one with tag 0 is a bookmark.
func (n names) changes() string { return n.prefix + "changes" }

func (n names) createChanges() string {
	return "CREATE TABLE IF NOT EXISTS " + n.changes() + " (id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY, " +
		"tag BIGINT NOT NULL, event TINYINT NOT NULL, image LONGBLOB) ENGINE = InnoDB"
}

func dropTrigger(name string) string { return "DROP TRIGGER IF EXISTS " + mysql.Quote(name) }

// tracked is a wanted table with what its triggers need.
type tracked struct {
	*schema.Table
	// byKey says that the triggers log its identity, and not whole rows.
	byKey bool
	// logged are the columns in an image.
	logged []schema.Column
	// tag marks its change rows. It is a digest of its triggers.
	tag      int64
	triggers []trigger
	// imager, if set, logs its whole old rows under a tag of its own. No change depends on that.
	imager *tracked
	// unfit says why it cannot have triggers, if so.
	unfit string
	// storage and alteration are as in [installed]. Expressions is a digest of its generated columns.
	storage, alteration, expressions string
}

// trigger is one of a table's triggers. One that follows cascades is on an ancestor.
type trigger struct{ name, event, table, body string }

func (t trigger) statement() string {
	return fmt.Sprintf("CREATE TRIGGER %s %s ON %s FOR EACH ROW BEGIN\n%s\nEND", t.name, t.event, mysql.Quote(t.table), t.body)
}

// findable reports whether the text of a value finds it again in the column.
func findable(c schema.Column) bool {
	return !c.Spatial() && c.Base != "bit" && c.Base != "vector" &&
		!slices.Contains([]change.Kind{change.Float32, change.Float64, change.JSON, change.Native}, c.Kind())
}

// track works out a table's triggers. All holds its ancestors.
func (n names) track(table *schema.Table, all schema.Schema) *tracked {
	t := &tracked{Table: table}
	for _, at := range table.Identity() {
		t.logged = append(t.logged, table.Columns[at])
	}
	if t.byKey = len(t.logged) > 0 && !slices.ContainsFunc(t.logged, func(c schema.Column) bool { return !findable(c) }); !t.byKey {
		t.logged = table.Columns
	}
	stranger := slices.IndexFunc(all.Ancestors(table), func(name schema.Name) bool { return name.Database != table.Name.Database || all[name] == nil })
	switch {
	case !table.Transactional():
		t.unfit = fmt.Sprintf("%s has no transactions: ALTER TABLE %s ENGINE = InnoDB", table.Name, client.Qualified(table.Name))
	case stranger >= 0:
		t.unfit = fmt.Sprintf("changes cascade into %s from %s, which is missing, unreadable or in another database", table.Name, all.Ancestors(table)[stranger])
	default:
		t.tag = tagOf(n.write(t, all))
		t.triggers = n.write(t, all)
	}
	return t
}

func tagOf(untagged []trigger) int64 {
	digest := sha256.Sum256(fmt.Append(nil, untagged))
	return int64(binary.BigEndian.Uint64(digest[:])>>1 | 1)
}

// addImager has old rows logged before the events that name their keys.
func (n names) addImager(t *tracked) {
	if !t.byKey || t.unfit != "" {
		return
	}
	imager := &tracked{Table: t.Table, logged: t.Columns}
	write := func() (written []trigger) {
		for i, event := range []string{"BEFORE DELETE", "BEFORE UPDATE"} {
			body := "DECLARE EXIT HANDLER FOR " + harmlessErrors + " BEGIN END;\n" + n.log(imager, triggers.Changed, imager.image("OLD"))
			written = append(written, trigger{n.trigger(imager.tag, i), event, t.Name.Table, body})
		}
		return written
	}
	imager.tag = tagOf(write())
	imager.triggers, t.imager = write(), imager
}

func (n names) trigger(tag int64, number int) string {
	return fmt.Sprintf("%s%016x_%d", n.prefix, tag, number)
}

// Whatever became of a column (1054, 1267), a table (1146) or a huge value (1301), the write goes on.
const harmlessErrors = "1054, 1146, 1267, 1301"

// field is the SQL for a value in an image: "-" for NULL, or its length, ":" and
// its text, which is the same under any session's settings.
func field(column schema.Column, row string) string {
	value := row + "." + mysql.Quote(column.Name)
	text := client.Printable(&column, value)
	if column.Base == "timestamp" {
		text = fmt.Sprintf("IF(UNIX_TIMESTAMP(%[1]s) > 0, CONCAT(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(%[1]s) SECOND), CONCAT(%[1]s))", value)
	}
	if column.Base == "float" || column.Base == "double" {
		// MySQL, which alone reads these comments, would cut the text to 22 characters.
		text = "/*!50708 CAST( */ " + text + " /*!50708 AS JSON) */"
	}
	if column.Kind() != change.Bytes {
		text = "CONVERT(" + text + " USING utf8mb4)"
	}
	return fmt.Sprintf("IF(%[1]s IS NULL, _binary '-', CONCAT(LENGTH(%[2]s), _binary ':', CAST(%[2]s AS BINARY)))", value, text)
}

// image is NULL if it would be longer than the server allows.
func (t *tracked) image(row string) string {
	return "CONCAT(" + dialect.Join(t.logged, ", ", func(_ int, c schema.Column) string { return field(c, row) }) + ")"
}

func (n names) log(t *tracked, event triggers.Event, image string) string {
	return fmt.Sprintf("INSERT INTO %s (tag, event, image) VALUES (%d, %d, %s);", n.changes(), t.tag, event, image)
}

func (n names) write(t *tracked, all schema.Schema) (written []trigger) {
	add := func(event, table string, statements ...string) {
		const guard = "DECLARE was, became LONGBLOB;\nDECLARE EXIT HANDLER FOR " + harmlessErrors +
			" BEGIN DECLARE EXIT HANDLER FOR 1146 BEGIN END; %s END;\n"
		body := fmt.Sprintf(guard, n.log(t, triggers.Changed, "NULL")) + strings.Join(statements, "\n")
		written = append(written, trigger{n.trigger(t.tag, len(written)), event, table, body})
	}
	was, became := "SET was = "+t.image("OLD")+";", "SET became = "+t.image("NEW")+";"
	deleted, inserted, changed := n.log(t, triggers.Deleted, "was"), n.log(t, triggers.Inserted, "became"), "DO 0;"
	if t.byKey {
		changed = n.log(t, triggers.Changed, "was")
	}
	add("AFTER INSERT", t.Name.Table, became, inserted)
	add("AFTER DELETE", t.Name.Table, was, deleted)
	add("AFTER UPDATE", t.Name.Table, was, became, "IF was = became THEN "+changed, "ELSE "+deleted+" "+inserted, "END IF;")
	exact, inexact := t.cascades(all)
	for _, ancestor := range all.Ancestors(t.Table) {
		for _, event := range []string{"BEFORE DELETE", "BEFORE UPDATE"} {
			var statements []string
			for i, chain := range slices.Concat(exact, inexact) {
				if top := chain[len(chain)-1]; top.key.Parent == ancestor && top.onDelete == (event == "BEFORE DELETE") {
					statements = append(statements, n.follow(t, chain, i < len(exact)))
				}
			}
			if len(statements) > 0 {
				add(event, ancestor.Table, "IF @@foreign_key_checks THEN", strings.Join(statements, "\n"), "END IF;")
			}
		}
	}
	return written
}

// withImager lists all of the table's triggers.
func (t *tracked) withImager() []trigger {
	if t.imager == nil {
		return t.triggers
	}
	return slices.Concat(t.triggers, t.imager.triggers)
}
