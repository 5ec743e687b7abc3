package mcp

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	revisionHeader  = "Mcp-Protocol-Version"
	sessionHeader   = "Mcp-Session-Id"
	lastEventHeader = "Last-Event-Id"

	// From statelessRevision on, these repeat parts of the body.
	methodHeader = "Mcp-Method"
	nameHeader   = "Mcp-Name"
	paramPrefix  = "Mcp-Param-"

	statelessRevision = "2026-07-28"
)

// revisions are those whose requests the gateway can decide. The last predates
// Streamable HTTP, but older servers still negotiate it there.
var revisions = []string{statelessRevision, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

func isStateless(header http.Header) bool {
	return header.Get(revisionHeader) >= statelessRevision
}

// readHeaders picks the headers that go upstream, once the body has been read.
// claimed is the revision that the body names, if it names one.
//
// Decisions never rest on a header. But a proxy behind the gateway may route by
// one, so any that is sent must agree with the body.
func (c *call) readHeaders(claimed string) error {
	c.header = make(http.Header, 8)
	stateless := isStateless(c.r.Header)
	for name, values := range c.r.Header {
		switch name {
		case "Accept":
			c.header[name] = values
			continue
		case revisionHeader, sessionHeader, lastEventHeader, methodHeader, nameHeader:
		default:
			// Only the server knows which argument one of these repeats, and only in
			// the stateless revision does it check.
			if !stateless || !strings.HasPrefix(name, paramPrefix) {
				continue
			}
		}
		if len(values) > 1 {
			return c.mismatch("send one %s header", name)
		}
		if values[0] != "" || strings.HasPrefix(name, paramPrefix) {
			c.header[name] = values
		}
	}
	if c.r.Method == http.MethodPost {
		c.header["Content-Type"] = []string{"application/json"}
	}

	revision := c.header.Get(revisionHeader)
	switch method, name := c.header[methodHeader], c.header[nameHeader]; {
	case claimed != "" && claimed != revision:
		return c.mismatch("the %s header must be the revision in _meta", revisionHeader)
	case method != nil && method[0] != c.hop.Operation:
		return c.mismatch("the %s header must be the body's method", methodHeader)
	case name != nil && !repeats(name[0], c.name):
		return c.mismatch("the %s header must be the body's name, uri or taskId", nameHeader)
	case revision != "" && !c.method.negotiates && !slices.Contains(revisions, revision):
		c.wording.code = codeUnsupportedRevision
		c.wording.data, _ = json.Marshal(map[string]any{"supported": revisions, "requested": revision})
		return receipt.Refuse(receipt.UnsupportedVersion, "the gateway knows the revisions %s", strings.Join(revisions, ", "))
	}
	return nil
}

func (c *call) mismatch(format, header string) error {
	c.wording.code = codeHeaderMismatch
	return receipt.Refuse(receipt.MalformedRequest, format, header)
}

// repeats reports whether a header's value, which may be in MCP's base64 form, is text.
func repeats(value, text string) bool {
	encoded, opens := strings.CutPrefix(value, "=?base64?")
	encoded, closes := strings.CutSuffix(encoded, "?=")
	if opens && closes {
		return encoded == base64.StdEncoding.EncodeToString([]byte(text))
	}
	return value == text
}
