package promises

// Promise 4: a change binds at once.

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

var denyAll = strings.Replace(allowAll, "allow", "deny", 1)

func TestAPolicyFlippedBetweenTwoCallsDecidesTheSecond(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Options{Replicas: 2})
	token := w.PersonToken("dana")
	var last int64
	for range 20 {
		w.Apply(denyAll)
		denied := w.expect(receipt.DeniedByPolicy, token, "triage", hello)
		w.Apply(allowAll)
		allowed := w.expect(receipt.Allowed, token, "triage", hello)
		if denied.GetPolicyVersion() <= last || allowed.GetPolicyVersion() <= denied.GetPolicyVersion() {
			t.Fatalf("the versions went %d, %d, %d", last, denied.GetPolicyVersion(), allowed.GetPolicyVersion())
		}
		last = allowed.GetPolicyVersion()
	}
}

func TestAReplicaThatHasNotHeardOfAChangeCannotActOnTheOldState(t *testing.T) {
	t.Parallel()
	snapshots := &valve{method: "WatchSnapshots"}
	w := newWorld(t, rig.Options{Replica: impatient, WrapController: snapshots.wrap})
	token := w.PersonToken("dana")
	w.expect(receipt.Allowed, token, "triage", hello)

	open := snapshots.shut(t)
	w.Apply(denyAll)
	if got := w.post(token, "triage", hello); got.status != http.StatusServiceUnavailable || w.calls() != 1 || len(w.sends()) != 1 {
		t.Fatalf("got %d %s after %d dispatches", got.status, got.body, w.calls())
	}
	open()
	w.expect(receipt.DeniedByPolicy, token, "triage", hello)
}

func TestATokenIsOnlyAsGoodAsItsProvidersAreNow(t *testing.T) {
	t.Parallel()
	changes := map[string]func(*world){
		"subject's provider deleted": func(w *world) { w.Delete("IdentityProvider", "corp") },
		"subject's provider made again": func(w *world) {
			w.Delete("IdentityProvider", "corp")
			w.Apply(w.Providers())
		},
		"subject no longer admitted": func(w *world) { w.Apply(strings.Replace(w.Providers(), `["*"]`, "[erin]", 1)) },
		"actor's provider deleted":   func(w *world) { w.Delete("IdentityProvider", "cluster") },
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			token := w.hop(w.PersonToken("dana"), "triage")
			subjectToken := w.delegate(token, "incident")
			change(w)
			if got := w.expect(receipt.ProviderMismatch, token, "incident", hello); got.GetSubject().GetSubject() != "dana" {
				t.Errorf("the denial does not name its subject: %v", got)
			}
			_, agents, _ := strings.Cut(w.Providers(), "---")
			w.Apply(agents)
			w.refuseExchange(receipt.ProviderMismatch, "invalid_request", subjectToken, w.AgentJWT("incident"))
		})
	}
}

func TestASubjectTokenIsRedeemedOnlyWhileItsHopStillReaches(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subjectToken := w.delegate(w.PersonToken("dana"), "triage")
	w.Apply(denyAll)
	w.refuseExchange(receipt.DeniedByPolicy, "invalid_request", subjectToken, w.AgentJWT("triage"))
	w.Apply("%s\n---\n{kind: Bridge, name: ops, gateway: default, agentHost: %q, agents: [{name: triage, actorIdentity: {iss: x, sub: y}}]}", allowAll, w.host.URL)
	w.refuseExchange(receipt.CardMismatch, "invalid_request", subjectToken, w.AgentJWT("triage"))
}

func TestAStreamOutlivesItsTokenButNotItsAuthority(t *testing.T) {
	t.Parallel()
	endings := map[receipt.Reason]func(*world){
		receipt.DeniedByPolicy:   func(w *world) { w.Apply(denyAll) },
		receipt.ChainEnded:       func(w *world) { w.Advance(12 * time.Hour) },
		receipt.ProviderMismatch: func(w *world) { w.Delete("IdentityProvider", "corp") },
		receipt.StreamEnded:      func(w *world) { w.StopController() },
	}
	for reason, end := range endings {
		t.Run(string(reason), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, rig.Options{Replica: impatient})
			event, more := taskReply(), make(chan struct{}, 1)
			w.inAgent(func(reply http.ResponseWriter, r *http.Request, _ dispatched) bool {
				reply.Header().Set("Content-Type", "text/event-stream")
				for {
					fmt.Fprintf(reply, "data: %s\n\n", event)
					reply.(http.Flusher).Flush()
					select {
					case <-more:
					case <-r.Context().Done():
						return true
					}
				}
			})
			response, err := w.open(t.Context(), w.PersonToken("dana"), "triage", message("SendStreamingMessage", "{}"))
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			stream := bufio.NewReader(response.Body)
			expectEvent := func() {
				data, _ := stream.ReadString('\n')
				if _, err := stream.ReadString('\n'); err != nil || !strings.Contains(data, `"task"`) {
					t.Fatalf("want an event, got %q, %v", data, err)
				}
			}
			expectEvent()

			w.Advance(time.Hour)
			w.Apply(`{kind: Bridge, name: unrelated, gateway: default, agentHost: "http://127.0.0.1:1"}`)
			w.PersonToken("erin") // The replica has now seen the change.
			more <- struct{}{}
			expectEvent()

			end(w)
			if rest, _ := io.ReadAll(stream); !strings.Contains(string(rest), string(reason)) {
				t.Errorf("the stream ended with %q", rest)
			}
			if reason == receipt.StreamEnded {
				w.StartController()
			}
			if result := w.Result(response.Header.Get(receipt.IDHeader)); result.GetReason() != string(reason) {
				t.Errorf("the result is %v", result)
			}
		})
	}
}
