package sourcemodel

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"tailrace/internal/tdstest"
)

const (
	userTable   = `\[dbo\].\[(\w+)\]`
	changeTable = `cdc.\[(\w+)_CT\] AS c WHERE c.\[__\$start_lsn\] > @p1 AND c.\[__\$start_lsn\] <= @p2`
)

var rowRoutes = []route{
	on(`FROM cdc.lsn_time_mapping`, (*query).mapping),
	on(`FROM cdc.ddl_history`, func(q *query) error {
		rewrites := slices.DeleteFunc(slices.Clone(q.commits[numberOf(q.args[0])+1:numberOf(q.args[1])+1]), func(c commit) bool { return c.rewrote == 0 })
		return q.answer("int", each(rewrites, func(c commit) row { return row{c.rewrote} })...)
	}),
	on(`^SELECT \d+ WHERE EXISTS`, (*query).probe),
	on(`c.serial FROM `+changeTable, func(q *query) error {
		_, marks, err := q.window(q.match[1])
		return cmp.Or(err, q.answer("binary(10) bigint", each(marks, func(c changeRow) row { return row{lsnOf(c.commit), c.row[0]} })...))
	}),
	on(`\* 8 \+ c.\[__\$operation\], c.\[__\$start_lsn\] \+ c.\[__\$seqval\] \+ COALESCE\(c.\[__\$update_mask\], 0x00\), (.*) FROM `+changeTable+` ORDER BY (.*)`, (*query).changeRows),
	on(`THEN 0 ELSE 1 END, (.*) FROM CHANGETABLE\(CHANGES `+userTable+`, @p1\) AS c LEFT JOIN`, (*query).netChanges),
	on(`^SELECT k.n, (.*) FROM \(VALUES (.*)\) AS k .* JOIN `+userTable, (*query).lookup),
	on(`^SELECT COALESCE\(MIN\(.* FROM `+userTable, func(q *query) error {
		t, err := q.use(q.match[1])
		if err != nil {
			return err
		}
		var least, most int64
		for _, r := range q.visible(t) {
			least, most = min(least, r.value(t.key()[0]).(int64)), max(most, r.value(t.key()[0]).(int64))
		}
		return q.answer("bigint bigint", row{least, most})
	}),
	on(`^SELECT (.*) FROM `+userTable+` AS t(?: WHERE \S+ >= (-?\d+))?(?: (?:WHERE|AND) \S+ < (-?\d+))?$`, (*query).scan),
}

func (q *query) mapping() error {
	first, limit := q.captured, 1
	if len(q.args) > 0 {
		first, limit = numberOf(q.args[0]), int(q.args[1].(int64))
	}
	var rows []row
	for n := max(first, q.cleaned); n <= q.captured && len(rows) < limit; n++ {
		rows = append(rows, row{lsnOf(n), q.commits[n].time.In(zone)})
	}
	return q.answer("binary(10) datetime", rows...)
}

func (q *query) window(name string) (*instance, []changeRow, error) {
	i, err := q.instance(name)
	if err != nil {
		return nil, nil, err
	}
	after := func(number int) int {
		at, _ := slices.BinarySearchFunc(i.changes, number+1, func(c changeRow, n int) int { return c.commit - n })
		return at
	}
	return i, i.changes[after(numberOf(q.args[0])):after(min(numberOf(q.args[1]), q.captured))], nil
}

var probed = regexp.MustCompile(`SELECT (\d+) WHERE EXISTS \(SELECT 1 FROM (?:` + changeTable + `|CHANGETABLE\(CHANGES ` + userTable + `)`)

func (q *query) probe() error {
	var rows []row
	for _, match := range probed.FindAllStringSubmatch(q.sql, -1) {
		_, changes, err := q.window(match[2])
		var touches []touch
		if match[3] != "" {
			_, touches, err = q.touchesOf(match[3])
		}
		if err != nil {
			return err
		}
		if n, _ := strconv.Atoi(match[1]); len(changes)+len(touches) > 0 {
			rows = append(rows, row{n})
		}
	}
	return q.answer("int", rows...)
}

// selected is an item of a select list.
type selected struct {
	column
	alias, wire string
	// blank is for a computed column that is read from a change table.
	blank bool
}

var (
	listItem  = regexp.MustCompile(`(?:CONVERT\((varbinary\(\w+\)), )?(?:CONVERT\(nvarchar\(\w+\), )?(?:([tc])\.\[(\w+)\]|CONVERT\(\w+, (\(.*?\))\))`)
	sizeOfMax = strings.NewReplacer("(-1)", "(max)")
)

func (q *query) selection(list string, columns []column, fromChangeTable bool) (items []selected, types string, err error) {
	for _, match := range listItem.FindAllStringSubmatch(list, -1) {
		at := slices.IndexFunc(columns, func(c column) bool { return c.name == match[3] || c.formula != "" && c.formula == match[4] })
		if at < 0 {
			return nil, "", tdstest.Error{Number: 207, Message: "Invalid column name '" + match[3] + "'."}
		}
		item := selected{columns[at], match[2], cmp.Or(match[1], sizeOfMax.Replace(columns[at].declared)), false}
		item.blank = fromChangeTable && item.formula != "" && match[4] == ""
		items, types = append(items, item), types+" "+strings.ReplaceAll(item.wire, " ", "")
	}
	return items, types, nil
}

