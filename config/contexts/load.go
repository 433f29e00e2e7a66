package contexts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"tailrace/internal/dialect"
	"tailrace/internal/fault"
)

const (
	fromEnvironment = "the environment"
	fromCommandLine = "--context"
)

// Address locates a database. The path of a database file is relative to Dir.
type Address struct {
	URL, Password, Dir string
	// Create allows a database file that does not exist yet.
	Create bool
}

// Loader is what the program gives to the context of a root job or a config.
type Loader struct {
	// Open chooses the engine for an address.
	Open func(Address) (dialect.Database, error)
	// Overrides are the command line's values, each as KEY=VALUE.
	Overrides []string
}

// Load makes the context of a root job or a config, with the implicit load if
// the environment asks for one. Paths in spec are relative to dir.
func (l Loader) Load(ctx context.Context, spec Spec, dir string) (*Context, error) {
	c, err := l.declare(spec, dir)
	if err != nil {
		return nil, err
	}
	var pinned []setting
	for _, override := range l.Overrides {
		name, text, found := strings.Cut(override, "=")
		if !found || !validName.MatchString(name) {
			return nil, fault.Usage("write --context KEY=VALUE")
		}
		pinned = append(pinned, setting{name: name, text: text, origin: fromCommandLine})
		if _, declared := c.declared[name]; !declared && !c.relaxed {
			c.unused[name] = true
		}
	}
	if err := c.pin(pinned); err != nil {
		return nil, err
	}
	return c, c.fill(ctx, spec.Load, true)
}

// Child makes the context of a child job. It starts with this one's current
// values and then those given, and they win over its own defaults, files and
// databases. The implicit load is not repeated.
func (c *Context) Child(ctx context.Context, spec Spec, dir string, given map[string]string) (*Context, error) {
	child, err := c.loader.declare(spec, dir)
	if err != nil {
		return nil, err
	}
	var own []setting
	for _, name := range slices.Sorted(maps.Keys(given)) {
		revealing := func(secret string) bool { return strings.Contains(given[name], secret) }
		own = append(own, setting{name: name, text: given[name], origin: "the parent job", opened: true, secret: slices.ContainsFunc(c.secrets(), revealing)})
	}
	problems := []error{child.pin(own)}
	for _, value := range c.Values() {
		if !child.pinned[value.Name] && value.Origin != "" {
			child.pinned[value.Name] = true
			problems = append(problems, child.store(setting{value.Name, value.Text, value.Origin, true, value.Secret, value.sealed}))
		}
	}
	if err := asUsage(problems); err != nil {
		return nil, err
	}
	return child, child.fill(ctx, spec.Load, false)
}

// Check finds the faults of a spec that show without any value.
func (s Spec) Check(dir string) error {
	_, err := Loader{}.declare(s, dir)
	return err
}

func (l Loader) declare(spec Spec, dir string) (*Context, error) {
	c := &Context{
		loader: l, dir: dir, relaxed: spec.Relaxed, declared: map[string]declaration{},
		values: map[string]Value{}, borrowed: map[string]Value{}, pinned: map[string]bool{}, unused: map[string]bool{},
	}
	problems := []error{group{spec.Groups, spec.Variables}.declare(c.declared, dir, nil)}
	for i, source := range spec.Load {
		if err := source.check(); err != nil {
			problems = append(problems, fmt.Errorf("load[%d]: %w", i, err))
		}
	}
	return c, asUsage(problems)
}

func (c *Context) pin(settings []setting) error {
	var problems []error
	for _, given := range settings {
		if c.pinned[given.name] = true; c.accepts(given.name) {
			problems = append(problems, c.store(given))
		} else {
			problems = append(problems, unknown(given))
		}
	}
	return asUsage(problems)
}

// fill goes up the order of precedence, so that each source can be located by the ones before it.
func (c *Context) fill(ctx context.Context, sources []Source, root bool) error {
	names := slices.Sorted(maps.Keys(c.declared))
	var defaults []setting
	for _, name := range names {
		if text, set := os.LookupEnv(name); set {
			defaults = append(defaults, setting{name: name, text: text, origin: fromEnvironment})
		} else if text := c.declared[name].Default; text != nil {
			defaults = append(defaults, setting{name: name, text: *text, origin: "its default"})
		}
	}
	if err := c.apply(defaults); err != nil {
		return err
	}
	for _, databases := range []bool{false, true} {
		if databases && root {
			if err := c.loadImplicit(ctx); err != nil {
				return err
			}
		}
		for _, source := range sources {
			if (source.URL != "") != databases {
				continue
			}
			if err := c.Reload(ctx, source); err != nil {
				return err
			}
		}
	}
	var problems []error
	for _, name := range names {
		if _, found := c.values[name]; found {
			continue
		}
		if c.relaxed {
			problems = append(problems, c.store(setting{name: name}))
		} else {
			problems = append(problems, fmt.Errorf("the variable %s has no value: give it a default, load it, or pass --context %s=VALUE", name, name))
		}
	}
	return asUsage(problems)
}

// Reload takes the values of one more source. Those from the environment, the
// command line and a parent job stay.
func (c *Context) Reload(ctx context.Context, source Source) error {
	if err := source.check(); err != nil {
		return fault.Usage("load the context: %w", err)
	}
	for _, field := range []*string{&source.File, &source.URL, &source.Password, &source.Table, &source.Env} {
		expanded, err := c.Expand(*field)
		if err == nil && expanded == "" && *field != "" && field != &source.Password {
			err = fmt.Errorf("%s is empty", *field)
		}
		if err != nil {
			return fault.Usage("load the context: %w", err)
		}
		*field = expanded
	}
	var settings []setting
	var err error
	if source.URL == "" {
		settings, err = readFile(resolve(c.dir, source.File), source)
	} else {
		settings, err = c.loader.readDatabase(ctx, source, c.dir)
	}
	if err != nil {
		return err
	}
	return c.apply(settings)
}

func (c *Context) apply(settings []setting) error {
	var problems []error
	for _, given := range settings {
		if text, set := os.LookupEnv(given.name); set {
			given.text, given.origin = text, fromEnvironment
		}
		switch {
		case c.pinned[given.name]:
			c.mutex.Lock()
			delete(c.unused, given.name)
			c.mutex.Unlock()
		case c.accepts(given.name):
			problems = append(problems, c.store(given))
		default:
			problems = append(problems, unknown(given))
		}
	}
	return asUsage(problems)
}

func asUsage(problems []error) error {
	if err := errors.Join(problems...); err != nil {
		return fault.Usage("%w", err)
	}
	return nil
}
