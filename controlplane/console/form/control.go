package form

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

const (
	checked = "true"
	// emptyText is typed to set an optional string to nothing, which is not to leave it out.
	emptyText = `""`
)

// control reads a field that one control holds.
func (r reader) control(f *Field, d protoreflect.FieldDescriptor, into protoreflect.Message) {
	items := decode(f.Widget, r.values.Get(f.Name), r.values.Get(f.Name+exactSuffix))
	f.Text, f.Exact = encode(f.Widget, items)
	if f.Filled = len(items) > 0; f.Widget == Choice && f.Filled && !slices.Contains(f.Options, f.Text) {
		f.Options = append(f.Options, f.Text)
	}
	for _, text := range items {
		switch value, err := r.parse(text, d, into); {
		case err != nil:
			f.Errors = append(f.Errors, err.Error())
		case d.IsList():
			into.Mutable(d).List().Append(value)
		default:
			into.Set(d, value)
		}
	}
}

// encode returns a control's text. A browser drops or rewrites some characters, and
// others cannot be seen, so if the text would not give the items back, exact does.
func encode(widget string, items []string) (text, exact string) {
	lines := linesOf(widget, items)
	for i, line := range lines {
		lines[i] = shown(widget, line)
	}
	if text = strings.Join(lines, "\n"); widget == Text && slices.Equal(items, []string{""}) {
		text = emptyText
	}
	if !slices.Equal(decode(widget, text, ""), items) {
		encoded, _ := json.Marshal(items)
		exact = base64.RawURLEncoding.EncodeToString(encoded)
	}
	return text, exact
}

// linesOf returns what each line of a control stands for.
func linesOf(widget string, items []string) []string {
	if widget == Text && len(items) > 0 {
		return strings.Split(items[0], "\n")
	}
	return slices.Clone(items)
}

func shown(widget, line string) string {
	if line == "" && widget != Text {
		return emptyText
	}
	return termtext.Line(line)
}

// decode is the reverse of encode. Each line that is still as it was shown takes its
// value from exact, so that editing one line of a control alters no other.
func decode(widget, text, exact string) (items []string) {
	var before []string
	if encoded, err := base64.RawURLEncoding.DecodeString(exact); err == nil && json.Unmarshal(encoded, &before) == nil {
		before = linesOf(widget, before)
	}
	lines := []string{text}
	if widget == Text || widget == List {
		lines = strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	}
	unedited := map[string][]string{}
	for _, line := range before {
		as := shown(widget, line)
		unedited[as] = append(unedited[as], line)
	}
	for _, line := range lines {
		switch was := unedited[line]; {
		case text == "":
		case len(was) > 0:
			items, unedited[line] = append(items, was[0]), was[1:]
		case widget == List && strings.TrimSpace(line) == "":
		case widget == List:
			items = append(items, strings.TrimSpace(line))
		case text == emptyText:
			items = append(items, "")
		default:
			items = append(items, line)
		}
	}
	if widget == Text && items != nil {
		return []string{strings.Join(items, "\n")}
	}
	return items
}

func (r reader) parse(text string, d protoreflect.FieldDescriptor, into protoreflect.Message) (protoreflect.Value, error) {
	switch d.Kind() {
	case protoreflect.StringKind:
		if strings.ToValidUTF8(text, "") != text {
			return protoreflect.Value{}, errors.New("must be UTF-8")
		}
		if text == "" && !d.HasPresence() && !d.IsList() {
			text = emptyText // Nothing else could be meant.
		}
		return protoreflect.ValueOfString(text), nil
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(text == checked), nil
	case protoreflect.Int32Kind:
		number, err := parseInt(text, 32)
		return protoreflect.ValueOfInt32(int32(number)), err
	case protoreflect.Int64Kind:
		number, err := parseInt(text, 64)
		return protoreflect.ValueOfInt64(number), err
	case protoreflect.MessageKind:
		if d.Message().FullName() == timestamp {
			at, err := receipt.ParseTime(strings.TrimSpace(text), r.Now)
			return protoreflect.ValueOfMessage(timestamppb.New(at).ProtoReflect()), err
		}
		value := into.NewField(d)
		if protojson.Unmarshal([]byte(text), value.Message().Interface()) != nil {
			return value, errors.New("must be a JSON object, with no key twice")
		}
		return value, nil
	}
	return protoreflect.Value{}, fmt.Errorf("is of type %s, which only `waybill apply` can set", d.Kind())
}

func parseInt(text string, bits int) (int64, error) {
	number, err := strconv.ParseInt(strings.TrimSpace(text), 10, bits)
	if err != nil {
		return 0, errors.New("must be a whole number")
	}
	return number, nil
}

// Values returns what a browser would post for a message, if nothing were edited.
func Values(message proto.Message) url.Values {
	values := url.Values{}
	put(values, "", message.ProtoReflect())
	return values
}

func put(values url.Values, parent string, message protoreflect.Message) {
	for d, value := range message.Range {
		name := join(parent, d.JSONName())
		switch widget := widget(d); widget {
		case Group:
			before := len(values)
			if put(values, name, value.Message()); len(values) == before {
				values.Set(name+exactSuffix, checked)
			}
		case Rows:
			for i, row := range rowsOf(d, value) {
				values.Add(name+rowsSuffix, strconv.Itoa(i))
				put(values, item(name, i), row)
			}
		default:
			text, exact := encode(widget, itemsOf(d, value))
			if values.Set(name, text); exact != "" {
				values.Set(name+exactSuffix, exact)
			}
		}
	}
}

func rowsOf(d protoreflect.FieldDescriptor, value protoreflect.Value) (rows []protoreflect.Message) {
	if d.IsList() {
		for i := range value.List().Len() {
			rows = append(rows, value.List().Get(i).Message())
		}
		return rows
	}
	for key, value := range value.Map().Range {
		entry := dynamicpb.NewMessage(d.Message())
		entry.Set(d.MapKey(), key.Value())
		entry.Set(d.MapValue(), value)
		rows = append(rows, entry)
	}
	slices.SortFunc(rows, func(a, b protoreflect.Message) int {
		return strings.Compare(a.Get(d.MapKey()).String(), b.Get(d.MapKey()).String())
	})
	return rows
}

func itemsOf(d protoreflect.FieldDescriptor, value protoreflect.Value) (items []string) {
	switch {
	case d.IsList():
		for i := range value.List().Len() {
			items = append(items, value.List().Get(i).String())
		}
		return items
	case d.Message() != nil:
		var indented bytes.Buffer
		compact, _ := protojson.Marshal(value.Message().Interface()) // It was read from JSON, or checked as such.
		_ = json.Indent(&indented, termtext.JSON(compact), "", "  ")
		return []string{indented.String()}
	}
	return []string{value.String()}
}
