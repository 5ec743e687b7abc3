package promises

// Promise 4 at its sharpest: a revocation binds at once, calls in flight included.

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

func subject(provider, name string) *waybillv1.RevokeRequest {
	return &waybillv1.RevokeRequest{Provider: provider, Subjects: []string{name}}
}

func confirmations(response *waybillv1.RevokeResponse) string {
	var words []string
	for _, replica := range response.GetReplicas() {
		words = append(words, fmt.Sprint(replica.GetReplica(), "=", replica.GetConfirmed()))
	}
	return strings.Join(words, " ")
}

// authorize asks about a skill as the guard of the agent that got call would.
func (w *world) authorize(want receipt.Reason, call dispatched) {
	w.t.Helper()
	got, err := api.NewDecisionServiceClient(apiclient.At(w.SignedIn(call.sessionToken()), w.URL)).Authorize(w.t.Context(),
		&waybillv1.AuthorizeRequest{Receipt: call.header.Get(receipt.ProofHeader), Skill: "read"})
	if err != nil || got.GetReason() != string(want) || w.Decision(got.GetReceiptId()).GetReceipt().GetReason() != string(want) {
		w.t.Errorf("want %s from Authorize, got %v, %v", want, got, err)
	}
}

// explainAll checks that every receipt, decided again, comes out as it was recorded.
func (w *world) explainAll() {
	w.t.Helper()
	for _, decision := range w.Decisions() {
		r := decision.GetReceipt()
		got, err := api.NewPolicyServiceClient(apiclient.At(w.Admin, w.ControllerURL)).ExplainReceipt(w.t.Context(), &waybillv1.ExplainReceiptRequest{Id: r.GetId()})
		if e := got.GetExplanation(); err != nil || e.GetOutcome() != r.GetOutcome() || e.GetReason() != r.GetReason() {
			w.t.Errorf("%v is explained as %v, %v", r, e, err)
		}
	}
}

func TestARevocationMatchesAnyPlaceInAChainAndLiftingRevivesNone(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]*waybillv1.RevokeRequest{
		"the subject":            subject("corp", "dana"),
		"an actor in the middle": subject("cluster", "triage"),
		"the last actor":         subject("cluster", "incident"),
		"an agent passed":        {Bridge: "ops", Agent: "triage"},
		"the agent called":       {Bridge: "ops", Agent: "archive"},
		"the chain":              {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, rig.Options{Replicas: 2})
			begin := func() string { return w.hop(w.hop(w.PersonToken("dana"), "triage"), "incident") }
			bystander, token := w.hop(w.PersonToken("erin"), "billing"), begin()
			subjectToken, call := w.delegate(token, "archive"), w.lastCall()
			if name == "the chain" {
				request.Chain = strings.ToUpper(w.LastReceipt().GetChainId())
			}
			w.authorize(receipt.Allowed, call)
			expectStopped := func(reason receipt.Reason) {
				t.Helper()
				if got := w.expect(reason, token, "archive", hello); got.GetOperation() != "SendMessage" || len(got.GetChain()) != 3 || strings.Contains(got.GetDetail(), "drill") {
					t.Errorf("the denial is %v", got)
				}
				w.refuseExchange(reason, "invalid_request", subjectToken, w.AgentJWT("archive"))
				w.authorize(reason, call)
				w.expect(receipt.Allowed, bystander, "ledger", hello)
			}

			revoked := w.Revoke(request)
			expectStopped(receipt.Revoked)
			w.Lift(revoked)
			expectStopped(receipt.ChainEnded)
			fresh := begin()
			w.Lift(revoked) // Lifting again must not move the line.
			w.hop(fresh, "archive")
			w.explainAll()
		})
	}
}

func TestARevokedPrincipalGetsNoTokenAndNoRole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Apply(`{kind: RoleBinding, name: admins, role: admin, subject: {provider: corp, subjects: [dana]}}`)
	w.Revoke(subject("cluster", "triage"))
	w.refuseExchange(receipt.Revoked, "invalid_request", "", w.AgentJWT("triage"))
	w.refuseExchange(receipt.Revoked, "invalid_request", w.PersonJWT("erin"), w.AgentJWT("triage"))
	w.PersonToken("triage") // The same subject at another issuer is someone else.

	revoked := w.Revoke(subject("corp", "dana"))
	w.refuseExchange(receipt.Revoked, "invalid_request", w.PersonJWT("dana"), "")
	lift := &waybillv1.LiftRevocationsRequest{Names: []string{revoked.GetRevocations()[0].GetName()}}
	dana := api.NewRevocationServiceClient(apiclient.At(w.SignedIn(w.AdminJWT("dana")), w.ControllerURL))
	if _, err := dana.LiftRevocations(t.Context(), lift); connect.CodeOf(err) != connect.CodePermissionDenied || w.RefusedCalls()[0].GetAuthor() != "corp/dana" {
		t.Errorf("an admin lifting her own revocation got %v", err)
	}
	w.Lift(revoked)
	if _, err := dana.LiftRevocations(t.Context(), lift); err != nil {
		t.Error(err)
	}
}

