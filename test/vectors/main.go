// Vectors writes sdk/testdata/vectors.json: requests to a guard, made with the
// gateway's own token and receipt code, and what every SDK must answer.
// Run it from the root of the repository. Each run makes new keys.
package main

import (
	"encoding/json"
	"log"
	"os"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/test/must"
)

const (
	gatewayURL     = "https://gateway.example.com"
	audience       = "https://agents.example.com/incident"
	maxBodyBytes   = 1024
	replayCapacity = 2
)

var now = time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)

type vectors struct {
	About          string             `json:"about"`
	Now            time.Time          `json:"now"`
	Gateway        string             `json:"gateway"`
	Audience       string             `json:"audience"`
	MaxBodyBytes   int                `json:"maxBodyBytes"`
	ReplayCapacity int                `json:"replayCapacity"`
	JWKS           jose.JSONWebKeySet `json:"jwks"`
	LogKey         string             `json:"logKey"`
	Cases          []testCase         `json:"cases"`
}

type testCase struct {
	Name string `json:"name"`
	// KeysUnavailable says that every fetch from the gateway fails.
	KeysUnavailable bool      `json:"keysUnavailable,omitempty"`
	Requests        []request `json:"requests"`
}

type request struct {
	// After is how many seconds past now the request arrives.
	After   int               `json:"after,omitempty"`
	Method  string            `json:"method"`
	Target  string            `json:"target"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`

	Code     string    `json:"code"`
	Status   int       `json:"status"`
	Verified *verified `json:"verified,omitempty"`
}

// verified is what the handler behind the guard must be told.
type verified struct {
	ReceiptID string           `json:"receiptId"`
	Subject   chain.Identity   `json:"subject"`
	Actor     chain.Identity   `json:"actor"`
	Chain     []chain.Identity `json:"chain"`
}

func main() {
	g := newGateway()
	text := must.Get(json.MarshalIndent(vectors{
		About: "Written by `go run ./test/vectors`. Give each case a new guard with these settings, and send its requests in order, " +
			"each at `now` plus `after` seconds. The code `ok` reaches the handler with `verified`, `public` reaches it with no caller, " +
			"and the others are in docs/guard.md. Under `keysUnavailable`, every fetch of keys fails.",
		Now: now, Gateway: gatewayURL, Audience: audience, MaxBodyBytes: maxBodyBytes, ReplayCapacity: replayCapacity,
		JWKS: g.tokens.Keys(), LogKey: g.logKey, Cases: cases(g),
	}, "", "  "))
	if err := os.WriteFile("sdk/testdata/vectors.json", append(text, '\n'), 0o600); err != nil {
		log.Fatal(err)
	}
}
