package a2a_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2acrypto"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/go-jose/go-jose/v4"

	"github.com/waybill-gateway/waybill/dataplane/a2a"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

const cardPath = "/.well-known/agent-card.json"

func (f *fixture) card() response {
	f.t.Helper()
	return f.do("GET", cardPath, "", "Authorization", "")
}

func (f *fixture) serveCard(handler http.HandlerFunc) {
	f.agent.change(func() { f.agent.serveCard = handler })
}

func TestTheCardIsTheGateways(t *testing.T) {
	f := setUp(t)
	f.agent.declare(f.delegation("echo"), sdk.AgentExtension{URI: "urn:kept"}, sdk.AgentExtension{URI: a2a.GuardExtension, Required: true})
	f.agent.change(func() {
		f.agent.card.SecuritySchemes = sdk.NamedSecuritySchemes{"theirs": sdk.OpenIDConnectSecurityScheme{OpenIDConnectURL: "http://agent.invalid/login"}}
		f.agent.card.Skills[0].SecurityRequirements = sdk.SecurityRequirementsOptions{{"theirs": {}}}
	})
	published := f.card()
	f.wantText(published.text, `"urn:kept"`, `"type":"http"`, `"security":[{"waybill":[]}]`, `"url":"`+f.base+`"`, `"preferredTransport":"JSONRPC"`)
	f.wantNoText(published.text, "agent.invalid", f.agent.URL, "theirs", `"upstream"`, `"t1"`, a2a.DelegationExtension, a2a.GuardExtension)
	for _, path := range []string{"", "/", "/.well-known" + cardPath, cardPath + cardPath} {
		if got := f.do("GET", path, "", "Authorization", ""); got.text != published.text {
			t.Errorf("%s gave %s", path, got.text)
		}
	}
	if got := f.do("GET", cardPath, "", "If-None-Match", published.Header.Get("ETag")); got.StatusCode != http.StatusNotModified || f.agent.fetches() != 1 {
		t.Errorf("got %s after %d fetches", got.Status, f.agent.fetches())
	}

	keys := a2acrypto.NewJWKSKeyResolver(http.DefaultClient, []string{f.URL + token.CardKeysPath})
	resolver := &agentcard.Resolver{Verifier: a2acrypto.NewVerifier(a2acrypto.VerifierConfig{KeyResolver: keys})}
	if card := must.Get(resolver.Resolve(f.ctx, f.base)); len(card.Signatures) != 4 || len(card.SupportedInterfaces) != 5 {
		t.Errorf("got %s", asJSON(card))
	}

	f.Apply(`{kind: Gateway, name: default, url: "https://gateway.example.com"}`)
	f.wantText(f.card().text, `"https://gateway.example.com/a2a/ops/agents/echo"`, `"tenant":"ops.echo","url":"gateway.example.com:443"`)
	f.Apply(`{kind: Gateway, name: default, url: "https://example.com/gw"}`)
	f.wantText(f.card().text, `"https://example.com/gw/a2a/ops/agents/echo"`)
	f.wantNoText(f.card().text, "GRPC")
}

func TestOneSignatureCoversTheFormThatA2ASpecifies(t *testing.T) {
	f := setUp(t)
	f.serveCard(reply(200, "application/json", `{"name":"n","description":"","version":"1","skills":[{"id":"s","name":"","description":"d","tags":[],"examples":[]}],
		"defaultInputModes":[],"defaultOutputModes":["text"],"capabilities":{"streaming":false,"extensions":[]},
		"supportedInterfaces":[{"url":"http://localhost/echo","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`))
	f.Apply(`{kind: Bridge, name: ops, gateway: default, agentHost: %q}`, f.agent.URL)
	canonical := `{"capabilities":{"pushNotifications":false,"streaming":false},"defaultInputModes":[],"defaultOutputModes":["text"],"description":"","name":"n",` +
		`"securityRequirements":[{"schemes":{"waybill":{}}}],"securitySchemes":{"waybill":{"httpAuthSecurityScheme":` +
		`{"bearerFormat":"JWT","description":"A gateway token from ` + f.URL + `/token","scheme":"Bearer"}}},"skills":[{"description":"d","id":"s","name":"","tags":[]}],` +
		`"supportedInterfaces":[{"protocolBinding":"JSONRPC","protocolVersion":"1.0","url":"` + f.base + `"}],"version":"1"}`

	var card struct{ Signatures []token.CardSignature }
	var keys jose.JSONWebKeySet
	response := must.Get(http.Get(f.URL + token.CardKeysPath))
	defer response.Body.Close()
	if err := errors.Join(json.Unmarshal([]byte(f.card().text), &card), json.NewDecoder(response.Body).Decode(&keys)); err != nil {
		t.Fatal(err)
	}
	first := card.Signatures[0]
	signed := must.Get(jose.ParseDetached(first.Protected+".."+first.Signature, []byte(canonical), []jose.SignatureAlgorithm{jose.ES256}))
	if _, err := signed.Verify(keys); err != nil {
		t.Errorf("%v in %s", err, f.card().text)
	}
}

