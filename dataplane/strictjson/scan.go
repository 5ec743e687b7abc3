package strictjson

import (
	"bytes"
	"encoding/json/jsontext"
)

// The functions here find their way in text that Parse has found valid, so they
// check nothing.

// A member holds the offsets of a quoted key and its value.
type member struct {
	keyStart, keyEnd, start, end int32
	escaped                      bool
	initial                      byte
	next                         *member
}

// spareMembers is enough for the objects of a usual message to share one allocation.
const spareMembers = 16

// index lists the members of the object that opens at start, and returns the first.
func (d *Document) index(start int) (first *member) {
	link := &first
	for at := skipSpace(d.data, start+1); d.data[at] != '}'; {
		keyEnd := skipString(d.data, at)
		valueStart := skipSpace(d.data, skipSpace(d.data, keyEnd)+1)
		valueEnd := d.skipValue(valueStart)
		if len(d.spare) == 0 {
			d.spare = make([]member, spareMembers)
		}
		m := &d.spare[0]
		m.keyStart, m.keyEnd, m.start, m.end = int32(at), int32(keyEnd), int32(valueStart), int32(valueEnd)
		m.escaped, m.initial = bytes.IndexByte(d.data[at:keyEnd], '\\') >= 0, initialOf(d.data[at+1])
		*link, link, d.spare = m, &m.next, d.spare[1:]
		at = skipComma(d.data, valueEnd)
	}
	return first
}

// key returns a member's name, with its escapes decoded.
func (d *Document) key(m *member) []byte {
	if m.escaped {
		return unquote(d.data[m.keyStart:m.keyEnd])
	}
	return d.data[m.keyStart+1 : m.keyEnd-1]
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}

// skipValue returns the end of the value that begins at start.
func (d *Document) skipValue(start int) (end int) {
	data := d.data
	switch data[start] {
	case '"':
		return skipString(data, start)
	case '{', '[':
		if end, known := d.ends[start]; known {
			return end
		}
		return d.skipNested(start, MaxDepth)
	}
	for end = start; end < len(data) && data[end] > ' '; end++ {
		if c := data[end]; c == ',' || c == '}' || c == ']' {
			break
		}
	}
	return end
}

// skipNested returns the end of an object or array, or -1 if it nests deeper than levels.
func (d *Document) skipNested(start, levels int) int {
	data := d.data
	for at := start + 1; levels > 0 && at > 0; {
		switch data[at] {
		case '"':
			at = skipString(data, at)
		case '{', '[':
			at = d.skipNested(at, levels-1)
		case '}', ']':
			d.noteEnd(start, at+1)
			return at + 1
		default:
			at++
		}
	}
	return -1
}

// noteEnd keeps the end of a value that is over a sixteenth of the text, so it keeps
// fewer than 16 for each level of nesting.
func (d *Document) noteEnd(start, end int) {
	if size := end - start; size > 4<<10 && size > len(d.data)/16 {
		if d.ends == nil {
			d.ends = map[int]int{}
		}
		d.ends[start] = end
	}
}

func skipString(data []byte, at int) int {
	for {
		at += 1 + bytes.IndexByte(data[at+1:], '"')
		backslashes := 0
		for data[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at + 1
		}
	}
}

func skipSpace(data []byte, at int) int {
	for data[at] <= ' ' {
		at++
	}
	return at
}

// skipComma goes from the end of an item to the next, or to the closing bracket.
func skipComma(data []byte, at int) int {
	if at = skipSpace(data, at); data[at] == ',' {
		return skipSpace(data, at+1)
	}
	return at
}
