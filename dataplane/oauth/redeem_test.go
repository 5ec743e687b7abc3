package oauth_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/waybill-gateway/waybill/dataplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestACodeIsForOneClientAndOneUse(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: Client, name: editor, gateway: default, redirectUris: ["editor://callback"]}`)
	code, wrong := w.code(), oauth2.GenerateVerifier()
	w.refused(w.redeem(code, "code_verifier", wrong), "invalid_grant", receipt.InvalidToken, danaAndDesktop)
	w.refused(w.redeem(code, "code_verifier", ""), "invalid_request", receipt.MalformedRequest, "")
	w.refused(w.redeem(code, "redirect_uri", "http://127.0.0.1:1/callback"), "invalid_grant", receipt.InvalidToken, danaAndDesktop)
	w.refused(w.redeem(code, "client_id", "editor"), "invalid_grant", receipt.WrongActor, danaAndDesktop)
	w.refused(w.redeem(code, "client_id", "nobody"), "invalid_client", receipt.UnknownClient, danaAndDesktop)
	w.refused(w.redeem(code, "resource", w.URL+"/mcp/orders"), "invalid_target", receipt.UnknownTarget, danaAndDesktop)
	w.refused(w.redeem(code[:len(code)-4]), "invalid_grant", receipt.InvalidToken, "")
	w.refused(w.refresh(reply{Response: new(http.Response)}, "refresh_token", "wbr_"+code[4:]), "invalid_grant", receipt.InvalidToken, "")

	// Asking for the whole gateway gets no more than was consented to.
	tokens := w.issued(w.redeem(code, "resource", w.URL))
	if got := w.call(tokens, "orders", "read"); got.GetReason() != string(receipt.WrongAudience) {
		t.Errorf("the receipt at another server is %v", got)
	}
	// Only a replay that has the verifier ends the sign-in.
	w.refused(w.redeem(code, "code_verifier", wrong), "invalid_grant", receipt.InvalidToken, danaAndDesktop)
	tokens = w.issued(w.refresh(tokens))
	w.refused(w.redeem(code), "invalid_grant", receipt.TokenReused, danaAndDesktop)
	w.refused(w.refresh(tokens), "invalid_grant", receipt.ChainEnded, danaAndDesktop)

	code = w.code()
	w.Advance(61 * time.Second)
	w.refused(w.redeem(code), "invalid_grant", receipt.TokenExpired, danaAndDesktop)
}

func TestAReusedRefreshTokenEndsItsFamily(t *testing.T) {
	w := newWorld(t)
	first, unrelated := w.signIn(), w.signIn()
	second := w.issued(w.refresh(first))
	w.StopController()
	w.StartController()
	third := w.issued(w.refresh(second))
	w.refused(w.refresh(first), "invalid_grant", receipt.TokenReused, danaAndDesktop)
	w.refused(w.refresh(third), "invalid_grant", receipt.ChainEnded, danaAndDesktop)
	for range 3 { // once at each replica
		if got := w.call(third, "tickets", "read"); got.GetReason() != string(receipt.ChainEnded) {
			t.Errorf("the last gateway token has the receipt %v", got)
		}
	}
	if got := w.call(w.issued(w.refresh(unrelated)), "tickets", "read"); got.GetOutcome() != receipt.Allow {
		t.Errorf("another sign-in has the receipt %v", got)
	}
}

func TestAReuseEndsRefreshingEvenIfTheChainCannotBeRevoked(t *testing.T) {
	w := newWorld(t, rig.Options{Replica: dataplane.Config{Wait: 2 * time.Second}, WrapController: func(controller http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == waybillv1connect.ReplicaServiceRevokeTokenFamilyProcedure {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
			controller.ServeHTTP(w, r)
		})
	}})
	first := w.signIn()
	second := w.issued(w.refresh(first))
	reuse := w.refresh(first)
	if w.refused(reuse, "invalid_grant", receipt.TokenReused, danaAndDesktop); !strings.Contains(reuse.text, "could not be revoked") {
		t.Errorf("the reply is %s", reuse.text)
	}
	w.refused(w.refresh(second), "invalid_grant", receipt.ChainEnded, danaAndDesktop)
}

func atOnce(count int, try func() reply) []reply {
	replies := make([]reply, count)
	var racing sync.WaitGroup
	for i := range replies {
		racing.Go(func() { replies[i] = try() })
	}
	racing.Wait()
	return replies
}

// The losers revoke the chain, perhaps before the winner has its tokens.
func TestARaceForACodeLeavesNobodySignedIn(t *testing.T) {
	w := newWorld(t)
	code, won := w.code(), 0
	for _, r := range atOnce(6, func() reply { return w.redeem(code) }) {
		if allowed := w.Decision(r.receiptID()).GetReceipt().GetOutcome() == receipt.Allow; allowed != (r.StatusCode == http.StatusOK) {
			t.Errorf("the receipt disagrees with %s", r.text)
		} else if allowed {
			won++
			w.refused(w.refresh(r), "invalid_grant", receipt.ChainEnded, danaAndDesktop)
			if got := w.call(r, "tickets", "read"); got.GetReason() != string(receipt.ChainEnded) {
				t.Errorf("the winner's token has the receipt %v", got)
			}
		}
	}
	if won > 1 {
		t.Errorf("a code was redeemed %d times", won)
	}
}

// A writeGate holds the second write to a family from now, which is the one that
// finishes a renewal, until it is opened.
type writeGate struct {
	reads, writesLeft atomic.Int64
	open              chan struct{}
}

func gatedWorld(t *testing.T, limits quota.Limits) (world, reply, *writeGate) {
	g := &writeGate{open: make(chan struct{})}
	w := newWorld(t, rig.Options{Replica: dataplane.Config{Limits: limits}, WrapController: func(controller http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == waybillv1connect.ReplicaServicePutTokenFamilyProcedure && g.writesLeft.Add(-1) == 0 {
				<-g.open
			}
			controller.ServeHTTP(w, r)
			if r.URL.Path == waybillv1connect.ReplicaServiceGetTokenFamilyProcedure {
				g.reads.Add(1)
			}
		})
	}})
	tokens := w.signIn()
	g.writesLeft.Store(2)
	return w, tokens, g
}

// The provider rotates its own refresh tokens, and ends the grant if it sees one twice.
func TestRefreshesThatOverlapShareOneRenewal(t *testing.T) {
	w, first, gate := gatedWorld(t, quota.Limits{})
	replies := make(chan reply, 2)
	go func() { replies <- w.refresh(first) }()
	rig.Eventually(t, "the renewal is held", func() bool { return gate.writesLeft.Load() <= 0 })
	gate.reads.Store(0)
	go func() { replies <- w.refresh(first) }()
	rig.Eventually(t, "the second request waits", func() bool { return gate.reads.Load() >= 2 })
	close(gate.open)

	one, other := w.issued(<-replies), w.issued(<-replies)
	w.recorded(one, receipt.Allowed, danaAndDesktop)
	w.recorded(other, receipt.Allowed, danaAndDesktop)
	if next := one.field("refresh_token"); next != other.field("refresh_token") || next == first.field("refresh_token") || one.receiptID() == other.receiptID() {
		t.Errorf("the replies are %s and %s", one.text, other.text)
	}
	third := w.issued(w.refresh(other))
	w.refused(w.refresh(one), "invalid_grant", receipt.TokenReused, danaAndDesktop)
	w.refused(w.refresh(third), "invalid_grant", receipt.ChainEnded, danaAndDesktop)
}

func TestAnOlderTokenCannotJoinARenewal(t *testing.T) {
	w, first, gate := gatedWorld(t, quota.Limits{})
	gate.writesLeft.Store(4)
	second, held := w.issued(w.refresh(first)), make(chan reply)
	go func() { held <- w.refresh(second) }()
	rig.Eventually(t, "the renewal is held", func() bool { return gate.writesLeft.Load() <= 0 })
	reuse := w.refresh(first)
	close(gate.open)
	w.refused(<-held, "invalid_grant", receipt.ChainEnded, danaAndDesktop)
	w.refused(reuse, "invalid_grant", receipt.TokenReused, danaAndDesktop)
}

func TestAnAbandonedRenewalIsTakenOver(t *testing.T) {
	w, tokens, gate := gatedWorld(t, quota.Limits{})
	held := make(chan reply)
	go func() { held <- w.refresh(tokens) }()
	rig.Eventually(t, "the renewal is held", func() bool { return gate.writesLeft.Load() <= 0 })
	w.Advance(time.Minute)
	again := w.refresh(tokens)
	close(gate.open)
	w.refused(<-held, "invalid_grant", receipt.ChainEnded, danaAndDesktop)
	// The provider is asked, and has seen its token before. The client is not blamed for that.
	w.refused(again, "invalid_grant", receipt.InvalidToken, danaAndDesktop)
}

func TestARefreshAsksTheProviderAgain(t *testing.T) {
	w := newWorld(t)
	tokens, other := w.signIn(), w.signIn()
	w.People.SetPerson("dana", map[string]any{"groups": []string{"alumni"}})
	tokens = w.issued(w.refresh(tokens))
	if got := w.call(tokens, "tickets", "read"); got.GetReason() != string(receipt.NoMatchingPolicy) {
		t.Errorf("after Dana left the group, the receipt is %v", got)
	}

	w.People.RemovePerson("dana")
	w.refused(w.refresh(tokens), "invalid_grant", receipt.InvalidToken, danaAndDesktop)
	w.refused(w.refresh(tokens), "invalid_grant", receipt.ChainEnded, danaAndDesktop)

	// An outage spends nothing, so the second try is no reuse.
	w.People.Close()
	for range 2 {
		w.refused(w.refresh(other), "temporarily_unavailable", receipt.ProviderUnavailable, danaAndDesktop)
	}
}

func TestNoRefreshTokenWithoutTheProviders(t *testing.T) {
	w := newWorld(t)
	w.People.WithholdRefreshTokens()
	code := w.code()
	if tokens := w.redeem(code); tokens.field("access_token") == "" || tokens.field("refresh_token") != "" {
		t.Errorf("redeeming gave %s", tokens.text)
	}
	w.refused(w.redeem(code), "invalid_grant", receipt.TokenReused, danaAndDesktop)
}

func TestNoReceiptNoTokenAndNothingSpent(t *testing.T) {
	var broken atomic.Bool
	w := newWorld(t, rig.Options{Replica: dataplane.Config{Wait: 2 * time.Second}, WrapController: func(controller http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if broken.Load() && r.URL.Path == waybillv1connect.ReplicaServiceCommitProcedure {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			controller.ServeHTTP(w, r)
		})
	}})
	tokens := w.signIn()
	broken.Store(true)
	w.StopController()
	w.StartController()
	if got := w.refresh(tokens); got.StatusCode != http.StatusServiceUnavailable || got.field("access_token") != "" {
		t.Errorf("with no log, a refresh gave %s %s", got.Status, got.text)
	}
	broken.Store(false)
	w.issued(w.refresh(tokens))
}

func TestASignInDiesWithARevocation(t *testing.T) {
	w := newWorld(t)
	for _, request := range []*waybillv1.RevokeRequest{{Provider: "corp", Subjects: []string{"dana"}}, {Client: "desktop"}} {
		b := w.browser()
		page, code, tokens := b.get(b.callback()), w.code(), w.signIn()
		revoked := w.Revoke(request)
		w.refused(w.refresh(tokens), "invalid_grant", receipt.Revoked, danaAndDesktop)
		w.refused(w.redeem(code), "invalid_grant", receipt.Revoked, danaAndDesktop)
		if got := w.call(tokens, "tickets", "read"); got.GetReason() != string(receipt.Revoked) {
			t.Errorf("the call's receipt is %v", got)
		}
		if request.GetClient() == "" {
			w.shown(b.get(b.callback()), "is revoked", receipt.Revoked, "dana")
		} else {
			w.shown(b.get(b.callback()), "is revoked", receipt.Revoked, danaAndDesktop)
		}

		w.Lift(revoked)
		w.refused(w.refresh(tokens), "invalid_grant", receipt.ChainEnded, danaAndDesktop)
		w.shown(b.post("/consent", page.form()), "began before the revocation", receipt.ChainEnded, danaAndDesktop)
	}

	tokens, other := w.signIn(), w.signIn()
	w.Revoke(&waybillv1.RevokeRequest{Chain: w.Decision(tokens.receiptID()).GetReceipt().GetChainId()})
	w.refused(w.refresh(tokens), "invalid_grant", receipt.Revoked, danaAndDesktop)
	w.issued(w.refresh(other))
}

func TestASignInEndsWithItsClientOrItsChain(t *testing.T) {
	w := newWorld(t)
	tokens := w.signIn()
	w.Delete("Client", "desktop")
	w.refused(w.refresh(tokens), "invalid_client", receipt.UnknownClient, danaAndDesktop)
	w.Apply(desktop)
	w.refused(w.refresh(tokens), "invalid_grant", receipt.ProviderMismatch, danaAndDesktop)
	if got := w.call(tokens, "tickets", "read"); got.GetReason() != string(receipt.ProviderMismatch) {
		t.Errorf("the call's receipt is %v", got)
	}

	w.Apply(`{kind: Gateway, name: default, url: %q, chainLifetime: 30m}`, w.URL)
	tokens = w.signIn()
	w.Advance(20 * time.Minute)
	tokens = w.issued(w.refresh(tokens))
	w.Advance(11 * time.Minute)
	w.refused(w.refresh(tokens), "invalid_grant", receipt.ChainEnded, danaAndDesktop)
	// The next write sweeps it away.
	w.signIn()
	w.refused(w.refresh(tokens), "invalid_grant", receipt.ChainEnded, "")
}

func TestASignInOutlastsEveryRotationButAnEmergency(t *testing.T) {
	w := newWorld(t)
	tokens := w.signIn()
	rotate := func(emergency bool) {
		if _, err := waybillv1connect.NewKeyServiceClient(apiclient.At(w.Admin, w.ControllerURL)).RotateKeys(t.Context(), &waybillv1.RotateKeysRequest{Gateway: "default", Emergency: emergency}); err != nil {
			t.Fatal(err)
		}
	}
	w.Advance(20 * time.Minute)
	rotate(false)
	tokens = w.issued(w.refresh(tokens))
	rotate(true)
	w.refused(w.refresh(tokens), "invalid_grant", receipt.InvalidToken, "")
}

func TestOnlyHashesAreKept(t *testing.T) {
	w := newWorld(t)
	if w.Database != "" {
		t.Skip("reads SQLite's files")
	}
	code := w.code()
	first := w.issued(w.redeem(code))
	newest := w.issued(w.refresh(first)).field("refresh_token")
	kept := []byte(w.Logs() + fmt.Sprint(w.Decisions()))
	w.StopController()
	kept = append(kept, w.Stored()...)
	for _, secret := range []string{code, verifier, first.field("refresh_token"), newest, "ProviderToken"} {
		if bytes.Contains(kept, []byte(strings.TrimPrefix(secret, "wbr_"))) {
			t.Errorf("%q is in the database or a log", secret)
		}
	}
	if hash := sha256.Sum256([]byte(newest)); !bytes.Contains(kept, hash[:]) {
		t.Error("the database lacks the refresh token's hash")
	}
}