func TestOnlyWhatWorksIsOffered(t *testing.T) {
	f := setUp(t)
	f.serveCard(reply(200, "application/json", `{"name":"old","protocolVersion":"0.3.0","url":"http://localhost:9/echo/rpc03",
		"securitySchemes":{"key":{"type":"apiKey","in":"header","name":"X-Key"}},"supportsAuthenticatedExtendedCard":true,
		"additionalInterfaces":[{"url":"localhost:9","transport":"GRPC"},{"url":"ws://localhost/echo","transport":"WEBSOCKET"},
			{"url":"http://localhost/echo2","transport":"HTTP+JSON"},{"url":"http://localhost/echo/%2e%2e/admin","transport":"HTTP+JSON"}]}`))
	for _, parse := range []agentcard.Parser{agentcard.DefaultCardParser, a2av0.NewAgentCardParser()} {
		card := must.Get(parse([]byte(f.card().text)))
		if got := asJSON(card.SupportedInterfaces); len(card.SupportedInterfaces) != 1 || !strings.Contains(got, `"0.3"`) || !card.Capabilities.ExtendedAgentCard {
			t.Errorf("got %s", asJSON(card))
		}
	}
	f.send(f.client("0.3 JSON-RPC", f.token), say("hello"))
	f.wantText(f.hello().text, "-32009", "the request is A2A 1.0 on JSONRPC, but the agent speaks only A2A 0.3 on JSONRPC")
	f.wantReceipt("SendMessage", receipt.UnsupportedVersion)

	f.serveCard(reply(200, "application/json", `{"supportedInterfaces":[{"url":"http://localhost/echo/rpc","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`))
	f.bridge("")
	var fields map[string]any
	if err := json.Unmarshal([]byte(f.card().text), &fields); err != nil || fields["url"] != nil || fields["protocolVersion"] != nil || fields["security"] != nil || strings.Contains(asJSON(fields), `"type"`) {
		t.Errorf("a 1.0 agent's card offers 0.3: %v", fields)
	}
}