// project appends the items, from the row that each one's alias names.
func project(dst row, items []selected, t, c row) row {
	for _, item := range items {
		value := t.value(item.column)
		if item.alias != "t" {
			value = c.value(item.column)
		}
		if text, isText := value.(string); isText && strings.HasPrefix(item.wire, "varbinary") {
			value, _ = binary.Append([]byte{}, binary.LittleEndian, utf16.Encode([]rune(text)))
		}
		if item.blank {
			value = nil
		}
		dst = append(dst, value)
	}
	return dst
}

// changeRows gives a column the type that it has in the table by now.
func (q *query) changeRows() error {
	i, changes, err := q.window(q.match[2])
	if err != nil {
		return err
	}
	t, _ := q.table(i.table)
	columns := slices.Clone(i.columns)
	for at, c := range columns {
		if now := slices.IndexFunc(t.columns, func(live column) bool { return live.id == c.id }); now >= 0 {
			columns[at] = t.columns[now]
		}
	}
	items, types, err := q.selection(q.match[1], columns, true)
	q.reads[i.table]++
	byCommand := count(strings.HasPrefix(q.match[3], "c.[__$start_lsn], c.[__$command_id]"))
	changes = slices.SortedFunc(slices.Values(changes), func(a, b changeRow) int {
		return cmp.Or(a.commit-b.commit, byCommand*(a.command-b.command), a.sequence-b.sequence, a.operation-b.operation)
	})
	return cmp.Or(err, q.answer("bigint varbinary(148)"+types, each(changes, func(c changeRow) row {
		return project(row{c.command*8 + c.operation, slices.Concat(lsnOf(c.commit), lsnOf(c.sequence), c.mask)}, items, nil, c.row)
	})...))
}

func (q *query) visible(t *table) (rows []row) {
	for _, v := range t.versions {
		if v.born <= q.sees && q.sees < v.died {
			rows = append(rows, v.row)
		}
	}
	return rows
}

func (q *query) byKey(t *table) map[string]row {
	rows, key := map[string]row{}, t.key()
	for _, r := range q.visible(t) {
		rows[keyOf(key, r)] = r
	}
	return rows
}

func (q *query) scan() error {
	t, err := q.use(q.match[2])
	if err != nil {
		return err
	}
	from, _ := strconv.ParseInt(cmp.Or(q.match[3], fmt.Sprint(math.MinInt64)), 10, 64)
	below, _ := strconv.ParseInt(cmp.Or(q.match[4], fmt.Sprint(math.MaxInt64)), 10, 64)
	rows := slices.DeleteFunc(q.visible(t), func(r row) bool {
		return q.match[3]+q.match[4] != "" && (r.value(t.key()[0]).(int64) < from || r.value(t.key()[0]).(int64) >= below)
	})
	items, types, err := q.selection(q.match[1], t.columns, false)
	return cmp.Or(err, q.answer(types, each(rows, func(r row) row { return project(nil, items, r, nil) })...))
}

var (
	tupleStart = regexp.MustCompile(`\(\d+, CONVERT`)
	text       = regexp.MustCompile(`N'((?:[^']|'')*)'`)
)

func (q *query) lookup() error {
	t, err := q.use(q.match[3])
	if err != nil {
		return err
	}
	items, types, err := q.selection(q.match[1], t.columns, false)
	var rows []row
	all := q.byKey(t)
	for n, tuple := range tupleStart.Split(q.match[2], -1)[1:] {
		var key []string
		for _, value := range text.FindAllStringSubmatch(tuple, -1) {
			key = append(key, strings.ToLower(strings.ReplaceAll(value[1], "''", "'")))
		}
		if r := all[strings.Join(key, "|")]; r != nil {
			rows = append(rows, project(row{n}, items, r, nil))
		}
	}
	return cmp.Or(err, q.answer("int"+types, rows...))
}

func (q *query) touchesOf(name string) (*table, []touch, error) {
	t, err := q.use(name)
	if err != nil {
		return nil, nil, err
	}
	return t, slices.DeleteFunc(slices.Clone(t.touches), func(c touch) bool {
		return int64(c.version) <= q.args[0].(int64) || c.version > q.commits[q.sees].version
	}), nil
}

// netChanges has one row for each key. It calls a key deleted whether or not that existed before.
func (q *query) netChanges() error {
	t, touches, err := q.touchesOf(q.match[2])
	if err != nil {
		return err
	}
	items, types, err := q.selection(q.match[1], t.columns, false)
	q.reads[t.name]++
	var rows []row
	all, places := q.byKey(t), map[string]int{}
	for _, c := range touches {
		key := keyOf(t.key(), c.row)
		if _, known := places[key]; !known {
			operator := map[string]string{"I": "I", "U": "U", "D": "U"}[c.operator]
			if all[key] == nil {
				operator = "D"
			}
			places[key], rows = len(rows), append(rows, project(row{operator, nil, count(all[key] != nil)}, items, all[key], c.row))
		}
		if c.operator == "I" {
			rows[places[key]][1] = c.version
		}
	}
	return cmp.Or(err, q.answer("nchar(1) bigint int"+types, rows...))
}
