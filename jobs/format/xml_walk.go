package format

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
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
	name   xml.Name
	offset int64
	// searches are by the group of their step, and groups lists those that have any.
	searches [][]search
	groups   []int
	// above says that the loop's search is among them.
	above bool
	// slots is nil unless a path starts here.
	slots []slot
}

type xmlRow struct {
	line, offset int64
	slots        []*slot
	// own are the slots of the row's element.
	own []slot
}

// xmlWalk follows the loop and the columns' paths through a document.
type xmlWalk struct {
	xmlScanner
	// element is the last that was opened.
	element  xml.StartElement
	loop     path
	paths    []path
	groups   map[string]int
	deep     bool
	frames   []frame
	captures []capture
	elements int64
	// large holds the settled slots of large elements by their offset. A survey fills it, and makes no rows.
	large     map[int64][]slot
	surveying bool
	// spare are rows that have left the queue, and whose slots nothing else uses.
	queue, spare []xmlRow
}

func (r *Reader) newXMLWalk(surveying bool) (*xmlWalk, error) {
	input, err := r.openBytes()
	if err != nil {
		return nil, err
	}
	w := &xmlWalk{groups: map[string]int{}, large: map[int64][]slot{}, surveying: surveying}
	if err := w.start(input, r.options.Encoding); err != nil {
		return nil, err
	}
	w.loop, _ = parseLoop(r.options.Loop)
	w.deep = slices.ContainsFunc(w.loop.steps, func(s step) bool { return s.anyDepth })
	w.group(w.loop.steps)
	for _, column := range r.options.Columns {
		p, _ := parsePath(column.from())
		if !w.deep && p.up > len(w.loop.steps) {
			return nil, fmt.Errorf("column %q: its path leads above the document", column.Name)
		}
		w.group(p.steps)
		w.paths = append(w.paths, p)
	}
	w.frames = []frame{{offset: -1}}
	w.add(&w.frames[0], search{path: &w.loop})
	w.anchor(false, nil)
	return w, nil
}

func (w *xmlWalk) group(steps []step) {
	for i, s := range steps {
		if !s.anyDepth && s.name.local != "*" {
			if w.groups[s.name.local] == 0 {
				w.groups[s.name.local] = len(w.groups) + 1
			}
			steps[i].group = w.groups[s.name.local]
		}
	}
}

