package a2a

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	grpcService = "lf.a2a.v1.A2AService"
	// grpcPrefix begins the path of every gRPC call. That of 0.3 is there to be refused.
	grpcPrefix       = "/" + grpcService + "/"
	legacyGRPCPrefix = "/a2a.v1.A2AService/"

	frameHeaderBytes = 5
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
	if err := q.decodeGRPC(&q.aside); err != nil {
		return err
	}
	bridge, agent, ok := strings.Cut(q.params.Get("tenant").Text(), ".")
	if !ok {
		return receipt.Refuse(receipt.UnknownTarget, "on gRPC, tenant names the agent as BRIDGE.AGENT, as in its card")
	}
	q.bridge, q.agent = bridge, agent
	return q.readCall(r.Header, "")
}

func (q *request) decodeGRPC(aside *contents) error {
	doc, err := protoToJSON(q.body, q.op.grpcMethod().Input(), aside, receipt.MalformedRequest)
	if err == nil {
		q.doc, q.params = doc, doc.Root()
	}
	return err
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
	return nil, receipt.RefusalOr(err, invalid, "the gRPC message broke off")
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
