package gate

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	"github.com/waybill-gateway/waybill/dataplane/jsonrpc"
	"github.com/waybill-gateway/waybill/dataplane/token"
)

// ReadReply reads, closes and scrubs a response that is not a stream.
func (p *Pass) ReadReply(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	if f, ok := response.Body.(*flight); ok && response.ContentLength <= p.gate.config.MaxBodyBytes {
		if err := f.pay(f.meter.Expect(response.ContentLength)); err != nil {
			return nil, err
		}
	}
	reply, err := jsonrpc.ReadReply(response.Body, response.ContentLength, p.gate.config.MaxBodyBytes)
	p.Scrub(reply)
	return reply, err
}

// Scrub overwrites, in place, the credentials that an upstream may have echoed.
func (p *Pass) Scrub(reply []byte) {
	token.Scrub(reply)
	for _, secret := range p.secrets {
		for _, spelling := range spellings(secret) {
			for rest, at := reply, bytes.Index(reply, spelling); at >= 0; at = bytes.Index(rest, spelling) {
				rest = rest[at+copy(rest[at:], bytes.Repeat([]byte{'*'}, len(spelling))):]
			}
		}
	}
}

// ScrubText is Scrub for a header's value.
func (p *Pass) ScrubText(text string) string {
	if text == "" {
		return ""
	}
	data := []byte(text)
	p.Scrub(data)
	return string(data)
}

// spellings returns a secret as it is, as a URL holds it, and as JSON encoders write it.
func spellings(secret string) [][]byte {
	if secret == "" {
		return nil
	}
	forms := [][]byte{[]byte(secret), []byte(url.QueryEscape(secret))}
	for _, escapeHTML := range []bool{false, true} {
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(escapeHTML)
		_ = encoder.Encode(secret)
		escaped := quoted.Bytes()[1 : quoted.Len()-len("\"\n")]
		forms = append(forms, escaped, bytes.ReplaceAll(escaped, []byte("/"), []byte(`\/`)), bytes.ReplaceAll(escaped, []byte("+"), []byte(`\u002B`)))
	}
	return slices.CompactFunc(forms, bytes.Equal)
}
