package mcp

import (
	"crypto/hmac"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const macBytes = 16

// A sealer ties the ids that one server hands out to one subject and actor, so
// that any replica can tell whose they are. A sealed id is a MAC, a dot and the id.
//
// Event ids are sealed as well as session ids, because a server may replay a
// stream to whoever names one of its events, in any session or none.
type sealer struct {
	tokens                  *token.Issuer
	server, audience, owner string
}

// seal returns id as the caller must send it back: in that header, and in that session.
func (s sealer) seal(header, session, id string) string {
	mac := s.tokens.Secret("mcp-id", s.server, s.audience, s.owner, header, session, id)
	return base64.RawURLEncoding.EncodeToString(mac[:macBytes]) + "." + id
}

// open puts the upstream's own id in place of the sealed one in a header, and
// returns it. A header that is absent gives "".
func (s sealer) open(headers http.Header, header, session string) (string, error) {
	values := headers[header]
	if values == nil {
		return "", nil
	}
	_, id, _ := strings.Cut(values[0], ".")
	if !hmac.Equal([]byte(values[0]), []byte(s.seal(header, session, id))) {
		return "", receipt.Refuse(receipt.NotOwner, "the %s is not this caller's; start a new session", header)
	}
	headers[header] = []string{id}
	return id, nil
}
