package a2a

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// An errorKind is one of the protocol's errors, as each binding names it.
type errorKind struct {
	name     string
	rpcCode  int
	grpcCode code.Code
	// status is the HTTP status, where it is not the reason's own.
	status int
}

var (
	parseError              = &errorKind{"PARSE_ERROR", jsonrpc.CodeParseError, code.Code_INVALID_ARGUMENT, 0}
	invalidRequest          = &errorKind{"INVALID_REQUEST", jsonrpc.CodeInvalidRequest, code.Code_INVALID_ARGUMENT, 0}
	invalidParams           = &errorKind{"INVALID_PARAMS", jsonrpc.CodeInvalidParams, code.Code_INVALID_ARGUMENT, 0}
	tooLarge                = &errorKind{"INVALID_REQUEST", jsonrpc.CodeInvalidRequest, code.Code_RESOURCE_EXHAUSTED, 0}
	methodNotFound          = &errorKind{"METHOD_NOT_FOUND", jsonrpc.CodeMethodNotFound, code.Code_UNIMPLEMENTED, http.StatusNotFound}
	taskNotFound            = &errorKind{"TASK_NOT_FOUND", -32001, code.Code_NOT_FOUND, 0}
	pushNotSupported        = &errorKind{"PUSH_NOTIFICATION_NOT_SUPPORTED", -32003, code.Code_FAILED_PRECONDITION, http.StatusBadRequest}
	contentTypeNotSupported = &errorKind{"CONTENT_TYPE_NOT_SUPPORTED", -32005, code.Code_INVALID_ARGUMENT, http.StatusUnsupportedMediaType}
	invalidAgentResponse    = &errorKind{"INVALID_AGENT_RESPONSE", -32006, code.Code_INTERNAL, http.StatusInternalServerError}
	versionNotSupported     = &errorKind{"VERSION_NOT_SUPPORTED", -32009, code.Code_FAILED_PRECONDITION, 0}
	unauthenticated         = &errorKind{"UNAUTHENTICATED", jsonrpc.CodeUnauthenticated, code.Code_UNAUTHENTICATED, 0}
	denied                  = &errorKind{"UNAUTHORIZED", jsonrpc.CodeDenied, code.Code_PERMISSION_DENIED, 0}
	internalError           = &errorKind{"INTERNAL_ERROR", jsonrpc.CodeInternalError, code.Code_INTERNAL, 0}
	tooMany                 = &errorKind{"INTERNAL_ERROR", jsonrpc.CodeInternalError, code.Code_RESOURCE_EXHAUSTED, 0}
	// unavailable invites a retry, so it is only for when nothing ran.
	unavailable = &errorKind{"INTERNAL_ERROR", jsonrpc.CodeInternalError, code.Code_UNAVAILABLE, 0}
)

func (q *request) kindOf(reason receipt.Reason) *errorKind {
	switch reason {
	case receipt.MalformedRequest:
		return cmp.Or(q.malformed, invalidRequest)
	case receipt.TooLarge:
		return tooLarge
	case receipt.UnsupportedOperation, receipt.UnknownTarget:
		return methodNotFound
	case receipt.UnsupportedVersion:
		return versionNotSupported
	case receipt.NotOwner:
		return taskNotFound
	case receipt.UpstreamInvalid:
		return invalidAgentResponse
	case receipt.UpstreamUnreachable:
		return unavailable
	}
	switch status := reason.HTTPStatus(); {
	case reason == receipt.WebhookNotAllowed && q.pushOff:
		return pushNotSupported
	case status == http.StatusUnauthorized:
		return unauthenticated
	case status == http.StatusForbidden:
		return denied
	case status == http.StatusTooManyRequests:
		return tooMany
	case status == http.StatusServiceUnavailable:
		return unavailable
	default:
		return internalError
	}
}

// refuse answers with a refusal, in the form that the binding's clients can read.
func (q *request) refuse(w http.ResponseWriter, refusal *receipt.Refusal) {
	status := cmp.Or(q.kindOf(refusal.Reason).status, refusal.Reason.HTTPStatus())
	if refusal.ReceiptID != "" {
		w.Header().Set(receipt.IDHeader, refusal.ReceiptID)
	}
	if refusal.SetRetryAfter(w.Header()); status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", challenge(refusal.Reason))
	}
	switch {
	case q.binding == bindingGRPC:
		w.Header().Set("Content-Type", "application/grpc")
		q.grpcStatus(refusal).write(w.Header(), "")
		w.WriteHeader(http.StatusOK)
	case q.binding == bindingREST:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(q.restError(refusal))
	case isForHTTP(refusal.Reason):
		q.rpcError(refusal).Write(w, status)
	case q.op != nil && q.op.stream:
		q.rpcError(refusal).WriteEvent(w)
	default:
		q.rpcError(refusal).Write(w, http.StatusOK)
	}
}

