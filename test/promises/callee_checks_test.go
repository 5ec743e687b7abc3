package promises

// Promise 2: the callee can check.

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func (w *world) get(path string) []byte {
	w.t.Helper()
	response, err := http.Get(w.URL + path)
	if err != nil || response.StatusCode != http.StatusOK {
		w.t.Fatalf("GET %s: %v %v", path, response, err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return body
}

func (w *world) logKey() note.Verifier {
	key, err := note.NewVerifier(strings.TrimSpace(string(w.get("/.well-known/waybill-log-key"))))
	if err != nil {
		w.t.Fatal(err)
	}
	return key
}

// verifyProof returns the receipt that a call proves, using only what is published.
func (w *world) verifyProof(call dispatched) *waybillv1.Receipt {
	w.t.Helper()
	proof, err := receipt.DecodeProof(call.header.Get(receipt.ProofHeader))
	if err != nil {
		w.t.Fatal(err)
	}
	entry, err := receipt.VerifyProof(proof, w.logKey())
	if err != nil {
		w.t.Fatal(err)
	}
	return entry.GetReceipt()
}

func TestACallCarriesProofOfExactlyItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	token := w.PersonToken("dana", "responders")
	logged := w.expect(receipt.Allowed, token, "triage", hello)
	call := w.lastCall()
	proved := w.verifyProof(call)

	if !proto.Equal(proved, logged) || call.header.Get(receipt.IDHeader) != logged.GetId() {
		t.Errorf("the proof holds %v, and the log %v", proved, logged)
	}
	if proved.GetRequestDigest() != receipt.Digest([]byte(hello)) || proved.GetDispatchDigest() != receipt.Digest(call.body) {
		t.Errorf("the digests are not of the bodies received and forwarded: %v", proved)
	}
	want := &waybillv1.Dispatch{Audience: w.host.URL + "/triage", Method: "POST", Path: "/triage", SessionTokenHash: receipt.Hash(call.sessionToken())}
	if !proto.Equal(proved.GetDispatch(), want) || proved.GetCredentialHash() != receipt.Digest([]byte(token)) {
		t.Errorf("the receipt is bound to %v, want %v", proved.GetDispatch(), want)
	}
	if proved.GetExpireTime().AsTime().Sub(proved.GetTime().AsTime()) != receipt.Lifetime {
		t.Errorf("the receipt lasts from %v to %v", proved.GetTime(), proved.GetExpireTime())
	}

	proof, _ := receipt.DecodeProof(call.header.Get(receipt.ProofHeader))
	if bytes.Contains(proof.GetEntry(), []byte("responders")) || bytes.Contains(proof.GetEntry(), []byte("hello")) {
		t.Error("the proof holds groups or the message's text")
	}
	proof.Entry = bytes.Replace(proof.GetEntry(), []byte("dana"), []byte("erin"), 1)
	if _, err := receipt.VerifyProof(proof, w.logKey()); err == nil {
		t.Error("an edited receipt verified")
	}
}

func TestTheSessionTokenNamesTheChainAndOneAgent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	session := func(token, agent string) map[string]any {
		w.expect(receipt.Allowed, token, agent, hello)
		var keys jose.JSONWebKeySet
		signed, err := jose.ParseSignedCompact(w.lastCall().sessionToken(), []jose.SignatureAlgorithm{jose.ES256})
		if err != nil || json.Unmarshal(w.get("/.well-known/jwks.json"), &keys) != nil {
			t.Fatal(err)
		}
		if _, err := signed.Verify(keys); err != nil {
			t.Fatal(err)
		}
		return part(t, w.lastCall().sessionToken(), 1)
	}
	dana := w.PersonToken("dana", "responders")
	claims := session(w.hop(w.hop(dana, "first"), "second"), "third")
	got := fmt.Sprint(claims["iss"], claims["aud"], claims["sub_id"], claims["act"], claims["waybill"])
	want := fmt.Sprint(w.URL, w.host.URL+"/third",
		map[string]any{"format": "iss_sub", "iss": w.People.URL(), "sub": "dana"},
		map[string]any{"iss": w.Agents.URL(), "sub": "second", "act": map[string]any{"iss": w.Agents.URL(), "sub": "first"}}, nil)
	if got != want {
		t.Errorf("the session token says\n%s, want\n%s", got, want)
	}

	id := session(dana, "first")["sub"]
	w.RestartReplicas()
	if again := session(w.PersonToken("dana"), "first")["sub"]; again != id || id == "dana" {
		t.Errorf("the session id was %v and is now %v", id, again)
	}
	if session(dana, "second")["sub"] == id || session(w.PersonToken("erin"), "first")["sub"] == id {
		t.Error("another agent or another subject has the same session id")
	}
}

func TestTheDeepestChainFitsAProofAndALargerOneIsDenied(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	noise := func(size int) string {
		random := make([]byte, size)
		_, _ = rand.Read(random)
		return base64.RawURLEncoding.EncodeToString(random)[:size]
	}
	// With its issuer, each is longer than a service account of EKS with its own.
	w.account = "https://oidc.eks.ap-southeast-2.amazonaws.com/id/" + noise(32) + "/system:serviceaccount:agents:"
	token := w.PersonToken("dana")
	for range 8 {
		token = w.hop(token, "a"+strings.ToLower(noise(20)))
	}
	w.expect(receipt.Allowed, token, "last", hello)
	if chain := w.verifyProof(w.lastCall()).GetChain(); len(chain) != 9 {
		t.Errorf("the proof's chain is %v", chain)
	}

	// As the receipt grows, the list of policies gives way before the call is denied.
	for range 8 {
		w.Apply(strings.Replace(allowAll, "name: all", "name: x"+strings.ReplaceAll(noise(62), "_", "-"), 1))
	}
	w.Apply(`{kind: Bridge, name: ops, gateway: default, agentHost: %q,
		agents: [{name: last, facts: {skill: message.metadata.a, action: message.metadata.b, resource: message.metadata.c}}]}`, w.host.URL)
	facts := func(size int) string {
		return message("SendMessage", fmt.Sprintf(`{"a":%q,"b":%q,"c":%q}`, noise(256), noise(256), noise(size)))
	}
	listed := 0
	for size := 1; size <= 1024; size += 100 {
		got := w.Decision(w.post(token, "last", facts(size)).receiptID).GetReceipt()
		if got.GetOutcome() != receipt.Allow {
			break
		}
		if listed = len(w.verifyProof(w.lastCall()).GetPolicies()); listed+int(got.GetPoliciesOmitted()) != 9 {
			t.Errorf("nine allows were cut to %v", got)
		}
	}
	if listed == 0 || listed > 4 {
		t.Errorf("the largest receipt that was allowed lists %d policies", listed)
	}
	w.expect(receipt.ProofTooLarge, token, "last", facts(1024))
}
