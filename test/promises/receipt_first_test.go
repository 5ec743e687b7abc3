package promises

// Promise 1: no receipt, no dispatch.

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/dataplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

var impatient = dataplane.Config{Wait: time.Second}

func (w *world) sends() (sends []*waybillv1.Decision) {
	for _, decision := range w.Decisions() {
		if decision.GetReceipt().GetOperation() == "SendMessage" {
			sends = append(sends, decision)
		}
	}
	return sends
}

func TestEveryCallIsInTheLogWhenTheAgentGetsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Options{Replicas: 2})
	w.inAgent(func(_ http.ResponseWriter, r *http.Request, call dispatched) bool {
		found, err := w.Log.GetReceipt(r.Context(), &waybillv1.GetReceiptRequest{Id: call.header.Get(receipt.IDHeader)})
		if found.GetDecision().GetStatus() != receipt.StatusUnknown {
			t.Errorf("a running call's decision is %v, %v", found, err)
		}
		return false
	})
	token := w.PersonToken("dana")
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for range 10 {
				w.post(token, "triage", hello)
			}
		})
	}
	callers.Wait()

	sends := w.sends()
	if len(sends) != 160 || w.calls() != 160 {
		t.Fatalf("160 calls gave %d receipts and %d dispatches", len(sends), w.calls())
	}
	for _, send := range sends {
		if send.GetStatus() != receipt.StatusOK || send.GetResult().GetTaskId() == "" {
			t.Fatalf("a reply revealed a task before its result was logged: %v", send)
		}
	}
}

func TestWithoutAControllerNothingRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Options{Replica: impatient})
	token, person := w.PersonToken("dana"), w.PersonJWT("dana")
	w.expect(receipt.Allowed, token, "triage", hello)
	w.StopController()

	if got := w.post(token, "triage", hello); got.status != http.StatusServiceUnavailable || got.header.Get("Retry-After") == "" || w.calls() != 1 {
		t.Errorf("got %d %s after %d dispatches", got.status, got.body, w.calls())
	}
	if got := w.Exchange(rig.Form(person, "")); got.Status != http.StatusServiceUnavailable || got.Token != "" {
		t.Errorf("the token endpoint answered %+v", got)
	}
	ready := func(status int) func() bool {
		return func() bool {
			response, err := http.Get(w.URL + "/readyz")
			return err == nil && response.Body.Close() == nil && response.StatusCode == status
		}
	}
	rig.Eventually(t, "/readyz to fail", ready(http.StatusServiceUnavailable))
	w.StartController()
	rig.Eventually(t, "/readyz to pass", ready(http.StatusOK))
	w.expect(receipt.Allowed, token, "triage", hello)
}

func TestACallWaitsOutARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Options{Replica: dataplane.Config{Wait: rig.Patience}})
	token := w.PersonToken("dana")
	w.StopController()
	replies := make(chan reply)
	go func() { replies <- w.post(token, "triage", hello) }()
	w.StartController()
	if got := <-replies; w.Result(got.receiptID).GetStatus() != receipt.StatusOK || w.calls() != 1 {
		t.Errorf("got %d %s after %d dispatches", got.status, got.body, w.calls())
	}
}

func TestALostAcknowledgementGivesOneReceiptAndOneCall(t *testing.T) {
	t.Parallel()
	commits := &valve{method: "Commit"}
	w := newWorld(t, rig.Options{WrapController: commits.wrap})
	token := w.PersonToken("dana")
	w.Result(w.LastReceipt().GetId())

	var lost atomic.Int32
	commits.onWrite.Store(new(func() {
		if len(w.sends()) > 0 && lost.Add(1) <= 2 {
			panic(http.ErrAbortHandler)
		}
	}))
	got := w.post(token, "triage", hello)
	commits.onWrite.Store(nil)
	if sends := w.sends(); lost.Load() < 2 || len(sends) != 1 || w.calls() != 1 || sends[0].GetReceipt().GetId() != got.receiptID {
		t.Fatalf("%d dispatches, the receipts %v, and the reply %s", w.calls(), sends, got.body)
	}
	w.verifyProof(w.lastCall())
}

func TestAnAllowThatWasNeverAcknowledgedIsLoggedAsNotSent(t *testing.T) {
	t.Parallel()
	commits := &valve{method: "Commit"}
	w := newWorld(t, rig.Options{Replica: impatient, WrapController: commits.wrap})
	token := w.PersonToken("dana")
	w.expect(receipt.Allowed, token, "triage", hello)

	open := commits.shut(t)
	if got := w.post(token, "triage", hello); got.status != http.StatusServiceUnavailable {
		t.Fatalf("got %d %s", got.status, got.body)
	}
	open()
	if result := w.Result(w.LastReceipt().GetId()); result.GetStatus() != receipt.StatusNotSent || w.calls() != 1 {
		t.Errorf("the result is %v after %d dispatches", result, w.calls())
	}
}

func TestACallerThatLeavesIsStillRecorded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx, leave := context.WithCancel(t.Context())
	w.inAgent(func(_ http.ResponseWriter, r *http.Request, _ dispatched) bool {
		leave()
		<-r.Context().Done()
		return true
	})
	if _, err := w.open(ctx, w.PersonToken("dana"), "triage", hello); err == nil {
		t.Fatal("the call was answered")
	}
	result := w.Result(w.LastReceipt().GetId())
	if result.GetStatus() != receipt.StatusInterrupted || result.GetReason() != string(receipt.CallerLeft) {
		t.Errorf("the result is %v", result)
	}
}

func TestStrangersAreRecordedUpToARateAndKnownCallersAlways(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(receipt.MissingToken, "", "triage", hello)
	var counted atomic.Int64
	rig.Eventually(t, "a refusal with no receipt", func() bool {
		var flood sync.WaitGroup
		for range 50 {
			flood.Go(func() {
				got := w.post("guess", "triage", hello)
				if got.status != http.StatusUnauthorized || !strings.HasPrefix(got.header.Get("WWW-Authenticate"), "Bearer") {
					t.Errorf("a stranger got %d %v", got.status, got.header)
				}
				if got.receiptID == "" {
					counted.Add(1)
				}
			})
		}
		flood.Wait()
		return counted.Load() > 0
	})
	token := w.PersonToken("dana")
	w.Delete("Policy", "all")
	for range 30 {
		w.expect(receipt.NoMatchingPolicy, token, "triage", hello)
	}
	w.RestartReplicas()
	if tallied := w.Tallied(); tallied[receipt.InvalidToken] != counted.Load() {
		t.Errorf("%d refusals had no receipt, and the log counts %v", counted.Load(), tallied)
	}
}
