package jobs

import (
	"slices"
	"strings"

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

func (c checker) read(r *spec.Read, scope formula.Scope) {
	c.templates(slices.Concat(r.Select, r.Tables, r.Command, []spec.Text{r.Table})...)
	c.cache(r.Cache)
	c.file(r.File, r.Options)
	if r.Changes != nil {
		c.templates(r.Changes.Config, r.Changes.Subscriber, r.Changes.Table)
	}
	syntax, known := c.syntaxOf(r.Database)
	for _, input := range values(r.Inputs) {
		c.read(input, c.names)
		syntax, known = c.engineSyntax(config.Endpoint{URL: config.DuckDB + ":"})
	}
	for _, sql := range []spec.Text{r.Query, r.Where} {
		if sql.Given() && known {
			_, err := c.fragment(sql, syntax, scope)
			c.note(sql.Line, err)
		}
	}
}

// rows checks what a step does with each row. Only a file's declared columns are known by now.
func (c checker) rows(step *spec.Step, from *spec.Read, writes ...*spec.Write) {
	row := c.knowing("row.", "reject_reason", "reject_record")
	for _, declared := range from.Columns {
		row.later[declared.Name] = true
	}
	row.anyName = c.anyName || from.Columns == nil || step.Through != nil
	for _, custom := range step.Through {
		if c.templates(custom.Command...); custom.Go != "" {
			_, err := c.makeStep(custom)
			c.note(custom.Line, err)
		}
	}
	for _, l := range step.Lookups {
		c.compile(formula.Compile, row.names, values(l.On)...)
		if l.PerRow() {
			c.read(l.Read, row.names)
		} else {
			c.read(l.Read, c.names)
		}
		row.later[l.Name+"."] = true
	}
	for _, entry := range step.Let {
		c.compile(formula.Compile, row.names, entry.Value)
		row.later[entry.Name] = true
	}
	for _, w := range append(slices.Clip(writes), step.Rejects) {
		if w != nil {
			c.write(w, row.names)
		}
	}
}

func (c checker) write(w *spec.Write, row formula.Scope) {
	c.compile(formula.Condition, row, w.When, w.DeleteWhen)
	c.compile(formula.Compile, row, append(values(w.Map), values(w.Add)...)...)
	c.templates(append(slices.Clip(w.Key), w.Table, w.Cache)...)
	c.syntaxOf(w.Database)
	c.file(w.File, w.Options)
	for _, name := range values(w.Types) {
		_, err := spelling.ParseType(name.Source)
		c.note(name.Line, err)
	}
	if c.shared.caches[w.Cache.Source] = true; strings.Contains(w.Cache.Source, anyCache) {
		c.shared.caches[anyCache] = true
	}
}
