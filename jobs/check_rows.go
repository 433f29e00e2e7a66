package jobs

import (
	"cmp"
	"slices"
	"strings"

	"tailrace/change"
	"tailrace/config"
	"tailrace/config/contexts"
	"tailrace/internal/dialect"
	"tailrace/internal/spelling"
	"tailrace/jobs/format"
	"tailrace/jobs/formula"
	"tailrace/jobs/spec"
)

// syntaxOf checks a database. Its engine is known unless the address waits for the run.
func (c checker) syntaxOf(name spec.Text) (_ dialect.JobSyntax, known bool) {
	c.templates(name)
	wanted, known := c.known(name)
	if !name.Given() {
		return dialect.JobSyntax{}, false
	} else if !known {
		for _, declared := range values(c.spec.Databases) {
			c.templates(declared.URL, declared.Password, declared.PasswordFile)
		}
		return dialect.JobSyntax{}, false
	}
	declared, err := c.declared(name, wanted)
	if c.note(name.Line, err); err != nil {
		return dialect.JobSyntax{}, false
	}
	c.templates(declared.URL, declared.Password, declared.PasswordFile)
	url, known := c.known(declared.URL)
	if !known {
		// A scheme that is written out tells the engine all the same.
		return c.engineSyntax(config.Endpoint{URL: declared.URL.Source})
	}
	endpoint, err := config.EndpointOf(contexts.Address{URL: url, Dir: c.spec.Resolve(".")})
	if err == nil {
		_, err = c.open(endpoint)
	}
	c.note(declared.URL.Line, err)
	return c.engineSyntax(endpoint)
}

func (c checker) engineSyntax(endpoint config.Endpoint) (_ dialect.JobSyntax, known bool) {
	db, err := c.open(endpoint)
	if err != nil {
		return dialect.JobSyntax{}, false
	}
	return db.syntax, true
}

func (c checker) cache(name spec.Text) {
	if c.templates(name); name.Given() && !strings.Contains(name.Source, "${") && !c.shared.caches[name.Source] && !c.shared.caches[anyCache] {
		c.problems.Add(name.Line, "no earlier step writes the cache %s", name.Source)
	}
}

// anyCache stands for a cache whose name has a variable.
const anyCache = "${"

func (c checker) file(name spec.Text, options format.Options) {
	c.templates(name)
	if path, known := c.known(name); name.Given() && known {
		c.note(name.Line, options.Check(path))
	} else if name.Given() && !strings.HasSuffix(name.Source, "}") {
		c.note(name.Line, options.Check(name.Source))
	}
}

// read returns the input's columns, or nil if they cannot be known.
func (c checker) read(r *spec.Read, scope formula.Scope) (columns []change.Column) {
	if c.ahead != nil {
		columns = c.columnsRead(r, scope)
	} else {
		c.readSyntax(r, scope)
	}
	for i := len(columns); i < len(r.Columns); i++ {
		columns = append(columns, column(r.Columns[i].Name, change.Variant))
	}
	return columns
}

func (c checker) readSyntax(r *spec.Read, scope formula.Scope) {
	c.templates(slices.Concat(r.Select, r.Tables, r.Command, []spec.Text{r.Table})...)
	c.cache(r.Cache)
	c.file(r.File, r.Options)
	if r.Changes != nil {
		c.templates(r.Changes.Config, r.Changes.Subscriber, r.Changes.Table)
	}
	syntax, known := c.syntaxOf(r.Database)
	for _, input := range values(r.Inputs) {
		c.readSyntax(input, c.names)
		syntax, known = c.engineSyntax(config.Endpoint{URL: config.DuckDB + ":"})
	}
	for _, sql := range []spec.Text{r.Query, r.Where} {
		if sql.Given() && known {
			_, err := c.fragment(sql, syntax, scope)
			c.note(sql.Line, err)
		}
	}
}

// rows checks what a step does with each row. Only a copy has a source, and the columns are nil if they cannot be known.
func (c checker) rows(step *spec.Step, source *change.Table, columns []change.Column, writes ...*spec.Write) {
	for _, custom := range step.Through {
		if c.templates(custom.Command...); custom.Go != "" {
			_, err := c.makeStep(custom)
			c.note(custom.Line, err)
		}
		if columns = nil; c.ahead != nil {
			c.ahead.anything = true
		}
	}
	for _, w := range writes {
		if c.ahead != nil && w.Database.Given() {
			c.ahead.opens(c.knownDatabase(w.Database))
		}
	}
	row := c.knowing("reject_reason", "reject_record")
	row.columns, row.later["row."], row.anyName = map[string]change.Type{}, columns == nil, c.anyName || columns == nil
	row.addColumns("", columns)
	for _, l := range step.Lookups {
		c.compile(formula.Compile, row.names, values(l.On)...)
		if c.templates(l.MaxMemory); c.knowsAll(l.MaxMemory) {
			_, err := c.size(l.MaxMemory, lookupMemory)
			c.note(l.MaxMemory.Line, err)
		}
		scope := c.names
		if l.PerRow() {
			scope = row.names
		}
		found := c.read(l.Read, scope)
		for _, entry := range l.On {
			if _, err := positions(columnNames(found), []string{entry.Name}); found != nil {
				c.note(entry.Value.Line, err)
			}
		}
		row.later[l.Name+"."], row.later["row."] = found == nil, row.later["row."] || found == nil
		row.addColumns(l.Name+".", found)
	}
	for _, entry := range step.Let {
		c.compile(formula.Compile, row.names, entry.Value)
		row.columns[entry.Name] = formula.Unknown().Type
	}
	for _, w := range writes {
		c.write(w, row.names, source, columns)
	}
	if step.Rejects != nil {
		if columns != nil {
			columns = append(slices.Clip(columns), column("reject_reason", change.Text))
		}
		if columns != nil && cmp.Or(step.Read, cmp.Or(step.Copy, &spec.Copy{}).From).File.Given() {
			columns = append(columns, column("reject_record", change.Text))
		}
		c.write(step.Rejects, row.names, source, columns)
	}
}

func (c checker) addColumns(prefix string, columns []change.Column) {
	for _, column := range columns {
		c.columns[prefix+column.Name] = column.Type
	}
}

func (c checker) write(w *spec.Write, row formula.Scope, source *change.Table, columns []change.Column) {
	c.compile(formula.Condition, row, w.When, w.DeleteWhen)
	c.compile(formula.Compile, row, append(values(w.Map), values(w.Add)...)...)
	c.templates(append(slices.Clip(w.Key), w.Table, w.Cache)...)
	if c.ahead != nil {
		c.output(w, source, written(w, columns))
	} else {
		c.syntaxOf(w.Database)
	}
	c.file(w.File, w.Options)
	for _, name := range values(w.Types) {
		_, err := spelling.ParseType(name.Source)
		c.note(name.Line, err)
	}
	if c.shared.caches[w.Cache.Source] = true; strings.Contains(w.Cache.Source, anyCache) {
		c.shared.caches[anyCache] = true
	}
}
