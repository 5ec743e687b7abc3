// Package form derives an HTML form from a message's descriptor, so that every field
// of the API has a control, and an edit changes only what was typed.
//
// Values turns a message into what a browser would post, and Read turns that into
// both the controls to show and the message that they spell.
package form

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/waybill-gateway/waybill/internal/resource"
)

// The widgets.
const (
	Line     = "line"
	Text     = "text"
	List     = "list" // a line for each item
	Choice   = "choice"
	Checkbox = "checkbox"
	Group    = "group" // a message
	Rows     = "rows"  // a list of messages, or a map; each row is a group
)

// A control's name is its field's path, as in "agents[0].cardUrl". These suffixes make others from it.
const (
	// rowsSuffix lists the numbers of a field's rows.
	rowsSuffix = "[]"
	// exactSuffix holds what the control cannot: a value that it would alter, or that a message is present though empty.
	exactSuffix = "!"
)

// The names of the buttons that add a row to a field, and remove one.
const addButton, removeButton = "add-row", "remove-row"

// A Field is a control, or a group of fields.
type Field struct {
	Name, Label, Help, Widget string
	Text, Exact, Placeholder  string
	Options                   []string
	Fields                    []*Field
	Errors                    []string
	// Row is a row's number, which it keeps when others are removed.
	Row             string
	Required, Focus bool
	// Filled is set if anything in it is.
	Filled bool

	// key is its name within its message, and path its place as the API's problems spell it.
	key, path string
}

// Options are what reading takes besides the values.
type Options struct {
	// Choices has the names that a field may refer to, by the field's JSON name.
	Choices map[string][]string
	// Now is what an age such as "7d" counts back from.
	Now time.Time
}

type reader struct {
	Options
	values url.Values
}

// Read fills an empty message from values, and returns the group of its fields.
func Read(into proto.Message, values url.Values, options Options) *Field {
	root := &Field{Widget: Group}
	reader{options, values}.message(root, into.ProtoReflect())
	return root
}

// Reshapes reports whether values were posted only to add or remove a row.
func Reshapes(values url.Values) bool { return values.Has(addButton) || values.Has(removeButton) }

func (r reader) message(group *Field, into protoreflect.Message) {
	descriptors := into.Descriptor().Fields()
	for i := range descriptors.Len() {
		d := descriptors.Get(i)
		f := r.newField(group, d)
		var rival protoreflect.FieldDescriptor
		if oneof := d.ContainingOneof(); oneof != nil {
			rival = into.WhichOneof(oneof)
		}
		switch f.Widget {
		case Rows:
			r.rows(f, d, into)
		case Group:
			r.group(f, d, into)
		default:
			r.control(f, d, into)
		}
		if f.Filled && rival != nil {
			f.Errors = append(f.Errors, fmt.Sprintf("cannot be set together with %s", label(rival)))
		}
		group.Fields, group.Filled = append(group.Fields, f), group.Filled || f.Filled
	}
	// Those that take a whole line go last, so that the others pack.
	rank := map[string]int{Text: 1, Rows: 2, Group: 2}
	slices.SortStableFunc(group.Fields, func(a, b *Field) int { return rank[a.Widget] - rank[b.Widget] })
}

func (r reader) newField(parent *Field, d protoreflect.FieldDescriptor) *Field {
	f := &Field{
		key: d.JSONName(), Name: join(parent.Name, d.JSONName()), path: join(parent.path, d.JSONName()),
		Label: label(d), Help: help(d), Widget: widget(d), Required: required(d),
	}
	if options, refers := r.Choices[f.key]; f.Widget == Line && (refers || resource.Choices(d) != nil) {
		f.Widget, f.Options = Choice, slices.Concat(options, resource.Choices(d))
	}
	return f
}

func (r reader) group(f *Field, d protoreflect.FieldDescriptor, into protoreflect.Message) {
	value := into.NewField(d)
	if r.message(f, value.Message()); !f.Filled && r.values.Has(f.Name+exactSuffix) {
		f.Filled, f.Exact = true, checked
	}
	if f.Filled {
		into.Set(d, value)
	}
}

