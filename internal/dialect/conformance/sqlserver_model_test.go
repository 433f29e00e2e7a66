package conformance

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf16"

	"tailrace/internal/dialect"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/tdstest"
)

// model stands behind the TDS test server. It keeps the tables that are created and the rows
// that are copied into them, and says of any other statement that it matched each staged row, or one row.
type model struct {
	*tdstest.Server
	mutex  sync.Mutex
	tables map[string]*modelTable
	// sent has the statements in order, with "BULK table rows" for each copy and "CLOSED" for each hang-up.
	sent []string
	// answers take the place of the model's own for the statements that contain their keys.
	answers map[string]tdstest.Handler
}

type modelTable struct {
	columns []tdstest.Column
	// options are what follows each column's type.
	options []string
	rows    [][]tdstest.Value
}

const (
	modelStage = "[#_tailrace_stage]"
	quotedName = `\[(?:[^\]]|\]\])*\]`
	tableName  = `((?:` + quotedName + `\.?)+|#\w+)`
)

var (
	createPattern   = regexp.MustCompile(`^CREATE TABLE ` + tableName + ` \((.*)\)$`)
	columnPattern   = regexp.MustCompile(`(` + quotedName + `) (\S+)((?: COLLATE \w+)?(?: NOT)? NULL)`)
	renamePattern   = regexp.MustCompile(`^EXEC sys.sp_rename N'((.*\.)?` + quotedName + `)', N'(.*)', N'OBJECT'$`)
	insertPattern   = regexp.MustCompile(`(?m)^INSERT INTO ` + tableName + ` .* FROM #_tailrace_stage AS s; `)
	readPattern     = regexp.MustCompile(`^SELECT (?:CONVERT\(varbinary|\[).* FROM ` + tableName + `$`)
	columnsPattern  = regexp.MustCompile(`^SELECT \* FROM \(SELECT .* FROM ` + tableName + `\s\) AS q WHERE 1 = 0$`)
	describePattern = regexp.MustCompile(`(?s)^SELECT t.object_id.*OBJECT_ID\(N'(.*)'\)`)
)

func newModel(t testing.TB) (*model, *fixture) {
	m := &model{tables: map[string]*modelTable{}, answers: map[string]tdstest.Handler{}}
	m.Server = tdstest.Start(t, m.handle)
	t.Cleanup(func() { m.CheckSyntax(t) })
	return m, newFixture(t, engine{family: "sqlserver", open: sqlserver.NewTarget, url: func(testing.TB) string { return m.URL() }})
}

func (m *model) answer(part string, handler tdstest.Handler) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.answers[part] = handler
}

// hold gives a table rows, which end in as many NULLs as it takes.
func (m *model) hold(name dialect.Name, rows ...[]tdstest.Value) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	table := m.tables[sqlserver.Quote(name.Schema)+"."+sqlserver.Quote(name.Table)]
	table.rows = nil
	for _, row := range rows {
		table.rows = append(table.rows, append(row, make([]tdstest.Value, len(table.columns)-len(row))...))
	}
}

func refusal(number int32, message string) tdstest.Handler {
	return func(*tdstest.Request, *tdstest.Reply) error { return tdstest.Error{Number: number, Message: message} }
}

// result answers with columns of the given types, which are separated by spaces.
func result(types string, rows ...[]tdstest.Value) tdstest.Handler {
	var columns []tdstest.Column
	for i, declared := range strings.Fields(types) {
		columns = append(columns, tdstest.Column{Name: fmt.Sprint("c", i), Type: declared})
	}
	return func(_ *tdstest.Request, reply *tdstest.Reply) error { return reply.Table(columns, rows...) }
}

// expectSent requires these parts, in this order, in what was sent since the last call.
func (m *model) expectSent(t testing.TB, parts ...string) (all string) {
	t.Helper()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	all, m.sent = strings.Join(m.sent, "\n")+"\n", nil
	rest := all
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("missing or out of order: %s\nin:\n%s", part, all)
		}
	}
	return all
}

