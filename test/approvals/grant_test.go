package approvals

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/controlplane/approval"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

const first, second = `{"id":4711}`, `{"id":4712}`

func (w *world) race(calls int, arguments func(i int) string) {
	var racing sync.WaitGroup
	for i := range calls {
		racing.Go(func() { w.call(w.dana, arguments(i)) })
	}
	racing.Wait()
}

func TestAOneUseGrantLetsExactlyOneRacingCallThrough(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	w.race(16, func(int) string { return first })
	w.want("requests after racing to open one", len(w.list("", "")), 1)
	id := w.approve(w.held(w.call(w.dana, first)))

	w.race(32, func(i int) string { return []string{first, first, second}[i%3] })
	var allowed []string
	for _, decision := range w.Decisions() {
		if r := decision.GetReceipt(); r.GetSkill() == "close" && r.GetOutcome() == receipt.Allow {
			allowed = append(allowed, r.GetResource(), r.GetGrants()[0].GetId(), r.GetGrants()[0].GetApprover().GetSubject())
			explained, err := api.NewPolicyServiceClient(apiclient.At(w.Admin, w.ControllerURL)).ExplainReceipt(t.Context(), &waybillv1.ExplainReceiptRequest{Id: r.GetId()})
			w.must(err)
			w.want("explained", explained.GetExplanation().GetOutcome(), receipt.Allow)
		}
	}
	w.want("allowed", allowed, []string{"incident/4711", id, "lee"})
	w.want("calls that ran", w.ran.Load(), 1)
	w.want("the grant", w.request(id).GetState(), "spent")
	w.want("open requests", len(w.list("", "open")), 2)
}

// A cutWriter fails the next write once it is armed, as a lost connection would.
type cutWriter struct {
	http.ResponseWriter
	armed *atomic.Bool
}

func (c cutWriter) Write(data []byte) (int, error) {
	if c.armed.Swap(false) {
		panic(http.ErrAbortHandler)
	}
	return c.ResponseWriter.Write(data)
}
func (c cutWriter) Flush()                      { c.ResponseWriter.(http.Flusher).Flush() }
func (c cutWriter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func TestAResentReceiptSpendsOnceAndGrantsSurviveARestart(t *testing.T) {
	var armed atomic.Bool
	options := rig.Options{WrapController: func(controller http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == api.ReplicaServiceCommitProcedure {
				w = cutWriter{w, &armed}
			}
			controller.ServeHTTP(w, r)
		})
	}}
	options.Replica.Wait = rig.Patience
	w := newWorld(t, options)
	w.review("second-look", "uses: 2")
	id := w.approve(w.held(w.call(w.dana, first)))
	armed.Store(true)
	w.Result(w.expect(receipt.Allowed, w.call(w.dana, first)).GetId())
	w.want("the answer was lost, and uses left", []any{!armed.Load(), w.request(id).GetUsesLeft()}, "[true 1]")

	w.StopController()
	w.StartController()
	w.expect(receipt.Allowed, w.call(w.dana, first))
	w.held(w.call(w.dana, first))
}