func TestRevokingAnAgentRevokesTheIdentityThatItsBridgePins(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Apply("{kind: Bridge, name: ops, gateway: default, agentHost: %q, agents: [{name: triage, actorIdentity: {iss: %q, sub: triage}}]}", w.host.URL, w.Agents.URL())
	own := w.AgentToken("triage")
	w.hop(w.hop(w.PersonToken("dana"), "triage"), "incident")
	if got := w.Revoke(&waybillv1.RevokeRequest{Bridge: "ops", Agent: "triage"}); len(got.GetRevocations()) != 2 || len(got.GetWarnings()) > 0 {
		t.Errorf("got %v", got)
	}
	w.expect(receipt.Revoked, own, "incident", hello)
	card, err := http.Get(w.URL + "/a2a/ops/agents/triage/.well-known/agent-card.json")
	if err != nil || card.Body.Close() != nil || card.StatusCode != http.StatusForbidden {
		t.Errorf("its card: %v, %v", card, err)
	}

	for want, request := range map[string]*waybillv1.RevokeRequest{
		"pins no actorIdentity": {Bridge: "ops", Agent: "incident"},
		"no receipt was found":  subject("cluster", "dana"),
	} {
		if got := w.Revoke(request).GetWarnings(); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("want the warning %q, got %q", want, got)
		}
	}
}

func TestOnlyLiftingEndsARevocation(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	revoked := w.Revoke(subject("corp", "dana")).GetRevocations()[0]
	if _, err := w.Resources.DeleteResource(t.Context(), &waybillv1.DeleteResourceRequest{Kind: "Revocation", Name: revoked.GetName()}); connect.CodeOf(err) != connect.CodeFailedPrecondition {
		t.Errorf("deleting gave %v", err)
	}
	revoked.Lifted = true
	apply := &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{{Kind: &waybillv1.Resource_Revocation{Revocation: revoked}}}, Prune: true}
	if _, err := w.Resources.ApplyResources(t.Context(), apply); connect.CodeOf(err) != connect.CodeInvalidArgument {
		t.Errorf("applying gave %v", err)
	}
	apply.Resources[0].Kind = &waybillv1.Resource_Gateway{Gateway: &waybillv1.Gateway{Name: "default", Url: w.URL}}
	if _, err := w.Resources.ApplyResources(t.Context(), apply); err != nil {
		t.Fatal(err)
	}
	w.Apply(strings.Replace(w.Providers(), "name: corp", "name: staff", 1))
	w.StopController()
	w.StartController()
	w.RestartReplicas()
	w.PersonToken("erin")
	w.refuseExchange(receipt.Revoked, "invalid_request", w.PersonJWT("dana"), "")
}

func TestACheckSeesARevocationAndAReplayLooksPastIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(receipt.Allowed, w.PersonToken("dana"), "triage", hello)
	policies := api.NewPolicyServiceClient(apiclient.At(w.Admin, w.ControllerURL))
	check := func() string {
		got, err := policies.CheckCalls(t.Context(), &waybillv1.CheckCallsRequest{Calls: []*waybillv1.DescribedCall{{
			Subject: &waybillv1.DescribedPrincipal{Provider: "corp", Subject: "dana"},
			Target:  &waybillv1.Target{AccessType: "agent", Bridge: "ops", Name: "triage"},
		}}})
		if err != nil {
			t.Fatal(err)
		}
		return got.GetExplanations()[0].GetReason()
	}
	revoked := w.Revoke(subject("corp", "dana"))
	during := check()
	if w.Lift(revoked); during != "revoked" || check() != "allowed" {
		t.Errorf("checks gave %s, and then %s", during, check())
	}

	documents, _ := manifest.Parse("proposal.yaml", []byte(denyAll))
	request := &waybillv1.ReplayReceiptsRequest{Proposal: &waybillv1.Proposal{Resources: []*waybillv1.Resource{documents[0].Resource}}}
	var flipped int64
	for report, err := range apiclient.Messages(policies.ReplayReceipts(t.Context(), request)) {
		if err != nil {
			t.Fatal(err)
		}
		flipped = report.GetFlipped()
	}
	if flipped != 1 {
		t.Errorf("the replay flipped %d calls", flipped)
	}
}

// hang makes the agent "slow" answer nothing, or on a stream one event, until its
// caller leaves. It returns the number of calls that are hanging.
func (w *world) hang() *atomic.Int64 {
	hanging := new(atomic.Int64)
	w.inAgent(func(reply http.ResponseWriter, r *http.Request, call dispatched) bool {
		if r.URL.Path != "/slow" {
			return false
		}
		if strings.Contains(string(call.body), "SendStreamingMessage") {
			reply.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(reply, "data: %s\n\n", taskReply())
			reply.(http.Flusher).Flush()
		}
		hanging.Add(1)
		defer hanging.Add(-1)
		<-r.Context().Done()
		return true
	})
	return hanging
}

