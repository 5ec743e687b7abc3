package strictjson

import (
	"iter"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// A Kind is one of JSON's types.
type Kind uint8

// The kinds. Absent is that of a member that is not there.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

func (k Kind) String() string {
	return [...]string{"nothing", "null", "true or false", "a number", "a string", "an array", "an object"}[k]
}

// kinds tells a value's kind by its first byte.
var kinds = [256]Kind{
	'n': Null, 't': Bool, 'f': Bool, '"': String, '[': Array, '{': Object, '-': Number,
	'0': Number, '1': Number, '2': Number, '3': Number, '4': Number, '5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
}

// A Value is a place in a Document. The zero Value is absent. Reading an absent
// or null value gives a zero result; reading one of the wrong kind also fails the
// document. Reads never see edits.
//
// It is kept to four words, which the compiler then passes in registers.
type Value struct {
	doc *Document
	// first is an object's first member.
	first *member
	place
}

// A place holds the offsets of a value, and of the key that it was looked up by, or 0.
type place struct{ key, start, end int32 }

func (d *Document) value(at place) Value {
	if d.data[at.start] != '{' {
		return Value{d, nil, at}
	}
	return Value{d, d.index(int(at.start)), at}
}

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.doc == nil {
		return Absent
	}
	return kinds[v.doc.data[v.start]]
}

// Exists reports whether the value is neither absent nor null.
func (v Value) Exists() bool {
	return v.Kind() > Null
}

// Expect reports whether the value is of that kind, and fails the document if it
// exists and is not.
func (v Value) Expect(kind Kind) bool {
	found := v.Kind()
	if found != kind && found > Null {
		v.doc.wrongKind(kind, v.place)
	}
	return found == kind
}

// wrongKind may quote the key, because it is a name that was asked for.
func (d *Document) wrongKind(want Kind, at place) {
	if at.key == 0 {
		d.fail("expected %s at byte %d", want, at.start)
	} else {
		d.fail("expected %s in %q, at byte %d", want, unquote(d.data[at.key:skipString(d.data, int(at.key))]), at.start)
	}
}

// Raw returns the value's own bytes, or nil if it is absent.
func (v Value) Raw() []byte {
	if v.doc == nil {
		return nil
	}
	return v.doc.data[v.start:v.end:v.end]
}

// Text returns a string's text.
func (v Value) Text() string {
	if !v.Expect(String) {
		return ""
	}
	return string(unquote(v.Raw()))
}

// Bool reports whether the value is true.
func (v Value) Bool() bool {
	return v.Expect(Bool) && v.doc.data[v.start] == 't'
}

// Int returns a number that is written as a whole one.
func (v Value) Int() int64 {
	if !v.Expect(Number) {
		return 0
	}
	n, err := strconv.ParseInt(string(v.Raw()), 10, 64)
	if err != nil {
		v.doc.fail("expected a whole number at byte %d", v.start)
		return 0
	}
	return n
}

// Get returns an object's member. Another spelling of the name, with or without
// the right one, fails the document, because some server would read it.
func (v Value) Get(name string) Value {
	m := v.find(name)
	if m == nil {
		return Value{}
	}
	return v.doc.value(place{m.keyStart, m.start, m.end})
}

func (v Value) find(name string) (found *member) {
	if !v.Expect(Object) {
		return nil
	}
	var initial byte
	if name != "" {
		initial = initialOf(name[0])
	}
	for m := v.first; m != nil; m = m.next {
		if m.initial != initial && m.initial != 0 && initial != 0 {
			continue
		}
		if key := v.doc.key(m); string(key) == name {
			found = m
		} else if SameName(key, name) {
			v.doc.fail("the key at byte %d is another spelling of %q", m.keyStart, name)
			return nil
		}
	}
	return found
}

// Members returns an object's names and values, in order. A name is valid only
// while the document's bytes are.
func (v Value) Members() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		if !v.Expect(Object) {
			return
		}
		for m := v.first; m != nil; m = m.next {
			if !yield(v.doc.key(m), v.doc.value(place{v.key, m.start, m.end})) {
				return
			}
		}
	}
}

// Elements returns an array's values, in order.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.Expect(Array) {
			return
		}
		data := v.doc.data
		for at := skipSpace(data, int(v.start)+1); data[at] != ']'; {
			end := v.doc.skipValue(at)
			if !yield(v.doc.value(place{v.key, int32(at), int32(end)})) {
				return
			}
			at = skipComma(data, end)
		}
	}
}

// SameName reports whether key and name are equal after Unicode case folding and
// dropping underscores, as some JSON and protobuf decoders take them to be.
func SameName(key []byte, name string) bool {
	for {
		for len(key) > 0 && key[0] == '_' {
			key = key[1:]
		}
		for len(name) > 0 && name[0] == '_' {
			name = name[1:]
		}
		if len(key) == 0 || len(name) == 0 {
			return len(key) == len(name)
		}
		a, aSize := utf8.DecodeRune(key)
		b, bSize := utf8.DecodeRuneInString(name)
		if a != b && fold(a) != fold(b) {
			return false
		}
		key, name = key[aSize:], name[bSize:]
	}
}

// initialOf returns a name's first letter in lower case, which rules out most keys
// at a glance, or 0 if only SameName can tell.
func initialOf(first byte) byte {
	if lower := first | 0x20; 'a' <= lower && lower <= 'z' {
		return lower
	}
	return 0
}

// fold goes through both cases, so that the Kelvin sign meets k and the long s meets s.
func fold(r rune) rune {
	switch {
	case r >= utf8.RuneSelf:
		return unicode.ToLower(unicode.ToUpper(r))
	case 'A' <= r && r <= 'Z':
		return r + 'a' - 'A'
	default:
		return r
	}
}
