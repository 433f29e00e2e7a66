package spec

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"tailrace/jobs/format"
)

// forms has, for each key that says what a thing is, the further keys that go with it.
type forms map[string]string

var (
	fileKeys = func() (keys string) {
		for _, field := range keyed(reflect.TypeFor[format.Options]()) {
			keys += " " + keyOf(field)
		}
		return keys
	}()
	stepForms = forms{
		"read": "through lookups let write rejects batch commit_every writers", "copy": "rejects batch commit_every writers",
		"sql": "", "migrate": "", "set": "", "load_context": "", "run": "", "job": "", "release": "", "warn": "", "fail": "",
		"steps": "transaction", "parallel": "",
	}
	readForms = forms{
		"table": "database select where", "query": "database inputs", "list": "database tables",
		"file": fileKeys, "cache": "", "changes": "", "command": "columns",
	}
	writeForms = forms{"table": "database mode key delete_when", "file": fileKeys, "cache": "mode on_disk"}
	validName  = regexp.MustCompile(`^[\pL_][\pL\d_]*$`)
)

// checker finds the faults that show without any value.
type checker struct {
	*Problems
	names map[string]bool
}

// form returns which of the forms an object has.
func (c checker) form(at Line, object any, all forms, common string) string {
	keys := given(object)
	chosen := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { _, decides := all[key]; return !decides })
	if len(chosen) != 1 {
		c.Add(at, "give exactly one of %s", strings.Join(slices.Sorted(maps.Keys(all)), ", "))
		return ""
	}
	for _, key := range keys {
		if key != chosen[0] && !slices.Contains(strings.Fields(all[chosen[0]]+" "+common), key) {
			c.Add(at, "%s does not go with %s", key, chosen[0])
		}
	}
	return chosen[0]
}

func (c checker) require(holds bool, at Line, problem string) {
	if !holds {
		c.Add(at, "%s", problem)
	}
}

func (c checker) name(at Line, name string) {
	if !validName.MatchString(name) {
		c.Add(at, "%q is no valid name: use letters, digits and _", name)
	}
}

func (c checker) steps(steps []*Step) {
	for i, step := range steps {
		c.name(step.Line, step.Name)
		c.require(!c.names[step.Name], step.Line, "another step has the name "+step.Name)
		c.names[step.Name] = true
		for _, edge := range slices.Concat(step.OnOK, step.OnError, step.After) {
			earlier := slices.ContainsFunc(steps[:i], func(s *Step) bool { return s.Name == edge.Source })
			c.require(earlier, edge.Line, edge.Source+" is not an earlier step of the same list")
		}
		c.step(step)
		c.steps(step.Children())
	}
}

func (c checker) step(s *Step) {
	c.form(s.Line, s, stepForms, "name description on_ok on_error after if for_each while retry may_fail")
	if loop := s.ForEach; loop != nil {
		c.require(!s.While.Given(), s.While.Line, "give either for_each or while")
		c.name(loop.Line, loop.As)
		c.form(loop.Line, loop, forms{"in": "split", "files": "", "rows": ""}, "as")
		c.sideRead(loop.Rows)
	}
	for inner := range All(s.Steps) {
		alone := inner.Retry != nil || inner.MayFail || inner.CommitEvery > 0 || inner.Migrate != nil || inner.Transaction.Given() || inner.SQL != nil && inner.SQL.Autocommit
		c.require(!alone || !s.Transaction.Given(), inner.Line, "retry, may_fail, commit_every, autocommit, migrate and transaction cannot stand within a transaction")
	}
	c.read(s.Read)
	c.require(s.Read == nil || s.Read.Changes == nil || s.CommitEvery == 0, s.Line, "commit_every does not go with changes")
	for _, custom := range s.Through {
		c.form(custom.Line, custom, forms{"command": "columns", "go": "with"}, "")
		c.require(custom.Command == nil || len(custom.Command) > 0, custom.Line, "the command is empty")
	}
	for i, lookup := range s.Lookups {
		c.lookup(lookup)
		c.require(!slices.ContainsFunc(s.Lookups[:i], func(l *Lookup) bool { return l.Name == lookup.Name }), lookup.Line, "another lookup has this name")
	}
	for _, write := range s.Write {
		c.write(write, writeForms)
	}
	if s.Rejects != nil {
		c.write(s.Rejects, writeForms)
		c.require(!s.Rejects.When.Given() && !s.Rejects.Otherwise, s.Rejects.Line, "when and otherwise do not go with rejects")
	}
	if s.Copy != nil {
		c.form(s.Copy.From.Line, s.Copy.From, forms{"database": "select where", "file": fileKeys}, "")
		c.write(s.Copy.To, forms{"database": "table mode key", "file": fileKeys})
		c.require(s.CommitEvery == 0 || s.Copy.To.Mode != "", s.Copy.To.Line, "with commit_every a copy needs a mode")
		for _, name := range []Text{s.Copy.From.File, s.Copy.To.File} {
			c.require(!name.Given() || strings.Contains(name.Source, "${table}"), name.Line, "the path needs ${table} in it")
		}
	}
	if s.SQL != nil {
		c.form(s.SQL.Line, s.SQL, forms{"script": "", "file": ""}, "database into autocommit")
	}
	c.require(s.Run == nil || len(s.Run) > 0, s.Line, "the command is empty")
	for _, message := range []*Message{s.Warn, s.Fail} {
		c.require(message == nil || message.Code <= 255, s.Line, "a code is at most 255")
	}
}

func (c checker) read(r *Read) {
	if r == nil {
		return
	}
	switch c.form(r.Line, r, readForms, "") {
	case "table", "list":
		c.require(r.Database.Given(), r.Line, "database is missing")
	case "query":
		c.require(r.Database.Given() != (r.Inputs != nil), r.Line, "give either database or inputs")
	case "command":
		c.require(len(r.Command) > 0, r.Line, "the command is empty")
	}
	for _, input := range r.Inputs {
		c.sideRead(input.Value)
	}
}

func (c checker) sideRead(r *Read) {
	if c.read(r); r != nil {
		c.require(r.Changes == nil, r.Line, "only a step's own read takes changes: write them to a cache first")
	}
}

func (c checker) lookup(l *Lookup) {
	c.name(l.Line, l.Name)
	c.sideRead(l.Read)
	if l.PerRow() {
		c.require(!l.MaxMemory.Given(), l.Line, "max_memory goes with load: once")
		c.require(l.Read.Database.Given() && l.Read.List == "", l.Line, "a lookup per row reads a table or query of a database")
	} else {
		c.require(l.On != nil, l.Line, "on is missing")
		c.require(l.CacheSize == 0, l.Line, "cache_size goes with load: per_row")
	}
}

func (c checker) write(w *Write, all forms) {
	form := c.form(w.Line, w, all, "when otherwise map add types")
	c.require(form != "table" || w.Database.Given(), w.Line, "database is missing")
	c.require(form != "cache" || w.Mode != Upsert, w.Line, "a cache takes insert or replace")
	c.require(w.Map == nil || w.Add == nil, w.Line, "give either map or add")
	c.require(!w.When.Given() || !w.Otherwise, w.Line, "give either when or otherwise")
	c.require(!w.DeleteWhen.Given() || w.Mode == Upsert, w.Line, "delete_when goes with mode: upsert")
}
