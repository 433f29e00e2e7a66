package sourcemodel

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/tdstest"
)

var catalogRoutes = []route{
	on(`SERVERPROPERTY\('ProductVersion'\)`, (*query).server),
	on(`^SELECT (CONCAT\()?\(SELECT CONCAT\(COUNT`, (*query).pulse),
	on(`c.is_column_set = 0 AND (?:t.object_id = OBJECT_ID\(N'\[dbo\].\[(\w+)\]'\))?`, (*query).columns),
	on(`sys.computed_columns`, func(q *query) error {
		var rows []row
		for _, t := range q.tables {
			for _, c := range t.columns {
				if c.formula != "" {
					rows = append(rows, row{t.object, c.id, c.name, true, c.formula, 1})
				}
			}
		}
		return q.answer("int int name bit name int", rows...)
	}),
	on(`sys.security_predicates`, func(q *query) error {
		return q.answer("int int bit int int name int int", each(q.tables, func(t *table) row {
			return row{t.object, 1, t.name == q.settings.InMemory, count(t.name == q.settings.ColumnSet), 1, fmt.Sprint("1 ", t.storage), 0, count(t.name == q.settings.Disabled)}
		})...)
	}),
	on(`sys.dm_server_services`, func(q *query) error { return q.answer("int", row{count(q.settings.AgentStopped)}) }),
	on(`FROM sys.schemas`, func(q *query) error { return q.answer("int", row{count(q.schema)}) }),
	on(`SUM\(p.rows\)`, func(q *query) error {
		// An estimate this high has even a small table split.
		return q.answer("bigint", row{1_200_000})
	}),
	on(`FROM cdc.change_tables`, func(q *query) error {
		return q.answer("int name int name name name binary(10)", each(q.instances, func(i *instance) row {
			return row{i.object, i.name, i.source, "dbo", i.table, fmt.Sprint(i.object, " ", i.name), lsnOf(i.start)}
		})...)
	}),
	on(`FROM cdc.captured_columns`, func(q *query) error {
		var rows []row
		for _, i := range q.instances {
			for n, c := range i.columns {
				rows = append(rows, row{i.object, c.id, c.name, n + 1})
			}
		}
		return q.answer("int int name int", rows...)
	}),
	on(`sys.internal_tables`, func(q *query) error {
		tracked := slices.DeleteFunc(slices.Clone(q.tables), func(t *table) bool { return !t.tracked && !t.claimed })
		return q.answer("int name name int int int name bigint", each(tracked, func(t *table) row {
			return row{t.object, "dbo", t.name, count(t.tracked), count(t.claimed), 1, fmt.Sprint(t.beginVersion, t.trackings), t.leastVersion}
		})...)
	}),
}

func each[Item any](items []Item, describe func(Item) row) (rows []row) {
	for _, item := range items {
		rows = append(rows, describe(item))
	}
	return rows
}

func count(truth bool) int {
	if truth {
		return 1
	}
	return 0
}

func (q *query) server() error {
	s, edition, largestWrite := q.settings, 3+count(q.settings.Express), 65536
	if s.LargeWrites {
		largestWrite = -1
	}
	privileged := count(!s.Unprivileged)
	return q.answer("int int name name name name name int bit int int int int int int int bigint", row{
		16, edition, "shop", "tester", "dbo", "family" + s.Family, fmt.Sprint("fork", q.fork), count(s.Snapshots), q.cdc, count(q.tracking),
		0, privileged, privileged, privileged, count(q.cdc), count(q.claims[q.args[0].(string)]), largestWrite,
	})
}

func (q *query) pulse() error {
	pulse := fmt.Sprint(q.ddl)
	if q.match[1] != "" {
		pulse += fmt.Sprint(each(q.tables, func(t *table) row { return row{t.beginVersion, t.leastVersion} }))
	}
	switch {
	case strings.Contains(q.sql, "TZOFFSET"):
		return q.answer("name int", row{pulse, 120})
	case strings.Contains(q.sql, "CHANGE_TRACKING_CURRENT_VERSION") && !q.tracking:
		return q.answer("name bigint", row{pulse, -1})
	case strings.Contains(q.sql, "CHANGE_TRACKING_CURRENT_VERSION"):
		if err := q.fix(); err != nil {
			return err
		}
		return q.answer("name bigint", row{pulse, q.commits[q.sees].version})
	default:
		return q.answer("name", row{pulse})
	}
}

