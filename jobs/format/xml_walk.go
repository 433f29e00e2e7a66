package format

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tailrace/internal/textfile"
)

const (
	maxXMLDepth = 10_000
	// largeElement is the size beyond which rows do not wait for an element's end.
	largeElement = 1 << 20
)

// slot is a column's value at the element that its path starts from.
type slot struct {
	text    []byte
	matches int
	null    bool
	// complete says that the first match has ended, and settled that the slot's element has.
	complete, settled bool
}

// search is a path that has been followed up to a step. The loop's has no slot.
type search struct {
	path     *path
	slot     *slot
	step     int
	siblings int
}

type capture struct {
	slot    *slot
	depth   int
	ownText bool
}

// frame is an open element, or the document.
type frame struct {
	name     xml.Name
	offset   int64
	searches []search
	slots    []*slot
}

type xmlRow struct {
	line, offset int64
	slots        []*slot
}

// xmlWalk follows the loop and the columns' paths through a document.
type xmlWalk struct {
	tokens   *xml.Decoder
	loop     path
	paths    []path
	deep     bool
	frames   []frame
	captures []capture
	elements int64
	// large holds the settled slots of large elements by their offset. A survey fills it, and makes no rows.
	large     map[int64][]*slot
	surveying bool
	queue     []xmlRow
}

func (r *Reader) newXMLWalk(surveying bool) (*xmlWalk, error) {
	text, err := r.openText()
	if err != nil {
		return nil, err
	}
	w := &xmlWalk{tokens: xml.NewDecoder(text), large: map[int64][]*slot{}, surveying: surveying}
	w.tokens.CharsetReader = func(name string, input io.Reader) (io.Reader, error) {
		if r.options.Encoding != "" || strings.HasPrefix(strings.ToLower(name), "utf") {
			return input, nil
		}
		return textfile.Decode(input, name)
	}
	w.loop, _ = parseLoop(r.options.Loop)
	w.deep = slices.ContainsFunc(w.loop.steps, func(s step) bool { return s.anyDepth })
	for _, column := range r.options.Columns {
		p, _ := parsePath(column.from())
		if !w.deep && p.up > len(w.loop.steps) {
			return nil, fmt.Errorf("column %q: its path leads above the document", column.Name)
		}
		w.paths = append(w.paths, p)
	}
	w.frames = []frame{{offset: -1, searches: []search{{path: &w.loop}}}}
	w.anchor(&xml.StartElement{}, false)
	return w, nil
}

func (w *xmlWalk) line() int64 {
	line, _ := w.tokens.InputPos()
	return int64(line)
}

// advance takes one token. After the last it returns io.EOF.
func (w *xmlWalk) advance() error {
	offset := w.tokens.InputOffset()
	token, err := w.tokens.RawToken()
	depth := len(w.frames) - 1
	switch token := token.(type) {
	case xml.StartElement:
		if depth == maxXMLDepth {
			return fmt.Errorf("line %d: elements are nested more than %d deep", w.line(), maxXMLDepth)
		}
		w.open(&token, offset)
	case xml.EndElement:
		if depth == 0 || token.Name != w.frames[depth].name {
			return fmt.Errorf("line %d: </%s> does not close the open element", w.line(), token.Name.Local)
		}
		w.close()
	case xml.CharData:
		for _, c := range w.captures {
			if !c.ownText || c.depth == depth {
				c.slot.text = append(c.slot.text, token...)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		if depth > 0 || w.elements == 0 {
			return fmt.Errorf("line %d: the file ends before the document does", w.line())
		}
		w.close()
	}
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok && strings.Contains(syntax.Msg, "UTF-8") {
		return fmt.Errorf("line %d: %s", syntax.Line, badEncoding)
	}
	return err
}

func (w *xmlWalk) open(element *xml.StartElement, offset int64) {
	depth := len(w.frames)
	w.frames, w.elements = slices.Grow(w.frames, 1)[:depth+1], w.elements+1
	parent, current := &w.frames[depth-1], &w.frames[depth]
	*current = frame{name: element.Name, offset: offset, searches: current.searches[:0]}
	loops := false
	for i := range parent.searches {
		s := &parent.searches[i]
		step := &s.path.steps[s.step]
		if step.anyDepth {
			current.add(search{path: s.path, slot: s.slot, step: s.step})
		}
		if !step.admits(element) {
			continue
		}
		switch s.siblings++; {
		case step.position != 0 && step.position != s.siblings:
		case s.step+1 < len(s.path.steps):
			current.add(search{path: s.path, slot: s.slot, step: s.step + 1})
		case s.slot == nil:
			loops = true
		default:
			w.reach(element, s.path, s.slot)
		}
	}
	w.anchor(element, loops)
	if !loops || w.surveying {
		return
	}
	row := xmlRow{line: w.line(), offset: offset, slots: make([]*slot, len(w.paths))}
	for i, p := range w.paths {
		if p.absolute {
			row.slots[i] = w.frames[0].slots[i]
		} else if p.up <= depth {
			row.slots[i] = w.frames[depth-p.up].slots[i]
		} else {
			row.slots[i] = &slot{settled: true}
		}
	}
	w.queue = append(w.queue, row)
}

func (f *frame) add(s search) {
	if !slices.Contains(f.searches, s) {
		f.searches = append(f.searches, s)
	}
}

// anchor starts the paths that may start from the newest element.
func (w *xmlWalk) anchor(element *xml.StartElement, loops bool) {
	depth := len(w.frames) - 1
	current := &w.frames[depth]
	if current.slots = w.large[current.offset]; current.slots != nil {
		return
	}
	above := slices.ContainsFunc(current.searches, func(s search) bool { return s.slot == nil })
	var slots []slot
	for i := range w.paths {
		p := &w.paths[i]
		starts := depth == 0
		if !p.absolute {
			starts = p.up == 0 && loops || p.up > 0 && above && (w.deep || depth+p.up == len(w.loop.steps))
		}
		if !starts {
			continue
		}
		if slots == nil {
			slots, current.slots = make([]slot, len(w.paths)), make([]*slot, len(w.paths))
		}
		if current.slots[i] = &slots[i]; len(p.steps) == 0 {
			w.reach(element, p, &slots[i])
		} else {
			current.searches = append(current.searches, search{path: p, slot: &slots[i]})
		}
	}
}

// reach takes the value of the element at the end of a path.
func (w *xmlWalk) reach(element *xml.StartElement, p *path, into *slot) {
	if p.attribute != nil {
		if value, found := attributeOf(element, *p.attribute); found {
			into.text, into.matches, into.complete = []byte(value), into.matches+1, true
		}
		// An element's own attribute cannot come later.
		into.settled = into.settled || len(p.steps) == 0
		return
	}
	if into.matches++; into.matches == 1 {
		null, _ := attributeOf(element, xml.Name{Local: "nil"})
		into.null = null == "true" || null == "1"
		w.captures = append(w.captures, capture{into, len(w.frames) - 1, p.ownText})
	}
}

func (w *xmlWalk) close() {
	depth := len(w.frames) - 1
	for last := len(w.captures) - 1; last >= 0 && w.captures[last].depth == depth; last-- {
		w.captures[last].slot.complete, w.captures = true, w.captures[:last]
	}
	current := &w.frames[depth]
	for _, s := range current.slots {
		if s != nil {
			s.settled = true
		}
	}
	if w.surveying && current.slots != nil && w.tokens.InputOffset()-current.offset >= largeElement {
		w.large[current.offset] = current.slots
	}
	w.frames = w.frames[:depth]
}