func TestTheCardAndTheEndpointAreSeparate(t *testing.T) {
	f := setUp(t)
	f.serveCard(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == cardPath {
			a2asrv.NewStaticAgentCardHandler(f.agent.card).ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	if got := f.card(); got.StatusCode != http.StatusNotFound {
		t.Errorf("got %s", got.Status)
	}
	f.wantText(f.hello().text, "card_unavailable", "cardUrl")

	f.Apply(`{kind: Bridge, name: ops, gateway: default, agents: [{name: echo, url: %q, cardUrl: %q}]}`, f.agent.URL+"/echo/rpc", f.agent.URL+cardPath)
	f.send(f.client("1.0 JSON-RPC", f.token), say("hello"))
	if got := f.LastReceipt().GetDispatch().GetAudience(); got != f.agent.URL+"/echo/rpc" {
		t.Errorf("the audience is %s", got)
	}
	f.base = f.URL + "/a2a/ops/agents"
	f.wantText(f.card().text, "end the agent's URL with a slash")
}

func TestGRPCTakesAPortOnlyOnTheAgentsHost(t *testing.T) {
	f := setUp(t)
	second := startAgent(t, (*httptest.Server).Start)
	port := must.Get(url.Parse(second.URL)).Port()
	for host, want := range map[string]*agent{"127.0.0.1": second, "localhost": f.agent} {
		f.agent.change(func() { f.agent.card.SupportedInterfaces[2].URL = net.JoinHostPort(host, port) })
		f.Advance(2 * time.Minute)
		f.send(f.client("1.0 gRPC", f.token), say("hello"))
		if len(want.seen()) != 1 {
			t.Errorf("a card that names %s sent the call to the wrong port", host)
		}
	}
}

func TestACardBehindAToken(t *testing.T) {
	f := setUp(t)
	f.serveCard(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" || r.Header.Get(receipt.ProofHeader) == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		a2asrv.NewStaticAgentCardHandler(f.agent.card).ServeHTTP(w, r)
	})
	f.wantText(f.hello().text, "TASK_STATE_COMPLETED")
	if fetch := f.Decisions()[1].GetReceipt(); fetch.GetOperation() != "GetAgentCard" || fetch.GetOutcome() != receipt.Allow {
		t.Errorf("the call's fetch left the receipt %v", fetch)
	}
	got := f.do("GET", cardPath, "")
	if r := f.wantReceipt("GetAgentCard", receipt.Allowed); got.receiptID() != r.GetId() || got.Header.Get("Cache-Control") != "no-store" {
		t.Errorf("got %v", got.Header)
	}
	f.wantText(got.text, f.base)

	if got := f.card(); got.StatusCode != http.StatusUnauthorized {
		t.Errorf("a stranger got %s", got.Status)
	}
	if got := f.do("GET", cardPath, "", "Authorization", "Bearer "+f.PersonToken("omar")); got.StatusCode != http.StatusForbidden {
		t.Errorf("a caller without reach got %s", got.Status)
	}
	f.wantReceipt("GetAgentCard", receipt.NoMatchingPolicy)
}

func TestACardIsKeptRefreshedAndOutlastsAnOutage(t *testing.T) {
	f := setUp(t)
	f.agent.declare(f.delegation("first"))
	f.hello()
	f.agent.declare(f.delegation("second"))
	if f.hello(); f.agent.fetches() != 1 {
		t.Errorf("fetched %d times", f.agent.fetches())
	}
	f.Advance(2 * time.Minute)
	f.hello()
	f.wantText(f.Logs(), "changed its actor_identity", "first", "second")

	f.serveCard(reply(500, "text/plain", "down"))
	f.Advance(2 * time.Minute)
	f.wantText(f.hello().text, "TASK_STATE_COMPLETED")
	f.Advance(9 * time.Minute)
	f.wantText(f.hello().text, "card_unavailable", "HTTP 500")
	f.wantReceipt("SendMessage", receipt.CardUnavailable)

	f.serveCard(reply(200, "application/json", `{"name":"`+strings.Repeat("x", 1<<20)+`"}`))
	f.Advance(time.Minute)
	f.wantText(f.hello().text, "card_unavailable", "over the limit")
}

func TestAGuardedAgentMustDeclareItsGuard(t *testing.T) {
	f := setUp(t)
	f.bridge(`agents: [{name: echo, guarded: true}]`)
	f.wantText(f.hello().text, "card_mismatch", a2a.GuardExtension)
	f.wantReceipt("SendMessage", receipt.CardMismatch)

	f.agent.declare(sdk.AgentExtension{URI: a2a.GuardExtension})
	f.Advance(2 * time.Minute)
	f.hello()
	if r := f.wantReceipt("SendMessage", receipt.Allowed); r.GetBasis() != receipt.BasisAdmission || len(f.agent.seen()) != 1 {
		t.Errorf("the receipt is %v", r)
	}
}

func TestStrangersCannotHammerAnAgentHost(t *testing.T) {
	f := setUp(t)
	f.card()
	f.serveCard(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "guess") {
			http.NotFound(w, r)
		} else {
			a2asrv.NewStaticAgentCardHandler(f.agent.card).ServeHTTP(w, r)
		}
	})
	known, limited, guesses := f.base, 0, 0
	for ; limited < 20 && guesses < 2000; guesses++ {
		if f.base = fmt.Sprint(f.URL, "/a2a/ops/agents/guess", guesses); f.card().StatusCode == http.StatusTooManyRequests {
			limited++
		}
	}
	if limited < 20 || f.agent.fetches() != 1+guesses-limited {
		t.Errorf("%d of %d guesses were limited, and the host saw %d", limited, guesses, f.agent.fetches())
	}
	if got := f.do("GET", cardPath, ""); got.StatusCode == http.StatusTooManyRequests {
		t.Error("a caller with a token was limited")
	}
	f.base = known
	f.wantText(f.card().text, known)

	f.RestartReplicas()
	if tallied := f.Tallied(); tallied[receipt.RateLimited] != int64(limited) {
		t.Errorf("%d were limited, and the log counts %v", limited, tallied)
	}
}