func TestAGrantIsForExactlyWhatWasShown(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", `uses: 9, show: [note, "arguments.to.team"]`)
	const approved = `{"id":4711,"op":"close","note":{"a":"s3cret","b":[1,null]}}`
	id := w.approve(w.held(w.call(w.dana, approved)))
	shown := w.request(id).GetShown()
	w.want("shown", []string{shown[0].GetJson(), shown[1].GetJson()}, []string{`{"a":"s3cret","b":[1,null]}`, ""})

	w.expect(receipt.Allowed, w.call(w.PersonToken("dana"), `{"unshown":1,"note":{"b":[1.0,null],"a":"s3cr\u0065t"},"op":"close","id":4711}`))
	for old, changed := range map[string]string{
		`4711`: `4712`, `"close"`: `"purge"`, `"op":"close",`: ``, `s3cret`: `other`, `[1,`: `["1",`, `"note"`: `"to":{"team":null},"note"`,
	} {
		w.held(w.call(w.dana, strings.Replace(approved, old, changed, 1)))
	}
	w.held(w.call(w.PersonToken("eli"), approved))
	w.held(w.call(w.Token(w.PersonJWT("dana"), w.AgentJWT("triage")), approved))

	for _, unfit := range []string{`{"Note":1}`, `{"note":1e30}`, `{"note":"` + strings.Repeat("x", 17<<10) + `"}`} {
		w.want("requests for what cannot be shown", w.expect(receipt.ReviewRequired, w.call(w.dana, unfit)).GetRequestIds(), "[]")
	}
	w.want("a shown token", strings.Contains(w.request(w.held(w.call(w.dana, `{"note":"`+w.dana+`"}`))).String(), w.dana), false)

	log := api.NewLogServiceClient(apiclient.At(w.Admin, w.ControllerURL))
	for part, err := range apiclient.Messages(log.ReadLog(t.Context(), &waybillv1.ReadLogRequest{})) {
		w.must(err)
		for _, entry := range part.GetEntries() {
			w.want("a shown value in the log", bytes.Contains(append(entry.GetEntry(), entry.GetAttributes()...), []byte("s3cret")), false)
		}
	}
}

func TestAGrantForAnAbsentValueDoesNotCoverOneThatCannotBeRead(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", `show: [force, "arguments.tags.filter(tag, tag != '')"]`)
	w.approve(w.held(w.call(w.dana, `{}`)))
	for _, hiding := range []string{
		`{"force":true,"pad":9007199254740993.` + strings.Repeat("0", 64) + `}`,
		`{"tags":["prod"` + strings.Repeat(`,""`, 600_000) + `]}`,
	} {
		w.want("requests", w.expect(receipt.ReviewRequired, w.call(w.dana, hiding)).GetRequestIds(), "[]")
	}
	w.expect(receipt.Allowed, w.call(w.dana, `{}`))
}

func TestAGrantEnds(t *testing.T) {
	w := newWorld(t)
	for _, c := range []struct {
		state string
		end   func(id string)
	}{
		{"expired", func(string) { w.Advance(61 * time.Second) }},
		{"void", func(string) { w.review("second-look", "uses: 8, duration: 1m") }},
		{"void", func(string) { w.Delete("Policy", "second-look") }},
		{"void", func(id string) {
			_, err := w.as("").DeleteGrant(t.Context(), &waybillv1.DeleteGrantRequest{Id: id})
			w.must(err)
			w.want("logged", w.Changes()[0].GetAnswer().GetAction(), "deleted")
		}},
	} {
		w.review("second-look", "uses: 9, duration: 1m")
		id := w.approve(w.held(w.call(w.dana, first)))
		w.expect(receipt.Allowed, w.call(w.dana, first))
		c.end(id)
		w.review("second-look", "uses: 9, duration: 1m")
		w.held(w.call(w.dana, first))
		w.want("state, and live grants", []any{w.request(id).GetState(), len(w.list("", "approved"))}, []any{c.state, 0})
	}
}

func TestAGrantNeverBeatsADenyOrStandsForAnAllow(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	const encoded = `{"id":"%34711"}`
	ids := []string{w.approve(w.held(w.call(w.dana, first))), w.approve(w.held(w.call(w.dana, encoded)))}
	w.Apply(`{kind: Policy, name: freeze, effect: deny, %s, %s, resources: [incident/4711]}`, anyone, tickets)
	w.expect(receipt.DeniedByPolicy, w.call(w.dana, first))
	w.expect(receipt.DeniedByPolicy, w.call(w.dana, encoded))
	w.Delete("Policy", "freeze")
	w.Delete("Policy", "tools")
	w.expect(receipt.NoMatchingPolicy, w.call(w.dana, first))
	w.want("uses left", w.request(ids[0]).GetUsesLeft()+w.request(ids[1]).GetUsesLeft(), 2)
}

