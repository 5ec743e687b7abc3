package snapshot

import (
	"encoding/hex"
	"net/url"

	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/codeflow"
)

// ConnectLink returns where a person connects their account to an MCP server. It is
// no secret: it names the person, who must then sign in.
func (s *Snapshot) ConnectLink(server string, person *chain.Principal) string {
	query := url.Values{"for": {s.Addressee(server, person.Identity)}}
	if _, err := s.Providers.Login(person.Provider); err == nil {
		query.Set("provider", person.Provider)
	}
	return s.URL + codeflow.ConnectionsPath + server + "?" + query.Encode()
}

// Addressee returns the name by which a server's link knows a person.
func (s *Snapshot) Addressee(server string, person chain.Identity) string {
	return hex.EncodeToString(s.Tokens.MAC("connect link", server, person.Issuer, person.Subject)[:16])
}
