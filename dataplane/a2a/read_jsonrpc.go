package a2a

import (
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// readJSONRPC reads a POST to an agent's base URL.
func (q *request) readJSONRPC(r *http.Request, limit int64) error {
	if err := q.readBody(r, limit); err != nil {
		return err
	}
	if r.Method != http.MethodPost {
		return receipt.Refuse(receipt.UnsupportedOperation, "JSON-RPC takes only POST")
	}
	envelope, err := jsonrpc.Parse(q.body, receipt.MalformedRequest)
	q.doc, q.params, q.rpcID = envelope.Doc, envelope.Params, envelope.ID
	if q.doc != nil {
		q.malformed = invalidRequest
	}
	if err != nil {
		return err
	}
	if envelope.Method == "" {
		return malformed(`"method" is required`)
	}
	op, version := operationNamed(envelope.Method)
	if op == nil {
		return receipt.Refuse(receipt.UnsupportedOperation, "%.64q is not an A2A method", envelope.Method)
	}
	q.op, q.version = op, version
	if !envelope.HasID() {
		return malformed(`"id" is required: A2A has no notifications`)
	}
	query, err := readQuery(r.URL.RawQuery, nil)
	if err != nil {
		return err
	}
	return q.readCall(r.Header, query.Get(versionParameter))
}

// readBody reads a body that is to be parsed as JSON.
func (q *request) readBody(r *http.Request, limit int64) (err error) {
	q.body, err = jsonrpc.ReadBody(r, limit)
	switch {
	case err == nil:
		q.malformed = parseError
	case q.body != nil:
		q.malformed = contentTypeNotSupported
	}
	return err
}