func TestUnderLoadNothingIsAllowedOrLeftRunningAfterARevocation(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Options{Replicas: 3})
	token, bystander, hanging := w.hop(w.PersonToken("dana"), "triage"), w.PersonToken("erin"), w.hang()

	const inFlight = 24
	var flying, load sync.WaitGroup
	for i := range inFlight {
		flying.Go(func() {
			got := w.post(token, "slow", message([]string{"SendMessage", "SendStreamingMessage"}[i%2], "{}"))
			if got.status != http.StatusOK || !strings.Contains(got.body, "revoked: the call was cut, and may have run") {
				t.Errorf("a call in flight ended with %d %s", got.status, got.body)
			}
		})
	}
	spared, err := w.open(t.Context(), bystander, "slow", message("SendStreamingMessage", "{}"))
	if err != nil {
		t.Fatal(err)
	}
	defer spared.Body.Close()
	go func() { _, _ = io.Copy(io.Discard, spared.Body) }()
	rig.Eventually(t, "the calls to hang", func() bool { return hanging.Load() == inFlight+1 })

	var returned atomic.Bool
	for range 8 {
		load.Go(func() {
			for late := 0; late < 10 && t.Context().Err() == nil; {
				after := returned.Load()
				if got := w.post(token, "incident", hello); after && !strings.Contains(got.body, "is revoked") {
					t.Errorf("a call made after the revocation got %d %s", got.status, got.body)
				}
				if after {
					late++
				}
			}
		})
	}
	rig.Eventually(t, "load", func() bool { return w.calls() > 150 })
	asked := time.Now()
	revoked := w.Revoke(subject("cluster", "triage"))
	confirmed := time.Since(asked)
	returned.Store(true)
	flying.Wait()
	t.Logf("from the request, all replicas confirmed in %v, and %d calls and streams had ended in %v", confirmed, inFlight, time.Since(asked))
	load.Wait()

	if got := confirmations(revoked); got != "replica-0=true replica-1=true replica-2=true" {
		t.Errorf("confirmations: %s", got)
	}
	rig.Eventually(t, "the agent to see only the bystander", func() bool { return hanging.Load() == 1 })
	change := w.Changes()[0]
	for _, decision := range w.Decisions() {
		switch r := decision.GetReceipt(); {
		case r.GetSubject().GetSubject() == "erin":
			if decision.GetStatus() == receipt.StatusInterrupted {
				t.Errorf("the bystander was cut: %v", decision)
			}
		case decision.GetIndex() > change.GetIndex() && r.GetReason() != string(receipt.Revoked):
			t.Errorf("logged after the revocation: %v", r)
		case r.GetTarget().GetName() == "slow":
			if result := w.Result(r.GetId()); result.GetStatus() != receipt.StatusInterrupted || result.GetReason() != string(receipt.Revoked) {
				t.Errorf("a cut call has the result %v", result)
			}
		}
	}
}

func TestACallAllowedJustBeforeARevocationIsNotSentAfterIt(t *testing.T) {
	t.Parallel()
	commits := &valve{method: "Commit"}
	w := newWorld(t, rig.Options{WrapController: commits.wrap})
	token := w.PersonToken("dana")
	w.Result(w.expect(receipt.Allowed, token, "triage", hello).GetId())
	w.inAgent(func(http.ResponseWriter, *http.Request, dispatched) bool {
		t.Error("the call was sent")
		return false
	})

	// Hold back the answer to the next commit that holds an allow.
	decided, allowed, open := len(w.Decisions()), make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(allowed); <-open })
	commits.onWrite.Store(new(func() {
		if len(w.Decisions()) > decided {
			hold()
		}
	}))
	replied := make(chan reply)
	go func() { replied <- w.post(token, "triage", hello) }()
	<-allowed
	revoked := w.Revoke(subject("corp", "dana"))
	commits.onWrite.Store(nil)
	close(open)
	if result := w.Result((<-replied).receiptID); confirmations(revoked) != "replica-0=true" || result.GetStatus() != receipt.StatusNotSent || result.GetReason() != string(receipt.Revoked) {
		t.Errorf("%s, and the result is %v", confirmations(revoked), result)
	}
}

func TestAReplicaThatDoesNotConfirmIsNamedAndAllowsNothing(t *testing.T) {
	t.Parallel()
	snapshots := &valve{method: "WatchSnapshots"}
	w := newWorld(t, rig.Options{Replica: impatient, WrapController: snapshots.wrap})
	w.RestartReplicas() // One that stopped cleanly is not waited for.
	token := w.PersonToken("dana")

	open, request := snapshots.shut(t), subject("corp", "dana")
	request.Wait = durationpb.New(10 * time.Millisecond)
	first := w.Revoke(request)
	if got := w.post(token, "triage", hello); confirmations(first) != "replica-0=false" || got.status != http.StatusServiceUnavailable || w.calls() > 0 {
		t.Errorf("%s, and a call got %d", confirmations(first), got.status)
	}
	open()
	if again := w.Revoke(subject("corp", "dana")); confirmations(again) != "replica-0=true" || again.GetVersion() != first.GetVersion() {
		t.Errorf("asking again gave %v", again)
	}
}
