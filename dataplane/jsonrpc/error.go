package jsonrpc

import (
	"net/http"
	"strconv"

	"github.com/waybill-gateway/waybill/dataplane/sse"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// The codes of JSON-RPC 2.0, then those that a2a-go uses for what no
// specification gives a code.
const (
	CodeParseError     = -32700
	CodeInvalidRequest = -32600
	CodeMethodNotFound = -32601
	CodeInvalidParams  = -32602
	CodeInternalError  = -32603

	CodeUnauthenticated = -31401
	CodeDenied          = -31403
)

// Code returns the code for a reason, where the protocol has no better one.
func Code(reason receipt.Reason) int {
	switch status := reason.HTTPStatus(); {
	case reason == receipt.UnsupportedOperation:
		return CodeMethodNotFound
	case status == http.StatusUnauthorized:
		return CodeUnauthenticated
	case status == http.StatusForbidden:
		return CodeDenied
	case status >= http.StatusInternalServerError:
		return CodeInternalError
	default:
		return CodeInvalidRequest
	}
}

// An Error is an error response.
type Error struct {
	// ID is the request's, as Message holds it. Nil is written as null.
	ID      []byte
	Code    int
	Message string
	// Data is valid JSON, or nil.
	Data []byte
}

// Encode returns the whole response.
func (e Error) Encode() []byte {
	out := []byte(`{"jsonrpc":"2.0","id":`)
	if e.ID == nil {
		out = append(out, "null"...)
	}
	out = append(append(out, e.ID...), `,"error":{"code":`...)
	out = append(strconv.AppendInt(out, int64(e.Code), 10), `,"message":`...)
	out = append(out, strictjson.Quote(e.Message)...)
	if e.Data != nil {
		out = append(append(out, `,"data":`...), e.Data...)
	}
	return append(out, "}}"...)
}

// Write answers with the error as a JSON body.
func (e Error) Write(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	sse.WriteWhole(w, e.Encode())
}

// WriteEvent answers with a stream whose only event is the error.
func (e Error) WriteEvent(w http.ResponseWriter) {
	stream := sse.Open(w, sse.Options{})
	defer stream.Close()
	_ = stream.Send(sse.Event{Data: e.Encode()})
}
