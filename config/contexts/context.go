package contexts

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"tailrace/config/secret"
)

// Context holds the current values of one job or config. It is safe for concurrent use.
type Context struct {
	loader   Loader
	dir      string
	relaxed  bool
	declared map[string]declaration

	mutex  sync.Mutex
	values map[string]Value
	// pinned names the values that no file or database replaces.
	pinned map[string]bool
	// unused names the values of the command line that nothing has declared or asked for.
	unused map[string]bool
	// borrowed has the values that were asked for and are no variables. Their secrets are masked too.
	borrowed map[string]Value
}

// Lookup returns a variable. A name that is no variable may be one of the environment, or a credential.
func (c *Context) Lookup(name string) (Value, bool, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	delete(c.unused, name)
	for _, values := range []map[string]Value{c.values, c.borrowed} {
		if value, found := values[name]; found {
			return value, true, nil
		}
	}
	given, found, err := c.undeclared(name)
	if !found || err != nil {
		return Value{}, found, err
	}
	value, err := c.evaluate(given)
	if err == nil {
		c.borrowed[name] = value
	}
	return value, true, err
}

// Has reports whether a name is a variable's.
func (c *Context) Has(name string) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	_, found := c.values[name]
	return found
}

// secrets lists their texts, the longest first.
func (c *Context) secrets() (texts []string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, value := range slices.AppendSeq(slices.Collect(maps.Values(c.values)), maps.Values(c.borrowed)) {
		if value.Secret && value.Text != "" {
			texts = append(texts, value.Text)
		}
	}
	slices.SortFunc(texts, func(a, b string) int { return len(b) - len(a) })
	return texts
}

// Values lists the variables by name.
func (c *Context) Values() []Value {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.SortedFunc(maps.Values(c.values), func(a, b Value) int { return cmp.Compare(a.Name, b.Name) })
}

// Mask hides the values of secrets in a message, but for those so short that they occur by chance.
func (c *Context) Mask(message string) string {
	const shortest = 4
	for _, text := range c.secrets() {
		if len(text) >= shortest {
			message = strings.ReplaceAll(message, text, Mask)
		}
	}
	return message
}

// accepts reports whether a variable of that name can be set. Where none is declared, any can.
func (c *Context) accepts(name string) bool {
	_, declared := c.declared[name]
	return declared || c.relaxed || len(c.declared) == 0
}

// Set gives a variable a value that a job has computed. The text is taken as it is, never decrypted.
func (c *Context) Set(name, text string) error {
	if !c.accepts(name) {
		return unknown(setting{name: name, origin: "the job"})
	}
	return c.store(setting{name: name, text: text, origin: "the job", opened: true})
}

// Restore gives a variable back a value that Lookup has returned.
func (c *Context) Restore(value Value) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.values[value.Name] = value
}

func (c *Context) store(given setting) error {
	value, err := c.evaluate(given)
	if err != nil {
		return err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.values[given.name] = value
	return nil
}

func unknown(given setting) error {
	return fmt.Errorf("the variable %s, from %s, is not declared: declare it, or set relaxed: true", given.name, given.origin)
}

// Unused lists the names given on the command line that are not declared and
// were never looked up. Once all text is expanded, they are typing mistakes.
func (c *Context) Unused() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Sorted(maps.Keys(c.unused))
}

var (
	reference      = regexp.MustCompile(`\$?\$\{[^}]*\}?`)
	validReference = regexp.MustCompile(`^\$\{(` + namePattern + `)\}$`)
)

// Expand decrypts a text that is ENC(...), and in any other replaces each
// ${NAME}. $${ stands for ${, and any other $ for itself. Values are not expanded again.
func (c *Context) Expand(text string) (string, error) {
	if secret.IsEncrypted(text) {
		return secret.Decrypt(text, Key())
	}
	var first error
	expanded := reference.ReplaceAllStringFunc(text, func(written string) string {
		if strings.HasPrefix(written, "$$") {
			return written[1:]
		}
		name := validReference.FindStringSubmatch(written)
		if name == nil {
			first = cmp.Or(first, errors.New("write a variable as ${NAME}, or $${ for the characters ${"))
			return ""
		}
		value, found, err := c.Lookup(name[1])
		if !found && !c.relaxed {
			err = fmt.Errorf("the context or environment variable %s is not set", name[1])
		}
		first = cmp.Or(first, err)
		return value.Text
	})
	return expanded, first
}
