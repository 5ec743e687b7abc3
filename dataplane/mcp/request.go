package mcp

import (
	"cmp"
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// The keys of a request's _meta that the gateway reads.
	revisionKey    = "io.modelcontextprotocol/protocolVersion"
	relatedTaskKey = "io.modelcontextprotocol/related-task"

	// operationResponse is the operation of a client's answer to a server's request.
	// That of a GET or a DELETE is the HTTP method.
	operationResponse = "response"

	allowedMethods = "GET, POST, DELETE"
)

var errUnknownMethod = receipt.Refuse(receipt.UnsupportedOperation, "the gateway knows no such method in this revision, so it cannot decide it")

// read fills in the call from its request, as far as that is understood.
func (c *call) read() (err error) {
	c.hop.ReachOnly, c.hop.Operation = true, c.r.Method
	if c.hop.Body, err = jsonrpc.ReadBody(c.r, c.gate.MaxBodyBytes()); err != nil {
		return err
	}
	switch c.r.Method {
	case http.MethodPost:
		return c.readMessage()
	case http.MethodGet, http.MethodDelete:
		if len(c.hop.Body) > 0 {
			return receipt.Refuse(receipt.MalformedRequest, "a %s has no body", c.r.Method)
		}
		c.method.standing = c.r.Method == http.MethodGet
		return c.readHeaders("")
	default:
		c.w.Header().Set("Allow", allowedMethods)
		c.wording.status = http.StatusMethodNotAllowed
		return receipt.Refuse(receipt.UnsupportedOperation, "an MCP endpoint takes %s", allowedMethods)
	}
}

func (c *call) readMessage() error {
	message, err := jsonrpc.Parse(c.hop.Body, receipt.MalformedRequest)
	if message.Method != "" {
		c.hop.Operation = message.Method
		if message.HasID() {
			c.id = message.ID
		}
	}
	if err != nil {
		if message.Doc == nil {
			c.wording.code = jsonrpc.CodeParseError
		}
		return err
	}
	if message.Method == "" {
		c.hop.Operation = operationResponse
		return c.readHeaders("")
	}

	var known bool
	switch c.method, known = methods[message.Method]; {
	case isStateless(c.r.Header) && (!known || c.method.retired):
		c.wording.status = http.StatusNotFound
		return errUnknownMethod
	case !known:
		c.wording.status = c.answerStatus()
		return errUnknownMethod
	case c.method.notification && message.ID != nil:
		return receipt.Refuse(receipt.MalformedRequest, "%s is a notification, and takes no id", message.Method)
	case !c.method.notification && c.id == nil:
		return receipt.Refuse(receipt.MalformedRequest, "%s is a request, and needs an id", message.Method)
	}

	c.doc = message.Doc
	meta := message.Params.Get("_meta")
	revision := meta.Get(revisionKey).Text()
	err = c.readParams(message.Params, meta)
	if err = cmp.Or(message.Doc.Err(), err); err != nil {
		c.wording.code = jsonrpc.CodeInvalidParams
		return err
	}
	return c.readHeaders(revision)
}

func (c *call) readParams(params, meta strictjson.Value) error {
	if c.method.repeatable {
		c.params, c.hop.Retry = params, c
	}
	if c.method.read != nil {
		if err := c.method.read(c, params); err != nil {
			return err
		}
	}
	// A server may queue its answer to a request with the task that it relates to.
	if related := meta.Get(relatedTaskKey); related.Exists() && c.id != nil {
		return c.needTask(related.Get("taskId").Text())
	}
	return nil
}
