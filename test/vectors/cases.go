package main

import (
	"bytes"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

const otherAgent = "https://agents.example.com/billing"

func cases(g *gateway) []testCase {
	return slices.Concat(goodCases(g), cardCases(), tokenCases(g), proofCases(g), bindingCases(g), replayCases(g))
}

func goodCases(g *gateway) []testCase {
	at := func(index, size int64) request { return g.forward(func(h *hop) { h.index, h.size = index, size }) }
	cosigned := g.forward(proof(func(p *waybillv1.Proof) {
		opened := must.Get(note.Open([]byte(p.GetCheckpoint()), note.VerifierList(must.Get(note.NewVerifier(g.logKey)))))
		p.Checkpoint = string(must.Get(note.Sign(opened, newGateway().log)))
	}))
	return []testCase{
		one("a good call", g.forward()),
		one("a lower-case scheme", g.forward().edit("Authorization", "Bearer", "bearer")),
		one("two spaces after the scheme", g.forward().edit("Authorization", "Bearer", "Bearer ")),
		one("the only entry of a log", at(0, 1)),
		one("the last entry of an uneven tree", at(12, 13)),
		one("a checkpoint that another key signed too", cosigned),
		one("a query, an escaped path and no body", g.forward(getTask)),
		one("an entry that had to be deflated", g.forward(padded(4<<10))),
		one("an MCP session", g.forward(inSession)),
		one("a body at the limit", g.forward(func(h *hop) { h.body = strings.Repeat("x", maxBodyBytes) })),
		one("a proxy stripped the audience's path", g.forward().to("/message:send")),
		one("a proxy stripped the whole path", g.forward(func(h *hop) { h.path = "/incident" }).to("/")),
	}
}

func cardCases() []testCase {
	const card = "/.well-known/agent-card.json"
	get := request{Method: http.MethodGet, Headers: map[string]string{}, Code: "public", Status: http.StatusOK}
	post := get
	post.Method, post.Body = http.MethodPost, message
	laden := get.with("Content-Length", strconv.Itoa(len(message)))
	laden.Body = message
	return []testCase{
		one("the card", get.to("/incident"+card)),
		one("the card behind a proxy that strips", get.to(card)),
		one("a POST to the card's path", post.to("/incident"+card).gets("missing_token")),
		one("a path that only ends like the card's", get.to("/incident/tasks"+card).gets("missing_token")),
		one("an MCP stream at the card's path", get.to(card).with("Mcp-Session-Id", "s1").gets("missing_token")),
		one("an MCP stream with no session at the card's path", get.to(card).with("Accept", "application/json, Text/Event-Stream").gets("missing_token")),
		one("a GET with a body at the card's path", laden.to(card).gets("missing_token")),
	}
}

func tokenCases(g *gateway) []testCase {
	bearing := func(token string) request { return g.forward(func(h *hop) { h.token = token }) }
	invalid := func(name, token string) testCase { return one(name, bearing(token).gets("invalid_token")) }
	good, other := strings.Split(g.session(dana, audience, now), "."), strings.Split(g.session(erik, audience, now), ".")
	unsigned := strings.Replace(string(must.Get(base64.RawURLEncoding.DecodeString(good[0]))), "ES256", "none", 1)
	elsewhere := must.Get(token.NewIssuer("https://other.example.com", g.keyring))
	return []testCase{
		one("a direct call that went round the gateway", g.forward().without("Authorization", receipt.ProofHeader, receipt.IDHeader).gets("missing_token")),
		one("another scheme", g.forward().edit("Authorization", "Bearer", "Basic").gets("missing_token")),
		{Name: "no keys", KeysUnavailable: true, Requests: []request{g.forward().gets("keys_unavailable")}},
		invalid("a token that is no JWT", "letmein"),
		invalid("an unsigned token", base64.RawURLEncoding.EncodeToString([]byte(unsigned))+"."+good[1]+"."),
		invalid("a token with changed claims", good[0]+"."+other[1]+"."+good[2]),
		invalid("a token signed with an unknown key", newGateway().session(dana, audience, now)),
		invalid("a gateway token for this audience", must.Get(g.tokens.SignGateway(chainOf(dana), []string{audience}, now)).Token),
		invalid("a token of another issuer", must.Get(elsewhere.SignSession(chainOf(dana), audience, now)).Token),
		invalid("another agent's token", g.session(dana, otherAgent, now)),
		one("an expired token", bearing(g.session(dana, audience, now.Add(-token.SessionLifetime))).gets("token_expired")),
	}
}

func proofCases(g *gateway) []testCase {
	invalid := func(name string, edit func(*waybillv1.Proof)) testCase {
		return one(name, g.forward(proof(edit)).gets("invalid_proof"))
	}
	untrusted := func(name string, change func(*hop)) testCase {
		return one(name, g.forward(change).gets("untrusted_checkpoint"))
	}
	return []testCase{
		one("a missing header", g.forward().without(receipt.ProofHeader).gets("missing_receipt")),
		one("a header that is not base64url", g.forward().with(receipt.ProofHeader, "not base64!").gets("malformed_proof")),
		one("a header that is no proof", g.forward().with(receipt.ProofHeader, "_____w").gets("malformed_proof")),
		one("a header over the limit", g.forward().with(receipt.ProofHeader, strings.Repeat("CgEA", 1025)).gets("malformed_proof")),
		one("an entry that inflates past the limit", g.forward(padded(16<<10)).gets("malformed_proof")),
		one("a deflated entry that is cut short", g.forward(proof(func(p *waybillv1.Proof) { p.DeflatedEntry = []byte{1, 2, 0, ^byte(2), 0xff, 'x'} })).gets("malformed_proof")),
		untrusted("a forged checkpoint", func(h *hop) { h.signer = newGateway().log }),
		untrusted("a checkpoint with a changed size", proof(func(p *waybillv1.Proof) { p.Checkpoint = strings.Replace(p.GetCheckpoint(), "\n11\n", "\n12\n", 1) })),
		untrusted("a checkpoint of another log", proof(func(p *waybillv1.Proof) {
			text, _, _ := strings.Cut(strings.TrimPrefix(p.GetCheckpoint(), logName), "\n\n")
			p.Checkpoint = string(must.Get(note.Sign(&note.Note{Text: "other.example.com/log" + text + "\n"}, g.log)))
		})),
		untrusted("a signature that is not plain base64", proof(func(p *waybillv1.Proof) { p.Checkpoint = strings.TrimSuffix(p.GetCheckpoint(), "\n") + "!\n" })),
		untrusted("no checkpoint", proof(func(p *waybillv1.Proof) { p.Checkpoint = "" })),
		invalid("a bad proof", func(p *waybillv1.Proof) { p.Path[0] ^= 1 }),
		invalid("a path that is a hash short", func(p *waybillv1.Proof) { p.Path = p.GetPath()[:len(p.GetPath())-tlog.HashSize] }),
		invalid("a path that is a hash long", func(p *waybillv1.Proof) { p.Path = append(p.Path, make([]byte, tlog.HashSize)...) }),
		invalid("a path with a stray byte", func(p *waybillv1.Proof) { p.Path = append(p.Path, 0) }),
		invalid("a changed receipt", func(p *waybillv1.Proof) { p.Entry = bytes.ReplaceAll(p.GetEntry(), []byte("dana"), []byte("erik")) }),
		one("an entry that is no receipt", g.forward(func(h *hop) { h.record = receipt.ResultRecord }).gets("invalid_proof")),
		one("a denial", g.forward(logged(func(r *waybillv1.Receipt) {
			r.Outcome, r.Reason, r.Dispatch, r.DispatchDigest = receipt.Deny, string(receipt.NoMatchingPolicy), nil, ""
		})).gets("denied")),
		one("an expired receipt", g.forward(func(h *hop) { h.decided = now.Add(-receipt.Lifetime) }).gets("receipt_expired")),
	}
}

func bindingCases(g *gateway) []testCase {
	put, changed, emptied := g.forward(), g.forward(), g.forward()
	put.Method, changed.Body, emptied.Body = http.MethodPut, strings.Replace(message, "Read", "Shut", 1), ""
	return []testCase{
		one("another agent's receipt", g.forward(func(h *hop) { h.audience = otherAgent }).gets("audience_mismatch")),
		one("a receipt that dispatched nothing", g.forward(logged(func(r *waybillv1.Receipt) { r.Operation, r.Dispatch = receipt.Authorize, nil })).gets("audience_mismatch")),
		one("another session's receipt", g.forward().with("Authorization", "Bearer "+g.session(erik, audience, now)).gets("token_mismatch")),
		one("another method", put.gets("method_mismatch")),
		one("another path", g.forward().to("/incident/message:stream").gets("path_mismatch")),
		one("a path escaped another way", g.forward().to("/incident/message%3Asend").gets("path_mismatch")),
		one("a path stripped too far", g.forward(func(h *hop) { h.path = "/incident/v1/message:send" }).to("/message:send").gets("path_mismatch")),
		one("an added query", g.forward().to("/incident/message:send?tenant=other").gets("query_mismatch")),
		one("a changed query", g.forward(getTask).to("/incident/tasks/a%2Fb?historyLength=9").gets("query_mismatch")),
		one("a dropped query", g.forward(getTask).to("/incident/tasks/a%2Fb").gets("query_mismatch")),
		one("an added MCP session", g.forward().with("Mcp-Session-Id", "s2").gets("mcp_session_mismatch")),
		one("another MCP session", g.forward(inSession).with("Mcp-Session-Id", "s2").gets("mcp_session_mismatch")),
		one("a dropped MCP session", g.forward(inSession).without("Mcp-Session-Id").gets("mcp_session_mismatch")),
		one("a body over the limit", g.forward(func(h *hop) { h.body = strings.Repeat("x", maxBodyBytes+1) }).gets("body_too_large")),
		one("a changed body", changed.gets("body_mismatch")),
		one("a dropped body", emptied.gets("body_mismatch")),
	}
}

func replayCases(g *gateway) []testCase {
	first := g.forward()
	spoiled, late := first, first
	spoiled.Body, late.After = "{}", 60
	fresh := g.forward(func(h *hop) { h.decided = now.Add(time.Minute) })
	fresh.After = 61
	return []testCase{
		one("a replay", first, first.gets("replayed"), late.gets("receipt_expired")),
		one("a replay after the clock is set back", first, fresh, first.gets("receipt_expired")),
		one("a bad request does not use up its receipt", spoiled.gets("body_mismatch"), first),
		one("a full replay memory", first, g.forward(), g.forward().gets("replay_memory_full"), first.gets("replayed"), fresh),
	}
}

func one(name string, requests ...request) testCase { return testCase{Name: name, Requests: requests} }

func getTask(h *hop) {
	h.method, h.path, h.query, h.body = http.MethodGet, "/incident/tasks/a%2Fb", "historyLength=2&x=a%20b", ""
}

func inSession(h *hop) { h.mcpSession = "s1" }

func padded(size int) func(*hop) {
	return logged(func(r *waybillv1.Receipt) { r.Replica = strings.Repeat("x", size) })
}

func logged(edit func(*waybillv1.Receipt)) func(*hop) { return func(h *hop) { h.editReceipt = edit } }

func proof(edit func(*waybillv1.Proof)) func(*hop) { return func(h *hop) { h.editProof = edit } }

func (r request) to(target string) request {
	r.Target = target
	return r
}

func (r request) with(header, value string) request {
	r.Headers = maps.Clone(r.Headers)
	r.Headers[header] = value
	return r
}

func (r request) edit(header, from, to string) request {
	return r.with(header, strings.Replace(r.Headers[header], from, to, 1))
}

func (r request) without(headers ...string) request {
	r.Headers = maps.Clone(r.Headers)
	maps.DeleteFunc(r.Headers, func(name, _ string) bool { return slices.Contains(headers, name) })
	return r
}

// gets returns the request expecting a refusal.
func (r request) gets(code string) request {
	r.Code, r.Verified = code, nil
	switch code {
	case "missing_token", "invalid_token", "token_expired":
		r.Status = http.StatusUnauthorized
	case "keys_unavailable":
		r.Status = http.StatusInternalServerError
	case "body_too_large":
		r.Status = http.StatusRequestEntityTooLarge
	case "replay_memory_full":
		r.Status = http.StatusTooManyRequests
	default:
		r.Status = http.StatusForbidden
	}
	return r
}
