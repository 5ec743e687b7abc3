package evidence

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A shape renders an encoded message as protobuf's JSON. A verifier renders every
// line again to compare it, so the bytes may never vary, which protojson does not
// promise; and going straight from the wire is ten times as fast.
type shape struct {
	// fields is by number, with nil for the gaps.
	fields []*fieldShape
}

type fieldShape struct {
	// opening is the quoted name and a colon, and for a list or a map its bracket.
	opening, closing string
	kind             protoreflect.Kind
	isMap, isTime    bool
	message          *shape
}

func shapeOf(message proto.Message) *shape {
	return newShape(message.ProtoReflect().Descriptor(), map[protoreflect.FullName]*shape{})
}

func newShape(message protoreflect.MessageDescriptor, known map[protoreflect.FullName]*shape) *shape {
	if s := known[message.FullName()]; s != nil {
		return s
	}
	s := new(shape)
	known[message.FullName()] = s
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		f := &fieldShape{opening: `"` + field.JSONName() + `":`, kind: field.Kind(), isMap: field.IsMap()}
		if f.isMap {
			f.opening, f.closing = f.opening+"{", "}"
		} else if field.IsList() {
			f.opening, f.closing = f.opening+"[", "]"
		}
		if inner := field.Message(); inner != nil {
			f.message, f.isTime = newShape(inner, known), inner.FullName() == "google.protobuf.Timestamp"
		}
		for len(s.fields) <= int(field.Number()) {
			s.fields = append(s.fields, nil)
		}
		s.fields[field.Number()] = f
	}
	return s
}

func (s *shape) field(number protowire.Number) *fieldShape {
	if int(number) >= len(s.fields) {
		return nil
	}
	return s.fields[number]
}

// appendOpen appends a message as an object without its closing brace.
func (s *shape) appendOpen(dst []byte, message []byte) []byte {
	dst = append(dst, '{')
	var last *fieldShape
	eachField(message, func(w wireField) {
		f := s.field(w.number)
		switch {
		case f == nil:
			return
		case last == nil:
			dst = append(dst, f.opening...)
		case f == last && f.closing != "":
			dst = append(dst, ',')
		default:
			dst = append(append(append(dst, last.closing...), ','), f.opening...)
		}
		dst, last = f.appendValue(dst, w), f
	})
	if last != nil {
		dst = append(dst, last.closing...)
	}
	return dst
}

func (f *fieldShape) appendValue(dst []byte, w wireField) []byte {
	switch {
	case f.isTime:
		return append(timeOf(w.bytes).AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
	case f.isMap:
		var pair [2]wireField
		eachField(w.bytes, func(half wireField) { pair[(half.number-1)&1] = half })
		return f.message.fields[2].appendValue(append(appendString(dst, pair[0].bytes), ':'), pair[1])
	case f.message != nil:
		return append(f.message.appendOpen(dst, w.bytes), '}')
	case f.kind == protoreflect.StringKind:
		return appendString(dst, w.bytes)
	case f.kind == protoreflect.BytesKind:
		return appendBase64(dst, w.bytes)
	case f.kind == protoreflect.BoolKind:
		return strconv.AppendBool(dst, w.varint != 0)
	case f.kind == protoreflect.Int64Kind:
		return append(strconv.AppendInt(append(dst, '"'), int64(w.varint), 10), '"')
	default:
		return strconv.AppendInt(dst, int64(w.varint), 10)
	}
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

var plainBytes = func() (plain [256]bool) {
	for b := ' '; b <= '~'; b++ {
		plain[b] = b != '"' && b != '\\'
	}
	return plain
}()

// appendString appends a JSON string that is safe for grep to print.
func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for {
		plain := 0
		for plain < len(text) && plainBytes[text[plain]] {
			plain++
		}
		if dst, text = append(dst, text[:plain]...), text[plain:]; len(text) == 0 {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRune(text)
		switch text = text[size:]; {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case actsOnTerminal(r):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
}

// actsOnTerminal holds for control and bidirectional characters. The list is fixed,
// where package unicode's would change a bundle's bytes from one release to the next.
func actsOnTerminal(r rune) bool {
	return r < 0xa0 || r == 0x061c || 0x200b <= r && r <= 0x200f || 0x2028 <= r && r <= 0x202e || 0x2060 <= r && r <= 0x2069 || r == 0xfeff
}
