package mcp

import (
	"crypto/cipher"
	"encoding/base64"

	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/strictjson"
	"github.com/waybill-gateway/waybill/internal/aead"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// The SDKs make a list's cursor of the name or id of a page's last entry, which may
// be one that the caller is not shown. So callers get cursors encrypted.

func readList(c *call, params strictjson.Value) error {
	if cursor := params.Get("cursor"); cursor.Text() != "" {
		c.cursor = cursor
	}
	return nil
}

// upstreamBody returns the request's body with the server's own cursor in it.
func (c *call) upstreamBody(seal sealer) ([]byte, error) {
	if !c.cursor.Exists() {
		return c.hop.Body, nil
	}
	encrypted, _ := base64.RawURLEncoding.DecodeString(c.cursor.Text())
	cursor, err := seal.cursorCipher().Open(nil, nil, encrypted, nil)
	if err != nil {
		c.wording = wording{status: c.answerStatus(), code: jsonrpc.CodeInvalidParams}
		return nil, receipt.Refuse(receipt.MalformedRequest, "the cursor is not one that this caller was given")
	}
	c.doc.Revert()
	c.cursor.Replace(cursor)
	return c.doc.Bytes()
}

// hideCursor encrypts a result's cursor, unless it is empty.
func (c *call) hideCursor(cursor strictjson.Value) {
	if cursor.Text() != "" {
		encrypted := c.sealer(c.pass.Snapshot(), c.pass.Route()).cursorCipher().Seal(nil, nil, cursor.Raw(), nil)
		cursor.Replace(strictjson.Quote(base64.RawURLEncoding.EncodeToString(encrypted)))
	}
}

func (s sealer) cursorCipher() cipher.AEAD {
	return aead.New(aead.Key(s.tokens.Secret("mcp-cursor", s.server, s.audience, s.owner)))
}
