package contexts

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"tailrace/change"
	"tailrace/config/secret"
	"tailrace/internal/spelling"
)

// Mask stands for a secret in a dump.
const Mask = "********"

// Value is a variable as it is now. Printing one shows no secret.
type Value struct {
	Name string
	Type change.Type
	// Text is decrypted. Unless the type is text, it is in canonical form, and empty for NULL.
	Text   string
	Secret bool
	// Origin says where the value came from.
	Origin string

	cell change.Cell
	// sealed is the ENC(...) that the text came from, if any.
	sealed string
}

// Cell is the value in the encoding of its type.
func (v Value) Cell() change.Cell { return v.cell }

// String returns the text, or [Mask] for a secret.
func (v Value) String() string {
	if v.Secret {
		return Mask
	}
	return v.Text
}

var (
	secretName = regexp.MustCompile(`(?i:passw|passphrase|pwd|secret|token|credential|(^|[_.-])pass$|(api|access|private|encryption|context)[_.-]?key)|[a-z]Pass$`)
	secretText = regexp.MustCompile(`(?i)://[^/@]*:.*@|(password|pwd)\s*=`)
)

// setting is a value as it was given.
type setting struct {
	name, text, origin string
	// opened says that text is already decrypted, from sealed if that is set.
	opened, secret bool
	sealed         string
}

// evaluate decrypts a setting and gives it its declared type.
func (c *Context) evaluate(given setting) (Value, error) {
	declared, isDeclared := c.declared[given.name]
	value := Value{Name: given.name, Type: declared.cellType, Text: given.text, Origin: given.origin, sealed: given.sealed}
	if !isDeclared {
		value.Type.Kind = change.Text
	}
	var err error
	switch {
	case given.opened:
	case secret.IsEncrypted(given.text):
		value.sealed = given.text
		value.Text, err = secret.Decrypt(given.text, Key())
	case given.text == Mask:
		err = errors.New("the value is the mask that a dump writes for a secret: put the secret in its place")
	}
	value.Secret = given.secret || declared.Secret || value.sealed != "" || secretName.MatchString(value.Name) || secretText.MatchString(value.Text)
	if err == nil {
		parser := spelling.Parser{Type: value.Type, Zone: time.UTC}
		value.cell, err = parser.Append(nil, []byte(value.Text))
	}
	if err != nil {
		return value, fmt.Errorf("the variable %s, from %s: %w", given.name, given.origin, err)
	}
	value.Text = ""
	if value.cell.HasValue() {
		value.Text = string(change.AppendText(nil, value.Type.Kind, value.cell.Value()))
	}
	return value, nil
}