func (q *query) columns() error {
	var rows []row
	for _, t := range q.tables {
		if q.match[1] != "" && q.match[1] != t.name {
			continue
		}
		for _, c := range t.columns {
			length, precision, scale, collation := c.size(0), 0, c.size(1), ""
			switch base := c.base(); {
			case base == "decimal":
				length, precision = 9, length
			case base == "datetime2":
				length, scale = 8, length
			case strings.HasPrefix(base, "n") && length > 0:
				length *= 2
			}
			if strings.HasSuffix(c.base(), "char") || strings.HasSuffix(c.base(), "text") {
				collation = "Latin1_General_CI_AS"
			}
			rows = append(rows, row{
				t.object, "dbo", t.name, c.id, c.name, c.base(), length, precision, scale, collation,
				c.key == 0, false, c.formula != "", t.name == q.settings.Masked, 0, c.key,
			})
		}
	}
	return q.answer("int name name int name name smallint tinyint tinyint name bit bit bit bit int int", rows...)
}

// admin is a statement that takes db_owner, and commits.
func admin(pattern string, run func(*query) error) route {
	return on(pattern, func(q *query) error {
		if q.settings.Unprivileged {
			return tdstest.Error{Number: 15247, Message: "User does not have permission to perform this action."}
		} else if q.settings.Refused != "" && strings.Contains(q.sql, q.settings.Refused) {
			return errLockTimeout
		}
		q.ddl++
		defer q.commit()
		if err := run(q); err != nil {
			return err
		}
		return q.claim()
	})
}

// claimChange stands alone, or ends a batch on condition that the rest has worked.
var claimChange = regexp.MustCompile(`(?:^|; IF @@ERROR = 0 |is_cdc_enabled = 1\) )EXEC sys.sp_(add|drop)extendedproperty @name = N'(\w+)'(?:.*@level1name = N'(\w+)')?`)

func (q *query) claim() error {
	match := claimChange.FindStringSubmatch(q.sql)
	if match == nil {
		return nil
	}
	adds, was := match[1] == "add", q.claims[match[2]]
	if t, _ := q.table(match[3]); t != nil {
		was, t.claimed = t.claimed, adds
	} else {
		q.claims[match[2]] = adds
	}
	if was == adds {
		return fmt.Errorf("SQL Server would refuse %s", q.sql)
	}
	return nil
}

const namedInstance = `@source_name = N'(\w+)', @capture_instance = N'(\w+)'`

var adminRoutes = []route{
	admin(`ALLOW_SNAPSHOT_ISOLATION ON$`, func(q *query) error { q.settings.Snapshots = true; return nil }),
	admin(`EXEC sys.sp_cdc_(en|dis)able_db\b`, func(q *query) error { q.cdc, q.instances = q.match[1] == "en", nil; return nil }),
	admin(`SET CHANGE_TRACKING = (ON|OFF)`, func(q *query) error { q.tracking = q.match[1] == "ON"; return nil }),
	admin(`(CREATE|DROP) SCHEMA`, func(q *query) error { q.schema, q.serial = q.match[1] == "CREATE", 0; return nil }),
	admin(`^EXEC sys.sp_cdc_enable_table .*`+namedInstance, (*query).enable),
	admin(`^EXEC sys.sp_cdc_disable_table .*`+namedInstance, func(q *query) error {
		gone, err := q.instance(q.match[2])
		q.instances = slices.DeleteFunc(q.instances, func(i *instance) bool { return i == gone })
		return err
	}),
	admin(`^(?:BEGIN TRANSACTION; )?ALTER TABLE \[dbo\].\[(\w+)\] (EN|DIS)ABLE CHANGE_TRACKING`, (*query).track),
	admin(`^EXEC sys.sp_(add|drop)extendedproperty`, func(*query) error { return nil }),
}

func (q *query) enable() error {
	q.lastObject++
	made := &instance{object: q.lastObject, name: q.match[2], table: q.match[1], start: q.last() + 1}
	t, err := q.table(made.table)
	if t != nil {
		made.source, made.columns = t.object, slices.Clone(t.columns)
	} else if made.table != "marks" {
		return err
	}
	_, free := q.instance(made.name)
	others := slices.DeleteFunc(slices.Clone(q.instances), func(i *instance) bool { return i.table != made.table })
	switch {
	case made.table == q.settings.Held:
		return tdstest.Error{Number: 22832, Message: "Could not update the metadata. The error returned was 1222: '" + errLockTimeout.Message + "'."}
	case !q.cdc || free == nil || len(others) == 2:
		return fmt.Errorf("SQL Server would refuse %s", q.sql)
	}
	q.instances = append(q.instances, made)
	return nil
}

func (q *query) track() error {
	t, err := q.table(q.match[1])
	switch {
	case err != nil:
		return err
	case t.name == q.settings.Held:
		return errLockTimeout
	case !q.tracking || len(t.key()) == 0:
		return fmt.Errorf("SQL Server would refuse %s", q.sql)
	}
	t.tracked, t.touches = q.match[2] == "EN", nil
	t.beginVersion, t.trackings = q.commits[q.last()].version, t.trackings+1
	t.leastVersion, t.altered = t.beginVersion, q.last()+1
	return nil
}
