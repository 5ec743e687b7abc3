package waybill

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	defaultMaxBodyBytes   = 16 << 20
	defaultReplayCapacity = 1_000_000
	maxReplyBytes         = 4 << 20

	cardPath         = "/.well-known/agent-card.json"
	mcpSessionHeader = "Mcp-Session-Id"
)

// GuardConfig holds a guard's settings. Only the first two are required.
type GuardConfig struct {
	GatewayURL string
	// Audience is this agent's or server's URL exactly as the gateway has it.
	Audience string
	// BehindTLS says that a mesh encrypts the connection, so that GatewayURL may be
	// plain HTTP beyond loopback.
	BehindTLS bool
	// LogKey pins the log's public key, which is otherwise fetched from the gateway.
	LogKey string
	// MaxBodyBytes limits a request's body. The default is 16 MiB.
	MaxBodyBytes int64
	// ReplayCapacity is how many unexpired receipts are remembered before requests
	// are refused. The default is 1,000,000.
	ReplayCapacity int
	// HTTPClient reaches the gateway. It is http.DefaultClient if nil.
	HTTPClient *http.Client
	// Now is time.Now if nil.
	Now func() time.Time
}

// A Guard makes the checks in docs/guard.md. It is safe for concurrent use. Share
// one between all of an agent's bindings, because it remembers what it has let in.
type Guard struct {
	config GuardConfig
	// prefix is the audience's path, which a proxy may strip.
	prefix    string
	keys      *keyCache
	replays   *replayMemory
	decisions waybillv1connect.DecisionServiceClient
}

// NewGuard returns a guard. It fetches nothing until the first request.
func NewGuard(config GuardConfig) (*Guard, error) {
	config.GatewayURL = strings.TrimRight(config.GatewayURL, "/")
	audience, audienceErr := parseURL("Audience", config.Audience)
	if err := errors.Join(checkGateway(config.GatewayURL, config.BehindTLS), audienceErr); err != nil {
		return nil, err
	}
	config.MaxBodyBytes = cmp.Or(config.MaxBodyBytes, defaultMaxBodyBytes)
	if config.Now == nil {
		config.Now = time.Now
	}
	client := withoutRedirects(config.HTTPClient)
	keys := &keyCache{gatewayURL: config.GatewayURL, client: client, now: config.Now}
	if config.LogKey != "" {
		var err error
		if keys.pinned, err = note.NewVerifier(strings.TrimSpace(config.LogKey)); err != nil {
			return nil, fmt.Errorf("waybill: LogKey: %w", err)
		}
	}
	return &Guard{
		config: config, prefix: strings.TrimRight(audience.EscapedPath(), "/"), keys: keys,
		replays:   newReplayMemory(cmp.Or(config.ReplayCapacity, defaultReplayCapacity), config.Now),
		decisions: waybillv1connect.NewDecisionServiceClient(servicesAt(client, config.GatewayURL)),
	}, nil
}

// Handler returns next behind the guard, with each request's hop in its context.
// A GET of the agent's card passes unchecked, and has no hop. Handlers log headers,
// so next sees neither the session token nor the proof.
func (g *Guard) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body []byte
		request := Request{
			Method: r.Method, Path: cmp.Or(r.URL.EscapedPath(), "/"), Query: r.URL.RawQuery, Header: r.Header,
			ReadBody: func(limit int64) (_ []byte, err error) {
				body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
				return body, err
			},
		}
		r = r.Clone(r.Context())
		r.Header.Del("Authorization")
		r.Header.Del(receipt.ProofHeader)
		if r.ContentLength == 0 && g.isCard(request) {
			next.ServeHTTP(w, r)
			return
		}
		hop, refusal := g.Check(r.Context(), request)
		if refusal != nil {
			refusal.write(w)
			return
		}
		r = r.WithContext(WithHop(r.Context(), hop))
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
}

// isCard reports whether a request is for the card, and could open no MCP stream.
func (g *Guard) isCard(r Request) bool {
	return r.Method == http.MethodGet && g.isPath(r.Path, g.prefix+cardPath) &&
		r.header(mcpSessionHeader) == "" && !strings.Contains(strings.ToLower(r.header("Accept")), "text/event-stream")
}

// isPath reports whether got is the path that was sent, or what is left of it once
// a proxy has stripped the audience's.
func (g *Guard) isPath(got, sent string) bool {
	rest, under := strings.CutPrefix(sent, g.prefix)
	return got == sent || under && got == cmp.Or(rest, "/") && got[0] == '/'
}

// A Refusal is the first check that a request failed. It holds no credential.
type Refusal struct {
	// Code and Status are those in docs/guard.md.
	Code        string `json:"error"`
	Description string `json:"error_description"`
	Status      int    `json:"-"`
}

func (r *Refusal) Error() string { return r.Code + ": " + r.Description }

func (r *Refusal) write(w http.ResponseWriter) {
	if r.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.Status)
	_ = json.NewEncoder(w).Encode(r)
}
