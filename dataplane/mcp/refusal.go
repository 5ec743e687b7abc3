package mcp

import (
	"cmp"
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// MCP's own error codes.
const (
	codeHeaderMismatch      = -32020
	codeUnsupportedRevision = -32022
)

// A wording is the form that MCP prescribes for one refusal. What it leaves zero
// follows from the reason.
type wording struct {
	status, code int
	data         []byte
	// plain is for a lost session. Given a JSON-RPC error with its 404, the Go SDK
	// fails the one call and never learns that it must start again.
	plain bool
}

// answerStatus is the status of an error that answers the message itself. Only
// under 200 does every SDK show a request's error, and not take it for a call to sign in.
func (c *call) answerStatus() int {
	if c.id == nil {
		return 0
	}
	return http.StatusOK
}

func (c *call) refuse(refusal *receipt.Refusal) {
	header, status := c.w.Header(), refusal.Reason.HTTPStatus()
	header.Set("Cache-Control", "no-store")
	if refusal.ReceiptID != "" {
		header.Set(receipt.IDHeader, refusal.ReceiptID)
	}
	form := c.wording
	switch {
	case c.foreign && status < http.StatusInternalServerError:
		form = wording{status: http.StatusForbidden}
	case status == http.StatusUnauthorized:
		header.Set("WWW-Authenticate", c.challenge(refusal.Reason))
		form = wording{}
	case refusal.RetryDelay() > 0:
		refusal.SetRetryAfter(header)
		form = wording{}
	case status == http.StatusForbidden:
		form = wording{status: c.answerStatus()}
	case refusal.Reason == receipt.NotOwner && !form.plain:
		form = wording{status: c.answerStatus(), code: jsonrpc.CodeInvalidParams}
	}

	if status = cmp.Or(form.status, status); form.plain {
		http.Error(c.w, refusal.Error(), status)
		return
	}
	c.failure(refusal, form).Write(c.w, status)
}

// failure returns the JSON-RPC error for a refusal. Its message says everything,
// since that is the one field that every SDK shows.
func (c *call) failure(refusal *receipt.Refusal, form wording) jsonrpc.Error {
	if form.data == nil {
		form.data = append([]byte(`{"reason":`), strictjson.Quote(string(refusal.Reason))...)
		if refusal.ReceiptID != "" {
			form.data = append(append(form.data, `,"receiptId":`...), strictjson.Quote(refusal.ReceiptID)...)
		}
		if refusal.RequestID != "" {
			form.data = append(append(form.data, `,"requestId":`...), strictjson.Quote(refusal.RequestID)...)
		}
		if refusal.ConnectURL != "" {
			form.data = append(append(form.data, `,"connectUrl":`...), strictjson.Quote(refusal.ConnectURL)...)
		}
		form.data = append(form.data, '}')
	}
	return jsonrpc.Error{ID: c.id, Code: cmp.Or(form.code, jsonrpc.Code(refusal.Reason)), Message: refusal.Error(), Data: form.data}
}