func (m *model) handle(request *tdstest.Request, reply *tdstest.Reply) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	switch table := m.tables[request.Table]; {
	case request.Kind == tdstest.Closed:
		m.sent = append(m.sent, "CLOSED")
	case request.Kind == tdstest.Statement:
		m.sent = append(m.sent, request.SQL)
		for part, handler := range m.answers {
			if strings.Contains(request.SQL, part) {
				return handler(request, reply)
			}
		}
		return m.run(request.SQL, reply)
	case table == nil:
		return tdstest.Error{Number: sqlserver.UnknownObject, Message: "Invalid object name " + request.Table}
	case request.Kind == tdstest.Describe:
		reply.Columns(table.columns...)
	case !strings.Contains(request.SQL, "KEEP_NULLS"):
		return fmt.Errorf("defaults would replace NULLs in %s", request.SQL)
	default:
		m.sent = append(m.sent, fmt.Sprintf("BULK %s %.500s", request.Table, fmt.Sprint(request.Rows)))
		table.rows = append(table.rows, request.Rows...)
	}
	return nil
}

func (m *model) run(sql string, reply *tdstest.Reply) error {
	var found []string
	is := func(pattern *regexp.Regexp) bool { found = pattern.FindStringSubmatch(sql); return found != nil }
	switch {
	case is(createPattern):
		table := &modelTable{}
		for _, column := range columnPattern.FindAllStringSubmatch(found[2], -1) {
			name := strings.ReplaceAll(column[1][1:len(column[1])-1], "]]", "]")
			table.columns, table.options = append(table.columns, tdstest.Column{Name: name, Type: column[2]}), append(table.options, column[3])
		}
		m.tables[strings.Replace(found[1], "#_tailrace_stage", modelStage, 1)] = table
	case is(renamePattern):
		m.tables[found[2]+sqlserver.Quote(found[3])], m.tables[found[1]] = m.tables[found[1]], nil
	case is(describePattern):
		return cmp.Or(m.tables[found[1]], &modelTable{}).describe(reply)
	case is(columnsPattern):
		reply.Columns(m.tables[found[1]].columns...)
	case is(readPattern):
		return m.tables[found[1]].read(reply)
	case sql == "SELECT SCHEMA_NAME()":
		return result("nvarchar(128)", []tdstest.Value{"dbo"})(nil, reply)
	case strings.Contains(sql, "SELECT ROWCOUNT_BIG() AS matched"):
		staged := cmp.Or(m.tables[modelStage], &modelTable{}).rows
		if is(insertPattern) && m.tables[found[1]] != nil {
			m.tables[found[1]].rows = append(m.tables[found[1]].rows, staged...)
		}
		if !strings.Contains(sql, "#_tailrace") {
			staged = make([][]tdstest.Value, 1)
		}
		reply.Affected(1000) // as a trigger would
		return reply.Table([]tdstest.Column{{Name: "matched", Type: "bigint"}}, []tdstest.Value{len(staged)})
	}
	return nil
}

func (t *modelTable) describe(reply *tdstest.Reply) error {
	var rows [][]tdstest.Value
	for i, column := range t.columns {
		base, _, _ := strings.Cut(column.Type, "(")
		sizes, collation := append(dialect.Sizes(column.Type), 0, 0), ""
		length, scale := sizes[0], sizes[1]
		if base == "nvarchar" {
			length *= 2
		} else if strings.Contains(base, "time") {
			scale = sizes[0]
		}
		if words := strings.Fields(t.options[i]); words[0] == "COLLATE" {
			collation = words[1]
		}
		nullable := !strings.Contains(t.options[i], "NOT")
		rows = append(rows, []tdstest.Value{1, "dbo", "table", i + 1, column.Name, base, cmp.Or(length, -1), sizes[0], scale, collation, nullable, false, false, false, 0, 0})
	}
	return result("int nvarchar(128) nvarchar(128) int nvarchar(128) nvarchar(128) smallint int int nvarchar(128) bit bit bit bit int int", rows...)(nil, reply)
}

// read gives all columns, with text as the bytes of its UTF-16.
func (t *modelTable) read(reply *tdstest.Reply) error {
	columns := slices.Clone(t.columns)
	for i := range columns {
		if strings.HasPrefix(columns[i].Type, "nvarchar") {
			columns[i].Type = "varbinary(max)"
		}
	}
	reply.Columns(columns...)
	for _, row := range t.rows {
		row = slices.Clone(row)
		for i, value := range row {
			if text, isText := value.(string); isText && columns[i] != t.columns[i] {
				units := []byte{}
				for _, unit := range utf16.Encode([]rune(text)) {
					units = append(units, byte(unit), byte(unit>>8))
				}
				row[i] = units
			}
		}
		if err := reply.Row(row...); err != nil {
			return err
		}
	}
	return nil
}
