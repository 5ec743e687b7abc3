package token_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/google/go-cmp/cmp"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/tokenkey"
)

var now = time.Unix(1_800_000_000, 0)

func newKey() *waybillv1.TokenKey {
	key, _ := tokenkey.New()
	return key
}

func newIssuer(t testing.TB, keys ...*waybillv1.TokenKey) *token.Issuer {
	issuer, err := token.NewIssuer("https://gateway.example.com", &waybillv1.Keyring{TokenKeys: keys, MacKey: []byte("mac"), SecretKey: []byte("secret")})
	if err != nil {
		t.Fatal(err)
	}
	return issuer
}

func principal(name string, claims map[string]any) chain.Principal {
	return chain.Principal{Issuer: "https://idp", Subject: name, Provider: "p", ProviderCreated: 3, Claims: claims}
}

func TestAChainSurvivesItsTokenUnderAnyPublishedKey(t *testing.T) {
	old, next := newKey(), newKey()
	want := chain.Begin("id", principal("dana", map[string]any{"groups": []any{}}), now, time.Hour).
		Extend(principal("a", nil)).Extend(principal("b", map[string]any{"team": "x"}))
	signed, _ := newIssuer(t, old, next).SignGateway(want, nil, now)

	got, err := newIssuer(t, next, old).OpenGateway(signed.Token)
	if difference := cmp.Diff(want, got.Chain); err != nil || difference != "" {
		t.Error(err, difference)
	}
	if _, err := newIssuer(t, next).OpenGateway(signed.Token); err == nil {
		t.Error("a withdrawn key's token opened")
	}
}

func TestATokenThatNoReplicaWouldReadIsNotIssued(t *testing.T) {
	crowded := chain.Begin("id", principal("dana", map[string]any{"groups": strings.Repeat("g", token.MaxBytes)}), now, time.Hour)
	if _, err := newIssuer(t, newKey()).SignGateway(crowded, nil, now); receipt.AsRefusal(err, "").Reason != receipt.TooLarge {
		t.Errorf("got %v", err)
	}
}

func TestASignedCardIsNoToken(t *testing.T) {
	issuer := newIssuer(t, newKey())
	card := []byte(`{"aud":"https://agent.example.com","iss":"https://gateway.example.com"}`)
	signature, _ := issuer.SignCard(card)
	compact := signature.Protected + "." + base64.RawURLEncoding.EncodeToString(card) + "." + signature.Signature
	signed, err := jose.ParseSignedCompact(compact, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := signed.Verify(issuer.CardKeys()); err != nil {
		t.Error(err)
	}
	if _, err := signed.Verify(issuer.Keys().Keys[0]); err == nil {
		t.Error("a card verifies under the token key")
	}
}

func TestScrubCoversEachTokenAndNothingElse(t *testing.T) {
	signed, _ := newIssuer(t, newKey()).SignSession(chain.Begin("id", principal("dana", nil), now, time.Hour), "https://agent", now)
	around := func(token string) string { return token + "a" + signed.Token[1:50] + token + token + `z. "` + token }
	data := []byte(around(signed.Token))
	token.Scrub(data)
	if want := around(strings.Repeat("*", len(signed.Token))); string(data) != want {
		t.Errorf("got %s", data)
	}
}
