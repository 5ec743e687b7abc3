package a2a

import (
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A gRPC message is turned into its JSON form and read like any other. A request
// is then encoded afresh, so an agent gets no repeated or unknown field to read
// in its own way.

const (
	// maxFields bounds decoding, where two bytes on the wire can take a hundred in memory.
	maxFields = 1 << 18
	// maxProtoDepth allows for the three messages that one level of JSON takes in a Struct.
	maxProtoDepth = 3 * strictjson.MaxDepth
)

// protoToJSON reads a message. What its parts hold goes to aside, unless that is nil.
func protoToJSON(wire []byte, descriptor protoreflect.MessageDescriptor, aside *contents, reason receipt.Reason) (*strictjson.Document, error) {
	count, valid := countFields(wire, descriptor, 0)
	if count > maxFields {
		return nil, receipt.Refuse(reason, "the message has over %d fields, or nests deeper than %d levels", maxFields, strictjson.MaxDepth)
	}
	if valid && aside != nil {
		wire = aside.takeFrom(wire, descriptor)
	}
	message := newMessage(descriptor)
	if valid && (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(wire, message) == nil {
		if text, err := protojson.Marshal(message); err == nil {
			return strictjson.ParseEncoded(text, reason)
		}
	}
	return nil, receipt.Refuse(reason, "the message is not a valid %s", descriptor.Name())
}

// jsonToProto writes a message, with whatever was set aside when it was read.
func jsonToProto(text []byte, descriptor protoreflect.MessageDescriptor, aside contents, reason receipt.Reason) ([]byte, error) {
	message := newMessage(descriptor)
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, message) == nil {
		if wire, err := (proto.MarshalOptions{Deterministic: true}).Marshal(message); err == nil {
			return aside.returnTo(wire, descriptor), nil
		}
	}
	return nil, receipt.Refuse(reason, "the message is not a valid %s", descriptor.Name())
}

func newMessage(descriptor protoreflect.MessageDescriptor) proto.Message {
	messageType, _ := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	return messageType.New().Interface()
}

// countFields counts and checks the fields of a message at every level, without decoding
// it. A message that nests too deep counts as more than maxFields.
func countFields(wire []byte, descriptor protoreflect.MessageDescriptor, depth int) (count int, valid bool) {
	if depth > maxProtoDepth {
		return maxFields + 1, false
	}
	for valid = true; valid && len(wire) > 0 && count <= maxFields; count++ {
		field, whole, payload := firstField(wire, descriptor)
		switch wire = wire[len(whole):]; {
		case field == nil:
			valid = whole != nil
		case field.Message() != nil:
			var inner int
			inner, valid = countFields(payload, field.Message(), depth+1)
			count += inner
		case field.Kind() == protoreflect.StringKind:
			valid = utf8.Valid(payload)
		}
	}
	return count, valid
}

// firstField returns the bytes of the field that wire begins with, or nil if it is broken.
// Only a known field that has a length comes with its descriptor and its payload.
func firstField(wire []byte, descriptor protoreflect.MessageDescriptor) (field protoreflect.FieldDescriptor, whole, payload []byte) {
	number, wireType, tagSize := protowire.ConsumeTag(wire)
	var size int
	switch {
	case tagSize < 0:
		size = tagSize
	case wireType == protowire.BytesType:
		payload, size = protowire.ConsumeBytes(wire[tagSize:])
		field = descriptor.Fields().ByNumber(number)
	default:
		size = protowire.ConsumeFieldValue(number, wireType, wire[tagSize:])
	}
	if size < 0 {
		return nil, nil, nil
	}
	return field, wire[:tagSize+size], payload
}