func TestEveryReviewOfEitherReadingNeedsItsOwnGrant(t *testing.T) {
	w := newWorld(t)
	w.review("one", "")
	w.Apply(`{kind: Policy, name: two, effect: review, %s, %s, resources: [incident/4711], review: {%s}}`, anyone, tickets, leads)
	const encoded = `{"id":"%34711"}`
	ids := w.expect(receipt.ReviewRequired, w.call(w.dana, encoded)).GetRequestIds()
	w.want("requests", len(ids), 2)
	w.approve(ids[0])
	w.want("still in the way", w.held(w.call(w.dana, encoded)), ids[1])
	w.approve(ids[1])
	w.want("grants", len(w.expect(receipt.Allowed, w.call(w.dana, encoded)).GetGrants()), 2)
}

func TestOnlyASecondPersonAmongTheApproversAnswers(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: RoleBinding, name: auditors, role: auditor, subject: {provider: corp, groups: [audit]}}`)
	w.review("second-look", "")
	id := w.held(w.call(w.Token(w.PersonJWT("dana"), w.AgentJWT("triage")), first))
	w.Apply(`{kind: Policy, name: open, effect: review, %s, %s, resources: [incident/4712], review: {approvers: {any: true}}}`, anyone, tickets)
	forAnyone := w.expect(receipt.ReviewRequired, w.call(w.dana, second)).GetRequestIds()[0]
	bot := w.Sign(w.Agents, map[string]any{"sub": "bot", "aud": "waybill-admin"})

	for _, c := range [][3]string{
		{"corp/dana", w.AdminJWT("dana", "leads"), id}, {"cluster/bot", bot, forAnyone}, {"corp/ada", w.AdminJWT("ada", "audit"), id}, {"admin.token", "", id},
	} {
		w.want(c[0], connect.CodeOf(w.answer(c[1], c[2], "approved")), connect.CodePermissionDenied)
		w.want("logged", w.RefusedCalls()[0].GetAuthor(), c[0])
	}
	w.want("what each sees", []int{len(w.list(bot, "")), len(w.list(w.AdminJWT("eve"), "")), len(w.list(w.AdminJWT("ada", "audit"), "open"))}, []int{0, 1, 3})

	w.approve(id)
	logged := w.Changes()[0].GetAnswer()
	w.want("logged", []string{logged.GetAuthor(), logged.GetAction(), logged.GetRequestId(), logged.GetResource()}, []string{"corp/lee", "approved", id, "incident/4711"})
	w.want("a second answer", connect.CodeOf(w.answer(w.AdminJWT("kim", "leads"), id, "denied")), connect.CodeFailedPrecondition)
	_, err := w.as(w.AdminJWT("ada", "audit")).DeleteGrant(t.Context(), &waybillv1.DeleteGrantRequest{Id: id})
	w.want("an auditor's delete", connect.CodeOf(err), connect.CodePermissionDenied)
}

func TestAnotherProviderOrSpellingMakesNoSecondPerson(t *testing.T) {
	w := newWorld(t)
	const provider = `{kind: IdentityProvider, name: staff, issuer: %q, audiences: [waybill-admin], subjects: ["*"], principalKind: person, subjectClaim: email, displayClaim: login}`
	documents, err := manifest.Parse("test.yaml", fmt.Appendf(nil, provider, w.People.URL()))
	w.must(err)
	_, err = w.Resources.ApplyResources(t.Context(), &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{documents[0].Resource}})
	w.want("a second name at one issuer", strings.Contains(fmt.Sprint(err), "subjectClaim"), true)

	other, err := localidp.Start()
	w.must(err)
	t.Cleanup(other.Close)
	w.Apply(provider, other.URL())
	w.Apply(`{kind: Policy, name: open, effect: review, %s, %s, review: {approvers: {any: true}}}`, anyone, tickets)
	id := w.held(w.call(w.PersonToken("dana@example.com"), first))
	staff := func(email, login string) string {
		return w.Sign(other, map[string]any{"aud": "waybill-admin", "email": email, "email_verified": true, "login": login})
	}
	for _, dana := range []string{w.AdminJWT("Dana@Example.com"), staff("dana@example.com", ""), staff("d@example.com", "dana@example.com")} {
		w.want("her own answer", connect.CodeOf(w.answer(dana, id, "approved")), connect.CodePermissionDenied)
	}
	w.must(w.answer(staff("lee@example.com", ""), id, "approved"))
}

func TestADenialHoldsOffRetriesForAWhile(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	id := w.held(w.call(w.dana, first))
	w.must(w.answer(w.AdminJWT("lee", "leads"), id, "denied"))
	w.want("logged", w.Changes()[0].GetAnswer().GetAction(), "denied")
	retry := w.call(w.dana, first)
	w.want("a retry", []any{w.held(retry), strings.Contains(retry.Error.Message, "was denied")}, []any{id, true})
	w.Advance(approval.DeniedFor)
	w.want("a new request", w.held(w.call(w.dana, first)) != id, true)
}

func TestOpenRequestsAreCappedExpireAndAreDeleted(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	w.race(approval.MaxOpen+10, func(i int) string { return fmt.Sprintf(`{"id":%d}`, i) })
	open := w.list("", "open")
	w.want("open", len(open), approval.MaxOpen)
	w.want("past the cap", strings.Contains(w.call(w.dana, first).Error.Message, "too many open requests"), true)
	w.held(w.call(w.PersonToken("eli"), first))

	w.Advance(approval.OpenFor)
	w.want("a late answer", connect.CodeOf(w.answer(w.AdminJWT("lee", "leads"), open[0].GetId(), "approved")), connect.CodeFailedPrecondition)
	w.held(w.call(w.PersonToken("dana"), first))
	w.Advance(approval.KeptFor + 2*approval.OpenFor)
	rig.Eventually(t, "old requests to be deleted", func() bool { return len(w.list("", "")) == 0 })
}

func TestAGuardsQuestionIsReviewedLikeACall(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: Policy, name: closing, effect: review, %s, %s, skills: [close], review: {%s}}`, anyone, agents, leads)
	w.expect(receipt.Allowed, w.send(w.dana))
	held := w.authorize("close", "incident/4711")
	w.want("reason", held.GetReason(), receipt.ReviewRequired)
	w.approve(held.GetRequestId())
	w.want("answers", []string{
		w.authorize("close", "incident/4712").GetOutcome(), w.authorize("close", "incident/4711").GetOutcome(), w.authorize("close", "incident/4711").GetOutcome(),
	}, "[deny allow deny]")
}

