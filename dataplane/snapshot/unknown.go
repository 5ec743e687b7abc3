package snapshot

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-gateway/waybill/internal/resource"
)

// firstAdvisoryField is the lowest number of a field, or a kind, that a replica may
// ignore. An old replica cannot judge a new field, so the field's author does, and
// one who does not think of it gets the safe answer.
const firstAdvisoryField = 1000

// errNewer is wrapped by the error for what only a later release understands.
var errNewer = errors.New("which this release does not know; upgrade the replica, or undo the change")

// checkKnown refuses a message that holds, at any depth, a field or a value that
// this release would pass over. In a rule, that could widen access.
func checkKnown(message protoreflect.Message) (err error) {
	if err := checkFieldsKnown(message); err != nil {
		return err
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Number() >= firstAdvisoryField:
		case field.IsList():
			for i := 0; i < value.List().Len() && err == nil; i++ {
				err = checkValue(field, value.List().Get(i))
			}
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool {
				err = checkValue(field.MapValue(), item)
				return err == nil
			})
		default:
			err = checkValue(field, value)
		}
		return err == nil
	})
	return err
}

// checkFieldsKnown is checkKnown for one level, and no values.
func checkFieldsKnown(message protoreflect.Message) error {
	for unknown := message.GetUnknown(); len(unknown) > 0; {
		number, _, size := protowire.ConsumeField(unknown)
		if size < 0 || number < firstAdvisoryField {
			return fmt.Errorf("%s has a field %d, %w", message.Descriptor().Name(), number, errNewer)
		}
		unknown = unknown[size:]
	}
	return nil
}

func checkValue(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	known := true
	switch field.Kind() {
	case protoreflect.MessageKind:
		return checkKnown(value.Message())
	case protoreflect.EnumKind:
		known = field.Enum().Values().ByNumber(value.Enum()) != nil
	case protoreflect.StringKind:
		choices := resource.Choices(field)
		known = len(choices) == 0 || slices.Contains(choices, value.String())
	default:
	}
	if !known {
		return fmt.Errorf("%s.%s is %.63q, %w", field.ContainingMessage().Name(), field.JSONName(), value.String(), errNewer)
	}
	return nil
}
