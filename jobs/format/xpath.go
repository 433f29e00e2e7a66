package format

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// path is the part of XPath that can be followed in one pass.
type path struct {
	absolute bool
	// up counts the .. at the start.
	up    int
	steps []step
	// The path ends at an attribute, at an element's own text, or else at all the text within it.
	attribute *qualified
	ownText   bool
}

type qualified struct{ prefix, local string }

type step struct {
	name qualified
	// group is the same for the steps that wait for a child of one local name, and 0 for those that look at every child.
	group int
	// anyDepth says that // comes before the step.
	anyDepth bool
	// attribute must be there, and have the value if one is given.
	attribute *qualified
	value     *string
	// position counts, from 1, among the siblings that pass the other tests.
	position int
}

const xmlName = `(?:[\pL_][\pL\pN_.-]*:)?[\pL_][\pL\pN_.-]*`

var (
	stepSyntax      = regexp.MustCompile(`^(\*|` + xmlName + `)(\[\s*@(` + xmlName + `)\s*(?:=\s*('[^']*'|"[^"]*")\s*)?\])?(?:\[([1-9]\d{0,8})\])?(?:/|$)`)
	attributeSyntax = regexp.MustCompile(`^@(` + xmlName + `)$`)
)

func nameOf(text string) *qualified {
	if prefix, local, prefixed := strings.Cut(text, ":"); prefixed {
		return &qualified{prefix, local}
	}
	return &qualified{local: text}
}

func parsePath(text string) (path, error) {
	var p path
	rest := strings.TrimSpace(text)
	rest, p.absolute = strings.CutPrefix(rest, "/")
	for !p.absolute {
		first, after, _ := strings.Cut(rest, "/")
		if first != "." && first != ".." {
			break
		}
		rest, p.up = after, p.up+len(first)-1
	}
	for rest != "" {
		var next step
		if found := attributeSyntax.FindStringSubmatch(rest); found != nil {
			p.attribute = nameOf(found[1])
			break
		} else if p.ownText = rest == "text()"; p.ownText {
			break
		}
		rest, next.anyDepth = strings.CutPrefix(rest, "/")
		found := stepSyntax.FindStringSubmatch(rest)
		if found == nil {
			return p, fmt.Errorf("the path %q is not understood; it may have names, *, //, [N], [@a], [@a='v'], a leading .. and a final @a or text()", text)
		}
		next.name, rest = *nameOf(found[1]), rest[len(found[0]):]
		if found[2] != "" {
			next.attribute = nameOf(found[3])
		}
		if quoted := found[4]; quoted != "" {
			next.value = new(quoted[1 : len(quoted)-1])
		}
		next.position, _ = strconv.Atoi(found[5])
		p.steps = append(p.steps, next)
	}
	return p, nil
}

func parseLoop(text string) (path, error) {
	p, err := parsePath(text)
	if err == nil && (!p.absolute || len(p.steps) == 0 || p.attribute != nil || p.ownText) {
		err = fmt.Errorf("the loop %q must start with / and end at an element, as in /orders/order", text)
	}
	return p, err
}

// matches compares prefixes as they are written. A name without one matches any.
func (q *qualified) matches(name xml.Name) bool {
	return (q.local == name.Local || q.local == "*") && (q.prefix == "" || q.prefix == name.Space)
}

// of returns the element's attribute of that name.
func (q *qualified) of(element *xml.StartElement) (value string, found bool) {
	for _, attribute := range element.Attr {
		if !q.matches(attribute.Name) {
			continue
		} else if q.prefix == attribute.Name.Space {
			return attribute.Value, true
		} else if !found && attribute.Name.Space != "xmlns" {
			value, found = attribute.Value, true
		}
	}
	return value, found
}

// admits applies the step's tests of the current element's attribute.
func (s *step) admits(element *xml.StartElement) bool {
	if s.attribute == nil {
		return true
	}
	value, found := s.attribute.of(element)
	return found && (s.value == nil || value == *s.value)
}
