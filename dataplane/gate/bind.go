package gate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"net/http"
	"time"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// sessionMargin is the least life that a session token has left when it is sent,
// unless its chain ends sooner.
const sessionMargin = 2 * receipt.Lifetime

// A session is a session token, reused by every call along one path to one upstream.
type session struct {
	authorization string
	hash          []byte
	expiry        time.Time
	issuer        *token.Issuer
}

type sessionKey struct {
	path     [sha256.Size]byte
	audience string
}

// bind gives the upstream request its credential, and ties the receipt to that
// exact request.
func (p *Pass) bind(ctx context.Context, received []byte) error {
	r, request := p.docket.receipt, p.request
	if request.Header == nil {
		request.Header = http.Header{}
	}
	request.Header[receipt.IDHeader] = []string{r.GetId()}
	if p.docket.traceparent != "" {
		request.Header["Traceparent"] = []string{p.docket.traceparent}
	}

	r.DispatchDigest = r.GetRequestDigest()
	if !bytes.Equal(request.Body, received) {
		r.DispatchDigest = receipt.Digest(request.Body)
	}
	r.Dispatch = &waybillv1.Dispatch{
		Audience:       p.docket.conceal(p.route.Audience),
		Method:         request.Method,
		Path:           cmp.Or(request.URL.EscapedPath(), "/"),
		QueryHash:      receipt.Hash(request.URL.RawQuery),
		McpSessionHash: receipt.Hash(request.Header.Get("Mcp-Session-Id")),
	}

	if source := p.route.Credential; source != nil {
		if source.Personal != nil {
			return p.bindPersonal(ctx)
		}
		var err error
		signed := &http.Request{Method: request.Method, URL: request.URL, Host: p.route.Client.Host(request.URL), Header: request.Header}
		p.secrets, err = source.Authorize(ctx, signed, request.Body)
		return err
	}
	session, err := p.gate.session(p.docket, p.route.Audience)
	if err != nil {
		return err
	}
	request.Header["Authorization"] = []string{session.authorization}
	r.Dispatch.Audience, r.Dispatch.SessionTokenHash = p.route.Audience, session.hash
	return nil
}

func (g *Gate) session(d *docket, audience string) (*session, error) {
	key, end := sessionKey{d.party.path, audience}, d.party.chain.End
	if known, ok := g.sessions.GetIfPresent(key); ok && known.issuer == d.snapshot.Tokens && !known.expiry.After(end) {
		if known.expiry.Sub(d.now) >= sessionMargin || known.expiry.Unix() == end.Unix() {
			return known, nil
		}
	}
	signed, err := d.snapshot.Tokens.SignSession(d.party.chain, audience, d.now)
	if err != nil {
		return nil, err
	}
	fresh := &session{authorization: "Bearer " + signed.Token, hash: receipt.Hash(signed.Token), expiry: signed.Expiry, issuer: d.snapshot.Tokens}
	g.sessions.Set(key, fresh)
	return fresh, nil
}