// isForHTTP reports whether token hooks, proxies and retry loops must see a
// refusal's status. Other JSON-RPC errors go under 200, or clients drop their text.
func isForHTTP(reason receipt.Reason) bool {
	switch reason.HTTPStatus() {
	case http.StatusUnauthorized, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return true
	default:
		return reason == receipt.ResultNotRecorded
	}
}

// challenge follows RFC 6750 section 3.1, which gives no error for no token.
func challenge(reason receipt.Reason) string {
	if reason == receipt.MissingToken {
		return `Bearer realm="waybill"`
	}
	return `Bearer realm="waybill", error="invalid_token", error_description="` + string(reason) + `"`
}

// errorEvent ends a stream that is already open.
func (q *request) errorEvent(refusal *receipt.Refusal) sse.Event {
	if q.binding == bindingJSONRPC {
		return sse.Event{Data: q.rpcError(refusal).Encode()}
	}
	return sse.Event{Type: []byte("error"), Data: q.restError(refusal)}
}

func (q *request) errorInfo(refusal *receipt.Refusal) *errdetails.ErrorInfo {
	metadata := map[string]string{"reason": string(refusal.Reason)}
	if refusal.ReceiptID != "" {
		metadata["receiptId"] = refusal.ReceiptID
	}
	if refusal.RequestID != "" {
		metadata["requestId"] = refusal.RequestID
	}
	return &errdetails.ErrorInfo{Reason: q.kindOf(refusal.Reason).name, Domain: "a2a-protocol.org", Metadata: metadata}
}

func (q *request) errorDetail(refusal *receipt.Refusal) members {
	info := q.errorInfo(refusal)
	return members{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": info.Reason, "domain": info.Domain, "metadata": info.Metadata}
}

func (q *request) rpcError(refusal *receipt.Refusal) jsonrpc.Error {
	var detail any = q.errorDetail(refusal)
	if q.version != version03 {
		detail = elements{detail}
	}
	data, _ := json.Marshal(detail)
	return jsonrpc.Error{ID: q.rpcID, Code: q.kindOf(refusal.Reason).rpcCode, Message: refusal.Error(), Data: data}
}

func (q *request) restError(refusal *receipt.Refusal) []byte {
	kind, detail := q.kindOf(refusal.Reason), q.errorDetail(refusal)
	body := members{"error": members{
		"code": cmp.Or(kind.status, refusal.Reason.HTTPStatus()), "status": kind.grpcCode.String(),
		"message": refusal.Error(), "details": elements{detail},
	}}
	if q.version == version03 {
		// In 0.3 the JavaScript SDK reads these, and a2a-go the form above.
		body["code"], body["message"], body["data"] = kind.rpcCode, refusal.Error(), detail
	}
	text, _ := json.Marshal(body)
	return text
}

// A grpcStatus ends a gRPC call. details is an encoded google.rpc.Status.
type grpcStatus struct {
	code    code.Code
	message string
	details []byte
}

func (q *request) grpcStatus(refusal *receipt.Refusal) grpcStatus {
	s := grpcStatus{code: q.kindOf(refusal.Reason).grpcCode, message: refusal.Error()}
	info, _ := anypb.New(q.errorInfo(refusal))
	details := []*anypb.Any{info}
	if delay := refusal.RetryDelay(); delay > 0 {
		retry, _ := anypb.New(&errdetails.RetryInfo{RetryDelay: durationpb.New(delay)})
		details = append(details, retry)
	}
	s.details, _ = proto.Marshal(&status.Status{Code: int32(s.code), Message: s.message, Details: details})
	return s
}

// readGRPCStatus returns the status in a reply's headers or trailers, if it has one.
func readGRPCStatus(header http.Header) (s grpcStatus, ok bool) {
	number, err := strconv.ParseInt(header.Get("Grpc-Status"), 10, 32)
	s.code, s.message = code.Code(number), header.Get("Grpc-Message")
	if message, err := url.PathUnescape(s.message); err == nil {
		s.message = message
	}
	s.details, _ = base64.RawStdEncoding.DecodeString(strings.TrimRight(header.Get("Grpc-Status-Details-Bin"), "="))
	return s, err == nil
}

// write puts the status among the headers, or with http.TrailerPrefix the trailers.
func (s grpcStatus) write(header http.Header, prefix string) {
	header.Set(prefix+"Grpc-Status", strconv.Itoa(int(s.code)))
	if s.message != "" {
		header.Set(prefix+"Grpc-Message", url.PathEscape(s.message))
	}
	if len(s.details) > 0 {
		header.Set(prefix+"Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(s.details))
	}
}
