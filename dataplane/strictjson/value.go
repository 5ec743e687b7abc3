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
type Value struct {
	doc *Document
	// name is what the value was looked up by. It is never text of the document.
	name       string
	start, end int32
	members    []member
}

func (d *Document) value(name string, start, end int) Value {
	v := Value{doc: d, name: name, start: int32(start), end: int32(end)}
	if d.data[start] == '{' {
		v.members = d.index(start)
	}
	return v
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
		v.doc.wrongKind(kind, v.name, v.start)
	}
	return found == kind
}

func (d *Document) wrongKind(want Kind, name string, offset int32) {
	if name == "" {
		d.fail("expected %s at byte %d", want, offset)
	} else {
		d.fail("expected %s in %q, at byte %d", want, name, offset)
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
	m, ok := v.find(name)
	if !ok {
		return Value{}
	}
	return v.doc.value(name, int(m.start), int(m.end))
}

func (v Value) find(name string) (found member, ok bool) {
	if !v.Expect(Object) {
		return member{}, false
	}
	var initial byte
	if name != "" {
		initial = initialOf(name[0])
	}
	for _, m := range v.members {
		if m.initial != initial && m.initial != 0 && initial != 0 {
			continue
		}
		if key := v.doc.key(m); string(key) == name {
			found, ok = m, true
		} else if SameName(key, name) {
			v.doc.fail("the key at byte %d is another spelling of %q", m.keyStart, name)
			return member{}, false
		}
	}
	return found, ok
}

// Members returns an object's names and values, in order. A name is valid only
// while the document's bytes are.
func (v Value) Members() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		if !v.Expect(Object) {
			return
		}
		for _, m := range v.members {
			if !yield(v.doc.key(m), v.doc.value(v.name, int(m.start), int(m.end))) {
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
			end, _ := skipValue(data, at)
			if !yield(v.doc.value(v.name, at, end)) {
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
