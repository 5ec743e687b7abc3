package a2a

import (
	"strconv"

	"github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// contents are what the parts of one gRPC message hold, each as its whole field. They are
// most of its bytes and slow to decode, and only policies ever read them. So they are set
// aside, and in each part a text stands in: the index of its content in this list.
type contents [][]byte

var (
	partContent = new(a2apb.Part).ProtoReflect().Descriptor().Oneofs().ByName("content")
	partText    = partContent.Fields().ByName("text").Number()
)

// takeFrom returns a message, which countFields has found valid, without its contents.
func (c *contents) takeFrom(wire []byte, descriptor protoreflect.MessageDescriptor) []byte {
	return swapContents(wire, descriptor, func(content, _ []byte) []byte {
		*c = append(*c, content)
		return protowire.AppendString(protowire.AppendTag(nil, partText, protowire.BytesType), strconv.Itoa(len(*c)-1))
	})
}

// returnTo undoes takeFrom in a message that may have been edited since.
func (c contents) returnTo(wire []byte, descriptor protoreflect.MessageDescriptor) []byte {
	if len(c) == 0 {
		return wire
	}
	return swapContents(wire, descriptor, func(_, text []byte) []byte {
		place, _ := strconv.Atoi(string(text))
		return c[place]
	})
}

// swapContents copies a message, with what swap returns in place of each part's content.
func swapContents(wire []byte, descriptor protoreflect.MessageDescriptor, swap func(whole, payload []byte) []byte) []byte {
	out := make([]byte, 0, min(len(wire), 256))
	for len(wire) > 0 {
		field, whole, payload := firstField(wire, descriptor)
		switch wire = wire[len(whole):]; {
		case field != nil && field.ContainingOneof() == partContent:
			out = append(out, swap(whole, payload)...)
		case field != nil && field.Message() != nil && field.Message().ParentFile() == partContent.ParentFile():
			out = protowire.AppendTag(out, field.Number(), protowire.BytesType)
			out = protowire.AppendBytes(out, swapContents(payload, field.Message(), swap))
		default:
			out = append(out, whole...)
		}
	}
	return out
}

// readContents reads a gRPC request again with nothing set aside, so that a policy sees its
// parts and the agent gets them encoded afresh. It fails on data that has no JSON form, such as NaN.
func (q *request) readContents() bool {
	if len(q.aside) == 0 {
		return true
	}
	if q.decodeGRPC(nil) != nil {
		return false
	}
	q.aside = nil
	return q.message.read(q.params.Get("message"), q.dialect) == nil
}