// advance takes one token. After the last it returns io.EOF.
func (w *xmlWalk) advance() error {
	offset, depth := w.offset(), len(w.frames)-1
	token, err := w.next()
	if errors.Is(err, io.EOF) && (depth > 0 || w.elements == 0) {
		return fmt.Errorf("line %d: the file ends before the document does", w.line())
	} else if errors.Is(err, io.EOF) {
		w.close()
	}
	switch token := token.(type) {
	case xml.StartElement:
		if depth == maxXMLDepth {
			return fmt.Errorf("line %d: elements are nested more than %d deep", w.line(), maxXMLDepth)
		} else if depth == 0 && w.elements > 0 {
			return fmt.Errorf("line %d: there is a second root element: put one element around all, or each in a file of its own", w.line())
		} else if name, found := w.repeated(token.Attr); found {
			return fmt.Errorf("line %d: the attribute %s is repeated", w.line(), name)
		}
		w.element = token
		w.open(offset)
	case xml.EndElement:
		if token.Name != w.frames[depth].name {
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
	return err
}

func (w *xmlWalk) open(offset int64) {
	depth := len(w.frames)
	w.frames, w.elements = slices.Grow(w.frames, 1)[:depth+1], w.elements+1
	current := &w.frames[depth]
	for _, group := range current.groups {
		current.searches[group] = current.searches[group][:0]
	}
	current.name, current.offset, current.groups = w.element.Name, offset, current.groups[:0]
	current.above, current.slots = false, nil
	loops := false
	if parent := &w.frames[depth-1]; len(parent.groups) > 0 {
		loops = w.follow(parent.searches[0])
		if group := w.groups[w.element.Name.Local]; group != 0 {
			loops = w.follow(parent.searches[group]) || loops
		}
	}
	if loops && !w.surveying {
		w.enqueue()
	} else if current.above { // Only rows within a row can wait for it.
		w.anchor(loops, nil)
	}
}

// follow takes searches on to the newest element, and reports whether the loop matches it.
func (w *xmlWalk) follow(searches []search) (loops bool) {
	current := &w.frames[len(w.frames)-1]
	for i := range searches {
		s := &searches[i]
		step := &s.path.steps[s.step]
		if step.anyDepth {
			w.add(current, search{path: s.path, slot: s.slot, step: s.step})
		}
		if !step.name.matches(w.element.Name) || !step.admits(&w.element) {
			continue
		}
		switch s.siblings++; {
		case step.position != 0 && step.position != s.siblings:
		case s.step+1 < len(s.path.steps):
			w.add(current, search{path: s.path, slot: s.slot, step: s.step + 1})
		case s.slot == nil:
			loops = true
		default:
			w.reach(s.path, s.slot)
		}
	}
	return loops
}

func (w *xmlWalk) enqueue() {
	var row xmlRow
	if last := len(w.spare) - 1; last >= 0 {
		row, w.spare = w.spare[last], w.spare[:last]
	} else {
		row.slots = make([]*slot, len(w.paths))
	}
	w.anchor(true, row.own)
	depth := len(w.frames) - 1
	row.line, row.offset, row.own = w.line(), w.frames[depth].offset, w.frames[depth].slots
	for i := range w.paths {
		if p := &w.paths[i]; p.absolute {
			row.slots[i] = &w.frames[0].slots[i]
		} else if p.up <= depth {
			row.slots[i] = &w.frames[depth-p.up].slots[i]
		} else {
			row.slots[i] = &slot{settled: true}
		}
	}
	w.queue = append(w.queue, row)
}

func (w *xmlWalk) add(f *frame, s search) {
	if f.searches == nil {
		f.searches = make([][]search, len(w.groups)+1)
	}
	step := &s.path.steps[s.step]
	group := &f.searches[step.group]
	if len(*group) == 0 {
		f.groups = append(f.groups, step.group)
	}
	// Only // can lead to one element in two ways.
	if !step.anyDepth || !slices.Contains(*group, s) {
		*group, f.above = append(*group, s), f.above || s.slot == nil
	}
}

// anchor starts the paths that may start from the newest element, in the spare slots if there are any.
func (w *xmlWalk) anchor(loops bool, spare []slot) {
	depth := len(w.frames) - 1
	current := &w.frames[depth]
	if current.slots = w.large[current.offset]; current.slots != nil {
		return
	}
	for i := range w.paths {
		p := &w.paths[i]
		starts := depth == 0
		if !p.absolute {
			starts = p.up == 0 && loops || p.up > 0 && current.above && (w.deep || depth+p.up == len(w.loop.steps))
		}
		if !starts {
			continue
		} else if spare == nil {
			spare = make([]slot, len(w.paths))
		}
		current.slots, spare[i] = spare, slot{text: spare[i].text[:0]}
		if len(p.steps) == 0 {
			w.reach(p, &spare[i])
		} else {
			w.add(current, search{path: p, slot: &spare[i]})
		}
	}
}

var nilAttribute = &qualified{local: "nil"}

// reach takes the value of the element at the end of a path.
func (w *xmlWalk) reach(p *path, into *slot) {
	if p.attribute != nil {
		if value, found := p.attribute.of(&w.element); found {
			into.text, into.matches, into.complete = append(into.text[:0], value...), into.matches+1, true
		}
		// An element's own attribute cannot come later.
		into.settled = into.settled || len(p.steps) == 0
		return
	}
	if into.matches++; into.matches == 1 {
		null, _ := nilAttribute.of(&w.element)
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
	for i := range current.slots {
		current.slots[i].settled = true
	}
	if w.surveying && current.slots != nil && w.offset()-current.offset >= largeElement {
		w.large[current.offset] = current.slots
	}
	w.frames = w.frames[:depth]
}