func (r reader) rows(f *Field, d protoreflect.FieldDescriptor, into protoreflect.Message) {
	var numbers []int
	for _, text := range r.values[f.Name+rowsSuffix] {
		if number, err := strconv.ParseUint(text, 10, 16); err == nil {
			numbers = append(numbers, int(number))
		}
	}
	slices.Sort(numbers)
	adding := r.values.Get(addButton) == f.Name
	if numbers = slices.Compact(numbers); adding {
		numbers = append(numbers, slices.Max(append(numbers, -1))+1)
	}
	kept := 0
	for i, number := range numbers {
		row := &Field{Widget: Group, Name: item(f.Name, number), Row: strconv.Itoa(number), path: item(f.path, kept)}
		if r.values.Get(removeButton) == row.Name {
			f.Focus = true
			continue
		}
		if r.row(row, d, into); row.Filled {
			f.Filled, kept = true, kept+1
		}
		row.Fields[0].Focus = adding && i == len(numbers)-1
		f.Fields = append(f.Fields, row)
	}
}

// row reads one item of a list or a map. A blank row adds nothing.
func (r reader) row(row *Field, d protoreflect.FieldDescriptor, into protoreflect.Message) {
	if d.IsList() {
		element := into.NewField(d).List().NewElement()
		if r.message(row, element.Message()); row.Filled {
			into.Mutable(d).List().Append(element)
		}
		return
	}
	entry := dynamicpb.NewMessage(d.Message())
	if r.message(row, entry); !row.Filled {
		return
	}
	key, entries := entry.Get(d.MapKey()).MapKey(), into.Mutable(d).Map()
	if entries.Has(key) {
		row.Fields[0].Errors = append(row.Fields[0].Errors, "is in two rows")
	}
	entries.Set(key, entry.Get(d.MapValue()))
}

// Pick takes the fields with some names out of a group, in that order.
func (f *Field) Pick(names ...string) (picked []*Field) {
	for _, name := range names {
		if i := slices.IndexFunc(f.Fields, func(one *Field) bool { return one.key == name }); i >= 0 {
			picked = append(picked, f.Fields[i])
			f.Fields = slices.Delete(f.Fields, i, i+1)
		}
	}
	return picked
}

// Any reports whether a field, or one within it, meets a test.
func (f *Field) Any(test func(*Field) bool) bool {
	return test(f) || slices.ContainsFunc(f.Fields, func(child *Field) bool { return child.Any(test) })
}

// Invalid reports whether there is an error anywhere in a field.
func (f *Field) Invalid() bool {
	return f.Any(func(one *Field) bool { return len(one.Errors) > 0 })
}

// Open reports whether a field has anything in it that should not be folded away.
func (f *Field) Open() bool {
	return f.Any(func(one *Field) bool { return one.Filled || one.Focus || one.Row != "" || len(one.Errors) > 0 })
}

// Blame puts an error beside the field at a path, or the nearest that holds it.
func (f *Field) Blame(path, message string) {
	// A rule over several fields may still begin by naming one.
	named, rest, _ := strings.Cut(message, " ")
	for _, child := range f.Fields {
		inside, within := strings.CutPrefix(path, child.path)
		switch {
		case child.Row != "" && !child.Filled: // never sent
		case within && (inside == "" || inside[0] == '.' || inside[0] == '['):
			child.Blame(path, message)
			return
		case path == f.path && child.key == named:
			child.Blame(child.path, rest)
			return
		}
	}
	if index, err := strconv.Atoi(strings.Trim(strings.TrimPrefix(path, f.path), "[]")); err == nil && f.Widget == List {
		message = fmt.Sprintf("item %d: %s", index+1, message)
	}
	f.Errors = append(f.Errors, message)
}

func join(parent, name string) string { return strings.TrimPrefix(parent+"."+name, ".") }

func item(list string, number int) string { return fmt.Sprintf("%s[%d]", list, number) }
