package manifest

import (
	"encoding/json/v2"
	"fmt"
	"math"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// nodeCost is what a node counts towards maxExpandedBytes, besides its text.
const nodeCost = 32

// A place is where in a resource a node is being read.
type place struct {
	path  string
	depth int
}

func (p place) field(name string) place {
	return place{strings.TrimPrefix(p.path+"."+name, "."), p.depth + 1}
}

func (p place) item(index int) place {
	return place{fmt.Sprintf("%s[%d]", p.path, index), p.depth + 1}
}

func (p place) key(key string) place {
	return place{fmt.Sprintf("%s[%q]", p.path, key), p.depth + 1}
}

// A decoder reads one resource. After an error it goes on, to find the others.
type decoder struct {
	*reader
	Document
}

func (d *decoder) failf(node *yaml.Node, at place, format string, args ...any) {
	d.fail(&Error{File: d.File, Line: node.Line, Field: at.path, Message: fmt.Sprintf(format, args...)})
}

// anchorName is narrower than YAML's, which would drop the first word of a value that starts with "&".
var anchorName = regexp.MustCompile(`^[\w-]+$`)

// visit returns the node that an alias stands for, or nil after an error. Every
// node is read through it, which is what bounds the work.
func (d *decoder) visit(node *yaml.Node, at place) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	d.expanded += nodeCost + len(node.Value) + len(at.path)/4
	switch {
	case d.expanded > maxExpandedBytes:
		d.stop(&Error{File: d.File, Line: d.lines[""], Message: fmt.Sprintf("the aliases expand to more than %d MiB", maxExpandedBytes>>20)})
	case at.depth > maxDepth:
		d.stop(&Error{File: d.File, Line: node.Line, Message: "nested too deeply, or an alias contains itself"})
	}
	if d.stopped {
		return nil
	}
	if node.Anchor != "" && !anchorName.MatchString(node.Anchor) {
		d.failf(node, at, `YAML reads %q as an anchor; put quotes around a value that starts with "&", or name the anchor with letters, digits, - and _`, "&"+node.Anchor)
		return nil
	}
	// A lone "!" is a tag too. To ignore it would turn `when: ! arguments.force` into its opposite.
	switch node.Tag {
	case "", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!seq", "!!map", "!!merge":
		return node
	}
	d.failf(node, at, `YAML reads %q as a tag; put quotes around a value that starts with "!"`, node.Tag)
	return nil
}

var shapes = map[yaml.Kind]string{
	yaml.ScalarNode:   "a single value",
	yaml.SequenceNode: "a list",
	yaml.MappingNode:  "a mapping",
}

// expect is visit for a node that must have a value of the given shape.
func (d *decoder) expect(shape yaml.Kind, node *yaml.Node, at place) *yaml.Node {
	switch node = d.visit(node, at); {
	case node == nil:
	case isNull(node):
		d.failf(node, at, "has no value; give it %s or leave it out", shapes[shape])
	case node.Kind != shape:
		d.failf(node, at, "must be %s, not %s", shapes[shape], shapes[node.Kind])
	default:
		return node
	}
	return nil
}

func isNull(node *yaml.Node) bool {
	return node.ShortTag() == "!!null"
}

// A member is one key of a mapping, and its value.
type member struct {
	key, value *yaml.Node
}

// members returns a mapping's own members, then those that it merges in with
// "<<" and does not override.
func (d *decoder) members(mapping *yaml.Node, at place) []member {
	var members []member
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := d.visit(mapping.Content[i], at), mapping.Content[i+1]
		switch {
		case key == nil:
			continue
		case key.Kind != yaml.ScalarNode:
			d.failf(key, at, "has %s as a key; put quotes around a value that starts with a bracket", shapes[key.Kind])
		case lines[key.Value] > 0:
			d.failf(key, at.field(key.Value), "is already set on line %d; resources are separated by ---", lines[key.Value])
		case key.Tag != "!!merge":
			members = append(members, member{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
		lines[key.Value] = key.Line
	}
	for _, source := range merged {
		if source = d.expect(yaml.MappingNode, source, at.field("<<")); source == nil {
			continue
		}
		for _, inherited := range d.members(source, place{at.path, at.depth + 1}) {
			if d.expanded += nodeCost; lines[inherited.key.Value] == 0 {
				lines[inherited.key.Value] = inherited.key.Line
				members = append(members, inherited)
			}
		}
	}
	return members
}

// plain returns a node as the JSON value that it spells, with no schema to go by.
func (d *decoder) plain(node *yaml.Node, at place) any {
	if node = d.visit(node, at); node == nil {
		return nil
	}
	switch node.ShortTag() {
	case "!!map":
		object := map[string]any{}
		for _, member := range d.members(node, at) {
			object[d.text(member.key, at)] = d.plain(member.value, at.field(member.key.Value))
		}
		return object
	case "!!seq":
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			list[i] = d.plain(item, at.item(i))
		}
		return list
	case "!!str", "!!timestamp", "!!merge":
		return d.text(node, at)
	case "!!int", "!!float":
		return d.number(node, at)
	}
	var value any
	if node.Kind != yaml.ScalarNode || node.Decode(&value) != nil {
		d.failf(node, at, "is not a valid %s", node.ShortTag())
	}
	return value
}

// number takes only what JSON would, since YAML reads 010 as 8, and only what a
// Struct holds exactly, since rounding could turn one id into another.
func (d *decoder) number(node *yaml.Node, at place) (value float64) {
	if json.Unmarshal([]byte(node.Value), &value) != nil || math.Abs(value) >= 1<<53 {
		d.failf(node, at, "%s would not be kept as written; put it in quotes, or write a plain number below 2^53", node.Value)
	}
	return value
}
