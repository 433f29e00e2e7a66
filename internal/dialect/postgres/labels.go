package postgres

import "bytes"

// LabelSet holds the labels that an enum has now. A value with any other is from before
// a rename, which the catalog does not show for a label that is itself new.
type LabelSet struct {
	known   map[string]bool
	inArray bool
	element []byte
}

// LabelSet is nil unless the column is an enum or an array of one.
func (a *Attribute) LabelSet() *LabelSet {
	if a.Labels == nil && a.ElementLabels == nil {
		return nil
	}
	l := &LabelSet{known: map[string]bool{}, inArray: a.Labels == nil}
	for _, list := range [...][]string{a.Labels, a.ElementLabels} {
		for _, label := range list {
			l.known[label] = true
		}
	}
	return l
}

// Covers reports whether a value has only such labels. One goroutine calls it at a time.
func (l *LabelSet) Covers(text []byte) bool {
	if !l.inArray {
		return l.known[string(text)]
	}
	l.element = l.element[:0]
	inQuotes, quoted := false, false
	// Bounds may precede the first brace.
	for at := max(bytes.IndexByte(text, '{'), 0); at < len(text); at++ {
		switch c := text[at]; {
		case c == '"':
			inQuotes, quoted = !inQuotes, true
		case c == '\\' && at+1 < len(text):
			at++
			l.element = append(l.element, text[at])
		case inQuotes || c != '{' && c != '}' && c != ',':
			l.element = append(l.element, c)
		case !l.known[string(l.element)] && (quoted || len(l.element) > 0 && string(l.element) != "NULL"):
			return false
		default:
			l.element, quoted = l.element[:0], false
		}
	}
	return true
}
