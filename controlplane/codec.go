package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// strictCodecs replaces Connect's own, which drop what they do not know. In a policy that widens
// access: a misspelt `resources`, or one with nothing in it, would cover every resource.
func strictCodecs(spec connect.Spec) []connecthttp.Option {
	if !strings.HasPrefix(spec.Procedure, "/waybill.") {
		return nil
	}
	return []connecthttp.Option{connecthttp.WithCodecs(binaryCodec{connectproto.NewBinaryCodec()}, jsonCodec{connectproto.NewJSONCodec()})}
}

type binaryCodec struct{ *connectproto.BinaryCodec }

func (c binaryCodec) UnmarshalRead(ctx context.Context, source io.Reader, message any) error {
	if err := c.BinaryCodec.UnmarshalRead(ctx, source, message); err != nil {
		return err
	}
	return refuseUnknown(message.(proto.Message).ProtoReflect())
}

func refuseUnknown(message protoreflect.Message) (err error) {
	if len(message.GetUnknown()) > 0 {
		return fmt.Errorf("%s has a field that this controller does not know", message.Descriptor().Name())
	}
	fields := message.Descriptor().Fields()
	for i := 0; i < fields.Len() && err == nil; i++ {
		switch field := fields.Get(i); {
		case field.Message() == nil || !message.Has(field):
		case field.IsMap():
			if field.MapValue().Message() != nil {
				message.Get(field).Map().Range(func(_ protoreflect.MapKey, value protoreflect.Value) bool {
					err = refuseUnknown(value.Message())
					return err == nil
				})
			}
		case field.IsList():
			list := message.Get(field).List()
			for j := 0; j < list.Len() && err == nil; j++ {
				err = refuseUnknown(list.Get(j).Message())
			}
		default:
			err = refuseUnknown(message.Get(field).Message())
		}
	}
	return err
}

type jsonCodec struct{ *connectproto.JSONCodec }

func (jsonCodec) UnmarshalRead(_ context.Context, source io.Reader, message any) error {
	data, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	if err := protojson.Unmarshal(data, message.(proto.Message)); err != nil {
		return err
	}
	var document any
	if err := json.Unmarshal(data, &document); err != nil {
		return err
	}
	return refuseEmpty(document, message.(proto.Message).ProtoReflect().Descriptor(), "")
}

// refuseEmpty refuses a list or map that is empty or null, in JSON that is known to fit a message.
func refuseEmpty(document any, message protoreflect.MessageDescriptor, path string) error {
	if message == nil || message.IsMapEntry() || message.ParentFile().Package() == "google.protobuf" {
		return nil
	}
	members, _ := document.(map[string]any)
	for name, value := range members {
		field := message.Fields().ByJSONName(name)
		if field == nil {
			field = message.Fields().ByTextName(name)
		}
		items, _ := value.([]any)
		entries, _ := value.(map[string]any)
		if field.Cardinality() == protoreflect.Repeated && len(items)+len(entries) == 0 {
			return fmt.Errorf("%s%s is empty: give it an item, or leave it out", path, name)
		}
		if err := refuseEmpty(entries, field.Message(), path+name+"."); err != nil {
			return err
		}
		for i, item := range items {
			if err := refuseEmpty(item, field.Message(), fmt.Sprintf("%s%s[%d].", path, name, i)); err != nil {
				return err
			}
		}
	}
	return nil
}
