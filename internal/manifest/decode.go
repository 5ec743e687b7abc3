package manifest

import (
	"encoding/json/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-gateway/waybill/internal/resource"
)

// decode reads a document: nothing, one resource or case, or a list of them.
func (r *reader) decode(file string, root *yaml.Node) {
	nodes := []*yaml.Node{root}
	if root.Kind == yaml.SequenceNode {
		nodes = root.Content
	}
	for _, node := range nodes {
		d := decoder{r, Document{File: file, lines: map[string]int{"": node.Line}}}
		switch {
		case isNull(node):
		case r.ofCases:
			d.testCase(node)
		default:
			d.resource(node)
		}
	}
}

func (d *decoder) resource(node *yaml.Node) {
	if node = d.expect(yaml.MappingNode, node, place{}); node == nil {
		return
	}
	members := d.members(node, place{})
	i := slices.IndexFunc(members, func(m member) bool { return m.key.Value == "kind" })
	if i < 0 {
		d.failf(node, place{path: "kind"}, "is required")
		return
	}
	kind := d.expect(yaml.ScalarNode, members[i].value, place{path: "kind"})
	if kind == nil {
		return
	}
	var err error
	if d.Resource, err = resource.New(kind.Value); err != nil {
		d.failf(kind, place{path: "kind"}, "%v", err)
		return
	}
	d.fill(resource.Spec(d.Resource), node, slices.Delete(members, i, i+1))
	d.documents = append(d.documents, d.Document)
}

// fill checks a node's members against a message's descriptor while turning them
// into JSON. What that JSON means is then for protojson to say.
func (d *decoder) fill(into proto.Message, node *yaml.Node, members []member) {
	before := len(d.errors)
	object := d.message(into.ProtoReflect().Descriptor(), members, place{})
	if len(d.errors) > before {
		return
	}
	data, err := json.Marshal(object)
	if err == nil {
		err = protojson.Unmarshal(data, into)
	}
	if err != nil {
		d.failf(node, place{}, "%v", err)
	}
}

func (d *decoder) message(message protoreflect.MessageDescriptor, members []member, parent place) map[string]any {
	object := map[string]any{}
	// A field has two spellings, and a oneof several fields, but each is set once.
	set := map[protoreflect.Descriptor]*yaml.Node{}
	for _, member := range members {
		field := message.Fields().ByJSONName(member.key.Value)
		if field == nil {
			field = message.Fields().ByTextName(d.text(member.key, parent))
		}
		if field == nil {
			d.failf(member.key, parent.field(member.key.Value), "unknown field; %s has %s", message.Name(), fieldNames(message))
			continue
		}
		at := parent.field(field.JSONName())
		var slot protoreflect.Descriptor = field
		if field.ContainingOneof() != nil {
			slot = field.ContainingOneof()
		}
		if other := set[slot]; other != nil {
			d.failf(member.key, at, "cannot be set together with %s on line %d", other.Value, other.Line)
			continue
		}
		set[slot], d.lines[at.path] = member.key, member.key.Line
		object[field.JSONName()] = d.field(field, member.value, at)
	}
	return object
}

func fieldNames(message protoreflect.MessageDescriptor) string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = message.Fields().Get(i).JSONName()
	}
	return strings.Join(names, ", ")
}

func (d *decoder) field(field protoreflect.FieldDescriptor, node *yaml.Node, at place) any {
	switch {
	case field.IsList():
		var list []any
		if node = d.filled(yaml.SequenceNode, node, at); node != nil {
			for i, item := range node.Content {
				at := at.item(i)
				d.lines[at.path] = item.Line
				list = append(list, d.value(field, item, at))
			}
		}
		return list
	case field.IsMap():
		object := map[string]any{}
		if node = d.filled(yaml.MappingNode, node, at); node != nil {
			for _, member := range d.members(node, at) {
				at := at.key(member.key.Value)
				d.lines[at.path] = member.key.Line
				object[d.text(member.key, at)] = d.value(field.MapValue(), member.value, at)
			}
		}
		return object
	}
	return d.value(field, node, at)
}

// filled is expect for a list or map, which in a resource must not be empty.
func (d *decoder) filled(shape yaml.Kind, node *yaml.Node, at place) *yaml.Node {
	if node = d.expect(shape, node, at); node != nil && len(node.Content) == 0 && !d.ofCases {
		d.failf(node, at, "is empty, which would mean the same as leaving it out; fill it or remove it")
	}
	return node
}

// value reads a singular field, or one item of a list or map.
func (d *decoder) value(field protoreflect.FieldDescriptor, node *yaml.Node, at place) any {
	message := field.Message()
	if message == nil || message.FullName() == "google.protobuf.Timestamp" {
		return d.scalar(field.Kind(), node, at)
	}
	switch node = d.expect(yaml.MappingNode, node, at); {
	case node == nil:
		return nil
	case message.FullName() == "google.protobuf.Struct":
		return d.plain(node, at)
	}
	return d.message(message, d.members(node, at), at)
}

// pasted matches what a web page or a word processor leaves in place of a space or
// a quote. YAML takes it as part of the value, and a deny would then match nothing.
var pasted = regexp.MustCompile(`^[\pZ\p{Cf}“”„‘’]|[\pZ\p{Cf}]$|[\x{a0}\x{202f}\x{200b}\x{2060}\x{feff}]`)

// text returns a scalar as it was written.
func (d *decoder) text(node *yaml.Node, at place) string {
	if node.Style == 0 && pasted.MatchString(node.Value) {
		d.failf(node, at, "%q has a curly quote or an invisible character; retype it, or put it in straight quotes", node.Value)
	}
	return node.Value
}

// booleans is used in place of YAML's decoder, which would also take "null" and "<<" for false.
var booleans = map[string]bool{"true": true, "yes": true, "y": true, "on": true, "false": false, "no": false, "n": false, "off": false}

// scalar goes by the field's type and not by YAML's guess, so that a subject
// written 007, 1.10 or 2024-01-02 stays that text.
func (d *decoder) scalar(kind protoreflect.Kind, node *yaml.Node, at place) any {
	if node = d.expect(yaml.ScalarNode, node, at); node == nil {
		return nil
	}
	switch kind {
	case protoreflect.BoolKind:
		value, ok := booleans[strings.ToLower(node.Value)]
		if !ok {
			d.failf(node, at, "must be true or false, not %q", node.Value)
		}
		return value
	case protoreflect.Int32Kind:
		return d.integer(node, at, 32)
	case protoreflect.Int64Kind:
		return d.integer(node, at, 64)
	case protoreflect.MessageKind:
		var value time.Time
		if (&yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}).Decode(&value) != nil || value.IsZero() {
			d.failf(node, at, "must be a date such as 2026-03-01, or a time such as 2026-03-01T09:30:00Z, not %q", node.Value)
		}
		return value
	}
	return d.text(node, at)
}

func (d *decoder) integer(node *yaml.Node, at place, bits int) int64 {
	value, err := strconv.ParseInt(strings.TrimSuffix(node.Value, ".0"), 10, bits)
	if err != nil {
		d.failf(node, at, "must be a whole number that fits %d bits, not %q", bits, node.Value)
	}
	return value
}
