// Package jsonrpc reads JSON bodies and the JSON-RPC 2.0 envelopes in them, and
// writes JSON-RPC errors. Its own errors are *receipt.Refusal.
package jsonrpc

import (
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// A Message is one request, notification or response.
type Message struct {
	// Doc is nil if the body was not JSON.
	Doc *strictjson.Document
	// ID is the id as it was written, or nil if there was none.
	ID []byte
	// Method is empty in a response.
	Method string
	Params strictjson.Value
	// A response has one of Result and Error.
	Result, Error strictjson.Value
}

// Parse reads one envelope, and refuses a batch. Errors are for the given reason,
// and come with as much of the message as was read, so that a reply can echo its id.
func Parse(body []byte, reason receipt.Reason) (Message, error) {
	doc, err := strictjson.Parse(body, reason)
	if err != nil {
		return Message{}, err
	}
	m, root := Message{Doc: doc}, doc.Root()
	if root.Kind() == strictjson.Array {
		return m, receipt.Refuse(reason, "JSON-RPC batches are not supported: send one message at a time")
	}
	switch id := root.Get("id"); id.Kind() {
	case strictjson.Absent, strictjson.Null, strictjson.String, strictjson.Number:
		m.ID = id.Raw()
	default:
		return m, receipt.Refuse(reason, `"id" must be a string or a number`)
	}
	version, method := root.Get("jsonrpc").Text(), root.Get("method")
	m.Method, m.Params = method.Text(), root.Get("params")
	m.Result, m.Error = root.Get("result"), root.Get("error")
	failed := m.Error.Expect(strictjson.Object)
	// Some servers write the half of a response that does not apply as null.
	answered := m.Result.Exists() || m.Result.Kind() == strictjson.Null && !failed

	switch {
	case doc.Err() != nil:
		return m, doc.Err()
	case version != "2.0":
		return m, receipt.Refuse(reason, `"jsonrpc" must be "2.0"`)
	case m.Method != "" && !answered && !failed:
		return m, nil
	case method.Kind() == strictjson.Absent && answered != failed:
		return m, nil
	default:
		return m, receipt.Refuse(reason, `a JSON-RPC message has exactly one of "method", "result" and "error"`)
	}
}

// HasID reports whether the message has an id other than null.
func (m Message) HasID() bool {
	return m.ID != nil && string(m.ID) != "null"
}
