package strictjson

import (
	"bytes"
	"cmp"
	"slices"
)

// A splice puts text in place of the bytes from start to end. An empty range is
// the place after the last item of an object or array: there the commas are put
// right, and any text is one more item.
type splice struct {
	start, end int32
	text       []byte
}

// Bytes returns the text with its edits made, or Err if that is not nil. With no
// edits it is the slice that was parsed. An edit inside a value that is replaced or
// removed has no effect, and no member may be edited twice.
func (d *Document) Bytes() ([]byte, error) {
	if d.err != nil {
		return nil, d.err
	}
	if len(d.splices) == 0 {
		return d.data, nil
	}
	slices.SortStableFunc(d.splices, func(a, b splice) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end))
	})
	size := len(d.data)
	for _, s := range d.splices {
		size += len(s.text) + 1
	}
	out, done := make([]byte, 0, size), int32(0)
	for _, s := range d.splices {
		if s.start < done {
			continue
		}
		out, done = append(out, d.data[done:s.start]...), s.end
		if s.start == s.end {
			out = mendComma(out, len(s.text) > 0)
		}
		out = append(out, s.text...)
	}
	return append(out, d.data[done:]...), nil
}

// mendComma makes out end in a comma only if an item precedes and another follows.
func mendComma(out []byte, more bool) []byte {
	trimmed := bytes.TrimRight(out, " \t\r\n")
	switch last := trimmed[len(trimmed)-1]; {
	case last == ',' && !more:
		return trimmed[:len(trimmed)-1]
	case last != ',' && last != '{' && last != '[' && more:
		return append(out, ',')
	default:
		return out
	}
}

// Replace puts raw, which must be valid JSON, in place of a value that is not absent.
func (v Value) Replace(raw []byte) {
	if v.doc != nil {
		v.doc.splices = append(v.doc.splices, splice{v.start, v.end, raw})
	}
}

// Set gives an object's member the value raw, which must be valid JSON. A new
// member goes last, and a key loses its escapes. Setting a member of nothing has no effect.
func (v Value) Set(name string, raw []byte) {
	if m := v.find(name); m != nil {
		if m.escaped {
			v.doc.splices = append(v.doc.splices, splice{m.keyStart, m.keyEnd, Quote(name)})
		}
		v.doc.splices = append(v.doc.splices, splice{m.start, m.end, raw})
	} else if v.Kind() == Object {
		v.addLast(slices.Concat(Quote(name), []byte(":"), raw))
	}
}

// Append adds raw, which must be valid JSON, to the end of an array.
func (v Value) Append(raw []byte) {
	if v.Expect(Array) {
		v.addLast(raw)
	}
}

// Remove takes a member out of an object, if it is there.
func (v Value) Remove(name string) {
	if m := v.find(name); m != nil {
		v.cut(m.keyStart, m.end)
	}
}

// RemoveSpellings takes out of an object every member whose key is the SameName.
func (v Value) RemoveSpellings(name string) {
	if !v.Expect(Object) {
		return
	}
	for m := v.first; m != nil; m = m.next {
		if SameName(v.doc.key(m), name) {
			v.cut(m.keyStart, m.end)
		}
	}
}

// Rename changes an object's key that is exactly from, unless it has to as well.
func (v Value) Rename(from, to string) {
	if !v.Expect(Object) {
		return
	}
	var found *member
	for m := v.first; m != nil; m = m.next {
		switch string(v.doc.key(m)) {
		case from:
			found = m
		case to:
			return
		}
	}
	if found != nil {
		v.doc.splices = append(v.doc.splices, splice{found.keyStart, found.keyEnd, Quote(to)})
	}
}

// Filter takes out of an array the elements that keep turns down, and returns
// how many are left.
func (v Value) Filter(keep func(Value) bool) (kept int) {
	for element := range v.Elements() {
		if keep(element) {
			kept++
		} else {
			v.cut(element.start, element.end)
		}
	}
	return kept
}

// cut removes one of v's items and the comma after it.
func (v Value) cut(start, end int32) {
	next := int32(skipComma(v.doc.data, int(end)))
	last := next == v.end-1
	if !last {
		end = next
	}
	// A run of cuts is one splice, so emptying a huge array takes no memory.
	if n := len(v.doc.splices); n > 0 && v.doc.splices[n-1].isCutUpTo(start) {
		v.doc.splices[n-1].end = end
	} else {
		v.doc.splices = append(v.doc.splices, splice{start: start, end: end})
	}
	if last {
		v.addLast(nil)
	}
}

func (s splice) isCutUpTo(offset int32) bool {
	return s.text == nil && s.start < s.end && s.end == offset
}

func (v Value) addLast(item []byte) {
	at := v.end - 1
	for v.doc.data[at-1] <= ' ' {
		at--
	}
	v.doc.splices = append(v.doc.splices, splice{at, at, item})
}

// Edited reports whether any edit has been asked for.
func (d *Document) Edited() bool {
	return len(d.splices) > 0
}

// Revert forgets the edits asked for so far.
func (d *Document) Revert() {
	d.splices = nil
}
