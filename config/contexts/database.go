package contexts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const defaultTable = "context_variables"

func (s Source) tableName() dialect.Name {
	schema, table, qualified := strings.Cut(cmp.Or(s.Table, defaultTable), ".")
	if !qualified {
		return dialect.Name{Table: schema}
	}
	return dialect.Name{Schema: schema, Table: table}
}

func (l Loader) withSession(ctx context.Context, address Address, use func(dialect.Syntax, dialect.Session) error) error {
	if l.Open == nil {
		return errors.New("this program opens no databases for contexts")
	}
	database, err := l.Open(address)
	if err != nil {
		return err
	}
	session, err := database.Acquire(ctx)
	if err == nil {
		err = use(database, session)
		session.Release()
	}
	return errors.Join(err, database.Close())
}

func (l Loader) readDatabase(ctx context.Context, source Source, dir string) ([]setting, error) {
	origin := "the table " + source.tableName().String()
	if source.Query != "" {
		origin = "the query"
	}
	var rows [][]string
	err := l.withSession(ctx, Address{URL: source.URL, Password: source.Password, Dir: dir}, func(syntax dialect.Syntax, session dialect.Session) (err error) {
		if source.Query == "" {
			rows, err = readTable(ctx, syntax, session, source)
		} else if rows, err = session.Query(ctx, source.Query); err == nil && len(rows) > 0 && len(rows[0]) != 2 {
			err = fault.Usage("it must return two columns, the key and the value")
		}
		return err
	})
	var settings []setting
	if err == nil {
		for _, row := range rows {
			settings = append(settings, setting{name: strings.TrimSpace(row[0]), text: row[1], origin: origin})
		}
		err = asUsage([]error{checkSettings(settings)})
	}
	if err != nil {
		return nil, fmt.Errorf("load the context from %s: %w", origin, err)
	}
	return settings, nil
}

// readTable picks the environment's rows itself, which keeps the name out of
// SQL and lets an error list the environments that there are.
func readTable(ctx context.Context, syntax dialect.Syntax, session dialect.Session, source Source) ([][]string, error) {
	columns := []string{"key", "value", "env"}
	described, err := session.Describe(ctx, source.tableName())
	if err != nil {
		return nil, err
	}
	if described != nil {
		hasEnv := false
		for _, column := range described.Columns {
			if at := slices.Index(columns, strings.ToLower(column.Name)); at >= 0 {
				columns[at], hasEnv = column.Name, hasEnv || at == 2
			}
		}
		if !hasEnv && source.Env == "" {
			columns = columns[:2]
		}
	}
	list := dialect.Join(columns, ", ", func(_ int, name string) string { return "t." + syntax.Quote(name) })
	rows, err := session.Query(ctx, "SELECT "+list+" FROM "+source.tableName().SQL(syntax)+" t")
	if err != nil || len(columns) == 2 {
		return rows, err
	}
	byEnv := map[string][][]string{}
	for _, row := range rows {
		env := strings.TrimSpace(row[2])
		byEnv[env] = append(byEnv[env], row)
	}
	if len(byEnv[source.Env]) == 0 && (len(rows) > 0 || source.Env != "") {
		return nil, fault.Usage("no row has the environment %q; choose one of %q", source.Env, slices.Sorted(maps.Keys(byEnv)))
	}
	return byEnv[source.Env], nil
}