func TestAGuardInheritsTheGrantThatItsHopSpent(t *testing.T) {
	w := newWorld(t)
	w.Apply(`{kind: Policy, name: messages, effect: review, %s, %s, review: {%s}}`, anyone, agents, leads)
	id := w.approve(w.held(w.send(w.dana)))
	w.expect(receipt.Allowed, w.send(w.dana))
	grant := w.Decision(w.authorize("close", "").GetReceiptId()).GetReceipt().GetGrants()[0]
	w.want("the guard's grant", []any{grant.GetId(), grant.GetInherited()}, []any{id, true})
	_, err := w.as("").DeleteGrant(t.Context(), &waybillv1.DeleteGrantRequest{Id: id})
	w.must(err)
	w.want("once it is deleted", w.authorize("close", "").GetReason(), receipt.ReviewRequired)

	w.review("second-look", "")
	w.approve(w.held(w.call(w.dana, first)))
	w.expect(receipt.Allowed, w.call(w.dana, first))
	w.want("a tool's guard", []string{w.authorize("close", "incident/4711").GetOutcome(), w.authorize("close", "incident/4712").GetOutcome()}, "[allow deny]")
}

func TestRevokingVoidsGrantsAndRequestsForGood(t *testing.T) {
	w := newWorld(t)
	w.review("second-look", "")
	w.Apply(`{kind: Policy, name: messages, effect: review, %s, %s, review: {%s}}`, anyone, agents, leads)
	bystander := w.held(w.call(w.PersonToken("eli"), first))
	for _, c := range []struct {
		revoke func(chain string) *waybillv1.RevokeRequest
		want   string
	}{
		{func(string) *waybillv1.RevokeRequest {
			return &waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"dana"}}
		}, "[void void]"},
		{func(chain string) *waybillv1.RevokeRequest { return &waybillv1.RevokeRequest{Chain: chain} }, "[void void]"},
		{func(string) *waybillv1.RevokeRequest {
			return &waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"lee"}}
		}, "[void open]"},
		{func(string) *waybillv1.RevokeRequest {
			return &waybillv1.RevokeRequest{Bridge: "ops", Agent: "incident"}
		}, "[approved void]"},
	} {
		dana := w.PersonToken("dana")
		grant, request := w.approve(w.held(w.call(dana, first))), w.held(w.send(dana))
		w.Lift(w.Revoke(c.revoke(w.request(grant).GetChainId())))
		w.want("states", []string{w.request(grant).GetState(), w.request(request).GetState()}, c.want)
	}
	w.want("a bystander's request", w.request(bystander).GetState(), "open")
}

