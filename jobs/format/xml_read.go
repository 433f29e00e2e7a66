package format

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// xmlDecoder holds a row back until its values are known, since a parent's may
// come after it. When that takes too long, it surveys the whole file once for
// the values of large elements, so that memory stays bounded.
type xmlDecoder struct {
	*xmlWalk
	reader          *Reader
	surveyed, ended bool
	rows            int64
	// sent is, for each column, the last slot that a row took while more could still match.
	sent []*slot
}

var severalMatches = field{[]byte("the path matches several nodes: add [1] for the first, or loop over them"), isBad}

func (r *Reader) startXML() error {
	walk, err := r.newXMLWalk(false)
	if err != nil {
		return err
	}
	r.find(namesOf(r.options.Columns, Column.from))
	r.decoder = &xmlDecoder{xmlWalk: walk, reader: r, sent: make([]*slot, len(r.found))}
	return nil
}

func (d *xmlDecoder) next(into *record) error {
	for len(d.queue) == 0 || !d.isReady(d.queue[0]) {
		if d.ended {
			if options := d.reader.options; d.rows == 0 && d.elements > 1 && !options.AllowEmpty {
				return fmt.Errorf("the loop %s matches no element: check it, or set allow_empty", options.Loop)
			}
			return cmp.Or(d.checkSent(), io.EOF)
		}
		err := d.advance()
		if d.ended = err != nil && errors.Is(err, io.EOF); d.ended {
			continue
		}
		if err == nil && len(d.queue) > 1 && !d.surveyed && d.offset()-d.queue[0].offset > largeElement {
			err = d.survey()
		}
		if err != nil {
			return err
		}
	}
	if err := d.checkSent(); err != nil {
		return err
	}
	row := d.queue[0]
	if d.rows++; len(d.queue) == 1 {
		d.queue = d.queue[:0]
	} else {
		d.queue[0], d.queue = xmlRow{}, d.queue[1:]
	}
	if !d.deep {
		d.spare = append(d.spare, row)
	}
	into.line, into.fields = row.line, into.fields[:0]
	for i, s := range row.slots {
		switch {
		case s.matches > 1:
			into.fields = append(into.fields, severalMatches)
		case s.matches == 0 || s.null:
			into.fields = append(into.fields, field{})
		default:
			into.fields = append(into.fields, field{s.text, isText})
		}
		if !s.settled && s.matches == 1 {
			d.sent[i] = s
		}
	}
	return nil
}

func (d *xmlDecoder) isReady(row xmlRow) bool {
	for i, s := range row.slots {
		if own := d.paths[i].up == 0 && !d.paths[i].absolute; !s.settled && (own || !s.complete) {
			return false
		}
	}
	return true
}

// checkSent fails if rows went out with a parent's value that a later node has put in doubt.
func (d *xmlDecoder) checkSent() error {
	for i, s := range d.sent {
		if s != nil && s.matches > 1 {
			return fmt.Errorf("before line %d, column %s: %s", d.line(), d.reader.options.Columns[i].Name, severalMatches.data)
		}
	}
	return nil
}

func (d *xmlDecoder) survey() error {
	if d.surveyed = true; !d.reader.isRegular() {
		return fmt.Errorf("line %d: a parent's value comes long after its rows, and a pipe cannot be read twice: read from a file", d.line())
	}
	ahead, err := d.reader.newXMLWalk(true)
	for err == nil {
		err = ahead.advance()
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	d.large = ahead.large
	for depth := range d.frames {
		open := &d.frames[depth]
		for i, known := range d.large[open.offset] {
			d.forget(&open.slots[i])
			open.slots[i] = known
		}
	}
	return nil
}

// forget stops the search for a slot's value.
func (w *xmlWalk) forget(s *slot) {
	for _, f := range w.frames {
		for _, group := range f.groups {
			f.searches[group] = slices.DeleteFunc(f.searches[group], func(open search) bool { return open.slot == s })
		}
	}
	w.captures = slices.DeleteFunc(w.captures, func(open capture) bool { return open.slot == s })
}
