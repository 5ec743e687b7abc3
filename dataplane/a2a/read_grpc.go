package a2a

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"

	_ "github.com/a2aproject/a2a-go/v2/a2apb/v1" // registers the messages of A2A 1.0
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
	grpcService = "lf.a2a.v1.A2AService"
	// grpcPrefix begins the path of every gRPC call. That of 0.3 is there to be refused.
	grpcPrefix       = "/" + grpcService + "/"
	legacyGRPCPrefix = "/a2a.v1.A2AService/"

	frameHeaderBytes = 5
	// maxFields bounds decoding, where two bytes on the wire can take a hundred in memory.
	maxFields = 1 << 18
	// maxProtoDepth allows for the three messages that one level of JSON takes in a Struct.
	maxProtoDepth = 3 * strictjson.MaxDepth
)

// tenantOf names an agent in gRPC, where every agent has the same path.
func tenantOf(bridge, agent string) string {
	return bridge + "." + agent
}

func (q *request) readGRPC(r *http.Request, limit int64) (err error) {
	method, ok := strings.CutPrefix(r.URL.EscapedPath(), grpcPrefix)
	if !ok {
		return receipt.Refuse(receipt.UnsupportedVersion, "gRPC needs A2A 1.0: a 0.3 request has no tenant to name its agent")
	}
	op, version := operationNamed(method)
	if version != version1 || r.Method != http.MethodPost {
		return receipt.Refuse(receipt.UnsupportedOperation, "%.64q is not an A2A method", method)
	}
	if q.op = op; !isGRPC(r.Header) {
		return malformed("the Content-Type must be application/grpc")
	}
	if q.body, err = readFrame(r.Body, limit, receipt.MalformedRequest, receipt.TooLarge); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if _, end := io.ReadFull(r.Body, make([]byte, 1)); err != nil || !errors.Is(end, io.EOF) {
		return malformed("a call takes exactly one message")
	}
	if q.doc, err = protoToJSON(q.body, op.grpcMethod().Input(), receipt.MalformedRequest); err != nil {
		return err
	}
	q.params = q.doc.Root()
	bridge, agent, ok := strings.Cut(q.params.Get("tenant").Text(), ".")
	if !ok {
		return receipt.Refuse(receipt.UnknownTarget, "on gRPC, tenant names the agent as BRIDGE.AGENT, as in its card")
	}
	q.bridge, q.agent = bridge, agent
	return q.readCall(r.Header, "")
}

func isGRPC(header http.Header) bool {
	contentType := header.Get("Content-Type")
	return contentType == "application/grpc" || contentType == "application/grpc+proto"
}

// readFrame returns one message, or io.EOF if the stream ends before it. Other
// errors are refusals: the body's own, or for one of the two reasons.
func readFrame(body io.Reader, limit int64, invalid, oversized receipt.Reason) ([]byte, error) {
	var header [frameHeaderBytes]byte
	_, err := io.ReadFull(body, header[:])
	length := int64(binary.BigEndian.Uint32(header[1:]))
	switch {
	case errors.Is(err, io.EOF):
		return nil, err
	case err != nil:
	case header[0] != 0:
		return nil, receipt.Refuse(invalid, "the gRPC message is compressed, which the gateway does not support")
	case length > limit:
		return nil, receipt.Refuse(oversized, "the gRPC message is over the limit of %d bytes", limit)
	default:
		var message []byte
		if message, err = io.ReadAll(io.LimitReader(body, length)); err == nil && int64(len(message)) == length {
			return message, nil
		}
	}
	if refusal, ok := errors.AsType[*receipt.Refusal](err); ok {
		return nil, refusal
	}
	return nil, receipt.Refuse(invalid, "the gRPC message broke off")
}

func frame(message []byte) []byte {
	framed := make([]byte, frameHeaderBytes, frameHeaderBytes+len(message))
	binary.BigEndian.PutUint32(framed[1:], uint32(len(message)))
	return append(framed, message...)
}

func (op *operation) grpcMethod() protoreflect.MethodDescriptor {
	method, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(grpcService + "." + op.name))
	return method.(protoreflect.MethodDescriptor)
}

func newMessage(descriptor protoreflect.MessageDescriptor) proto.Message {
	messageType, _ := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	return messageType.New().Interface()
}

func protoToJSON(wire []byte, descriptor protoreflect.MessageDescriptor, reason receipt.Reason) (*strictjson.Document, error) {
	if countFields(wire, descriptor, 0) > maxFields {
		return nil, receipt.Refuse(reason, "the message has over %d fields, or nests deeper than %d levels", maxFields, strictjson.MaxDepth)
	}
	message := newMessage(descriptor)
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(wire, message) == nil {
		if text, err := protojson.Marshal(message); err == nil {
			return strictjson.ParseEncoded(text, reason)
		}
	}
	return nil, receipt.Refuse(reason, "the message is not a valid %s", descriptor.Name())
}

func jsonToProto(text []byte, descriptor protoreflect.MessageDescriptor, reason receipt.Reason) ([]byte, error) {
	message := newMessage(descriptor)
	if (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, message) == nil {
		if wire, err := (proto.MarshalOptions{Deterministic: true}).Marshal(message); err == nil {
			return wire, nil
		}
	}
	return nil, receipt.Refuse(reason, "the message is not a valid %s", descriptor.Name())
}

// withTenant encodes afresh a request that has been read, and needs no other edit.
func withTenant(wire []byte, descriptor protoreflect.MessageDescriptor, tenant string) ([]byte, error) {
	message := newMessage(descriptor)
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(wire, message); err != nil {
		return nil, err
	}
	message.ProtoReflect().Set(descriptor.Fields().ByName("tenant"), protoreflect.ValueOfString(tenant))
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}

// countFields counts without decoding, and gives more than maxFields for a message
// that is too deep. What is not valid is left for the decoder to refuse.
func countFields(wire []byte, descriptor protoreflect.MessageDescriptor, depth int) (count int) {
	if depth > maxProtoDepth {
		return maxFields + 1
	}
	for len(wire) > 0 && count <= maxFields {
		number, wireType, size := protowire.ConsumeField(wire)
		if size < 0 {
			break
		}
		count++
		if field := descriptor.Fields().ByNumber(number); field != nil && field.Message() != nil && wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(wire)
			inner, _ := protowire.ConsumeBytes(wire[tagSize:])
			count += countFields(inner, field.Message(), depth+1)
		}
		wire = wire[size:]
	}
	return count
}