// A pausedBody runs before when it is first read, which is after its request's token is checked.
type pausedBody struct {
	io.ReadCloser
	before func()
}

func (p pausedBody) Read(data []byte) (int, error) {
	p.before()
	return p.ReadCloser.Read(data)
}

func TestAnApproverRevokedInMidAnswerApprovesNothing(t *testing.T) {
	var w *world
	revoke := sync.OnceFunc(func() { w.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"lee"}}) })
	w = newWorld(t, rig.Options{WrapController: func(controller http.Handler) http.Handler {
		return http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			if r.URL.Path == api.ApprovalServiceAnswerAccessRequestProcedure {
				r.Body = pausedBody{r.Body, revoke}
			}
			controller.ServeHTTP(reply, r)
		})
	}})
	w.review("second-look", "")
	id := w.held(w.call(w.dana, first))
	w.want("refused", w.answer(w.AdminJWT("lee", "leads"), id, "approved") != nil, true)
	w.want("state", w.request(id).GetState(), "open")
}

func TestAGrantIsForOneOperation(t *testing.T) {
	w := newWorld(t)
	const prompts = `target: {accessType: prompt, server: tickets, names: ["*"]}`
	w.Apply(`{kind: Policy, name: prompts, effect: allow, %s, %s}`, anyone, prompts)
	for i, target := range []string{prompts, agents} {
		w.Apply(`{kind: Policy, name: review-%d, effect: review, %s, %s, review: {%s}}`, i, anyone, target, leads)
	}
	complete := func() reply {
		return w.post(w.dana, "/mcp/tickets", `{"jsonrpc":"2.0","id":1,"method":"completion/complete","params":{"ref":{"type":"ref/prompt","name":"p"}}}`)
	}
	grant := w.approve(w.held(complete()))
	w.want("the approver is shown", w.request(grant).GetOperation(), "completion/complete")
	w.held(w.post(w.dana, "/mcp/tickets", `{"jsonrpc":"2.0","id":1,"method":"prompts/get","params":{"name":"p"}}`))
	w.expect(receipt.Allowed, complete())

	request := w.held(w.send(w.dana))
	streamed := w.post(w.dana, "/a2a/ops/agents/incident",
		`{"jsonrpc":"2.0","id":1,"method":"SendStreamingMessage","params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi"}]}}}`, "A2A-Version: 1.0")
	w.want("a streamed message joins", w.Decision(streamed.receiptID).GetReceipt().GetRequestIds(), []string{request})
}
