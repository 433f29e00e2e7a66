package formula

import (
	"errors"
	"strings"

	"tailrace/change"
)

// Placeholder returns the expression of the ${...} that text starts with, and the length of the whole.
func Placeholder(text string) (source string, length int, _ error) {
	var quote byte
	for at := len("${"); at < len(text); at++ {
		switch c := text[at]; {
		case quote != 0 && c == '\\':
			at++
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\'' || c == '`'):
			quote = c
		case quote == 0 && c == '}':
			return text[len("${"):at], at + 1, nil
		}
	}
	return "", 0, errors.New("a ${ is not closed: write $${ for the characters themselves")
}

// Embedded compiles what stands in a ${...}, where a name may also have hyphens.
func Embedded(source string, scope Scope) (*Formula, error) {
	if !strings.Contains(source, "-") || strings.ContainsAny(source, ` ("'`) {
		return Compile(source, scope)
	}
	named, err := scope(source)
	if err != nil {
		return Compile(source, scope)
	} else if named.Type.Kind == "" { // A relaxed job has nil for any name, n-1 too.
		if difference, err := Compile(source, scope); err == nil {
			return difference, nil
		}
	}
	return named, nil
}

// Template compiles text in which each ${...} stands for its value. Text that is just one keeps that value's type.
func Template(text string, scope Scope) (*Formula, error) {
	var parts []*Formula
	for text != "" {
		part, length := Constant(Text(text[:1])), 1
		if strings.HasPrefix(text, "$${") {
			part, length = Constant(Text("${")), len("$${")
		} else if strings.HasPrefix(text, "${") {
			source, size, err := Placeholder(text)
			if length = size; err == nil {
				part, err = Embedded(source, scope)
			}
			if err != nil {
				return nil, err
			}
		} else if plain := strings.IndexByte(text+"$", '$'); plain > 0 {
			part, length = Constant(Text(text[:plain])), plain
		}
		parts, text = append(parts, part), text[length:]
	}
	if len(parts) == 1 {
		return parts[0], nil
	}
	return &Formula{Type: change.Type{Kind: change.Text}, Eval: func() (Value, error) {
		whole := Value{Kind: change.Text}
		for _, part := range parts {
			v, err := part.Eval()
			if err != nil {
				return v, err
			}
			whole.content = append(whole.content, v.text()...)
		}
		return whole, nil
	}}, nil
}
