package waybill

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/mod/sumdb/note"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	sessionTokenType = "waybill-session+jwt"
	maxTokenBytes    = 16 << 10
)

// A Request is what a guard checks, for servers that [Guard.Handler] does not fit.
type Request struct {
	// Path and Query are escaped as they were sent.
	Method, Path, Query string
	Header              http.Header
	// ReadBody returns the body's bytes as they were sent, and need read no more
	// than limit. It is called only once all else has been proved.
	ReadBody func(limit int64) ([]byte, error)
}

// header joins a header's values, so that one sent twice fails its check.
func (r Request) header(name string) string { return strings.Join(r.Header.Values(name), ", ") }

// Check returns the hop that a request is, or why it must be refused. A request
// passes only once.
func (g *Guard) Check(ctx context.Context, request Request) (*Hop, *Refusal) {
	scheme, token, _ := strings.Cut(request.header("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, unauthorized("missing_token", "call this service through its gateway")
	}
	sessionID, logKey, refusal := g.checkToken(ctx, token)
	if refusal != nil {
		return nil, refusal
	}
	proof := request.header(receipt.ProofHeader)
	r, refusal := g.checkProof(proof, logKey)
	if refusal == nil {
		refusal = g.checkBinding(request, token, r)
	}
	if refusal == nil {
		refusal = g.replays.remember(r.GetId(), r.GetExpireTime().AsTime())
	}
	if refusal != nil {
		return nil, refusal
	}
	return g.newHop(r, sessionID, token, proof), nil
}

// checkToken returns a session token's subject, and the log's key.
func (g *Guard) checkToken(ctx context.Context, token string) (string, note.Verifier, *Refusal) {
	var parsed *jwt.JSONWebToken
	var header jose.Header
	if len(token) <= maxTokenBytes {
		if parsed, _ = jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256}); parsed != nil {
			header = parsed.Headers[0]
		}
	}
	keys := g.keys.get(ctx, header.KeyID)
	if keys == nil {
		return "", nil, &Refusal{"keys_unavailable", "the guard cannot fetch the gateway's keys", http.StatusInternalServerError}
	}
	var claims jwt.Claims
	var refusal *Refusal
	switch key := keys.tokens.Key(header.KeyID); {
	case parsed == nil || len(key) == 0 || parsed.Claims(key[0], &claims) != nil:
		refusal = unauthorized("invalid_token", "the token is not signed by the gateway")
	case header.ExtraHeaders[jose.HeaderType] != sessionTokenType:
		refusal = unauthorized("invalid_token", "the token is not a session token")
	case claims.Issuer != g.config.GatewayURL:
		refusal = unauthorized("invalid_token", "the token's issuer is not the guard's gateway URL")
	case !claims.Audience.Contains(g.config.Audience):
		refusal = unauthorized("invalid_token", "the token is not for the guard's audience")
	case !g.config.Now().Before(claims.Expiry.Time()):
		refusal = unauthorized("token_expired", "the token has expired")
	}
	return claims.Subject, keys.log, refusal
}

// checkProof returns the receipt in a header, if it is a live allow in the log.
func (g *Guard) checkProof(header string, logKey note.Verifier) (*waybillv1.Receipt, *Refusal) {
	if header == "" {
		return nil, forbidden("missing_receipt", "the request has no "+receipt.ProofHeader)
	}
	proof, err := receipt.DecodeProof(header)
	if err != nil {
		return nil, forbidden("malformed_proof", receipt.ProofHeader+" is unreadable")
	}
	entry, err := receipt.VerifyProof(proof, logKey)
	if err != nil {
		if _, err := receipt.OpenCheckpoint(proof.GetCheckpoint(), logKey); err != nil {
			return nil, forbidden("untrusted_checkpoint", "the checkpoint is not signed by the log's key")
		}
	}
	switch r := entry.GetReceipt(); {
	case r == nil:
		return nil, forbidden("invalid_proof", "the proof does not show a receipt to be in the log")
	case r.GetOutcome() != receipt.Allow:
		return nil, forbidden("denied", "the receipt is of a denial")
	case !g.config.Now().Before(r.GetExpireTime().AsTime()):
		return nil, expired()
	default:
		return r, nil
	}
}

// checkBinding refuses a request other than the one that a receipt was made for.
func (g *Guard) checkBinding(request Request, token string, r *waybillv1.Receipt) *Refusal {
	switch sent := r.GetDispatch(); {
	case sent.GetAudience() != g.config.Audience:
		return forbidden("audience_mismatch", "the receipt is not for this service")
	case !bytes.Equal(sent.GetSessionTokenHash(), receipt.Hash(token)):
		return forbidden("token_mismatch", "the receipt is for another session token")
	case sent.GetMethod() != request.Method:
		return forbidden("method_mismatch", "the receipt is for another method")
	case !g.isPath(request.Path, sent.GetPath()):
		return forbidden("path_mismatch", "the receipt is for another path")
	case !bytes.Equal(sent.GetQueryHash(), receipt.Hash(request.Query)):
		return forbidden("query_mismatch", "the receipt is for another query")
	case !bytes.Equal(sent.GetMcpSessionHash(), receipt.Hash(request.header(mcpSessionHeader))):
		return forbidden("mcp_session_mismatch", "the receipt is for another MCP session")
	}
	body, err := request.ReadBody(g.config.MaxBodyBytes)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || int64(len(body)) > g.config.MaxBodyBytes {
		return &Refusal{"body_too_large", "the body is over the guard's limit", http.StatusRequestEntityTooLarge}
	}
	if err != nil || receipt.Digest(body) != r.GetDispatchDigest() {
		return forbidden("body_mismatch", "the receipt is for another body")
	}
	return nil
}

func unauthorized(code, description string) *Refusal {
	return &Refusal{code, description, http.StatusUnauthorized}
}

func forbidden(code, description string) *Refusal {
	return &Refusal{code, description, http.StatusForbidden}
}

func expired() *Refusal { return forbidden("receipt_expired", "the receipt has expired") }
