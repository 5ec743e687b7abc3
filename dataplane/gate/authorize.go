package gate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// runsSkills holds the operations on whose strength a skill may run.
var runsSkills = map[string]bool{"SendMessage": true, "SendStreamingMessage": true, "tools/call": true}

// A Question is a guard's: may the hop that it is serving run a skill?
type Question struct {
	// Header holds the hop's session token, and Proof is its Waybill-Receipt.
	Header http.Header
	Proof  string
	// Facts are the only part that is taken on the guard's word.
	Facts policy.Facts
}

// Authorize decides a question by the current state, and commits a child of the
// hop's receipt. It returns the id of an allow.
func (g *Gate) Authorize(ctx context.Context, question Question) (string, error) {
	d, err := g.settle(func(d *docket) error { return g.judgeQuestion(ctx, d, question) })
	if err != nil {
		return "", err
	}
	g.link.Post(d.result(&waybillv1.Result{Status: receipt.StatusOK}))
	return d.receipt.GetId(), nil
}

func (g *Gate) judgeQuestion(ctx context.Context, d *docket, question Question) error {
	r, sessionToken := d.receipt, bearerToken(question.Header)
	r.Operation, r.CredentialHash = receipt.Authorize, credentialHash(sessionToken)
	d.trace(traceparent(question.Header))
	hop, err := provenHop(d.snapshot, sessionToken, question.Proof)
	if err != nil {
		return err
	}
	d.authenticated = d.now.Before(hop.GetChainEndTime().AsTime())
	r.ParentId, r.Target, r.TraceId, r.FactsSource = hop.GetId(), hop.GetTarget(), hop.GetTraceId(), receipt.FromGuard
	r.TaskId, r.ContextId, r.MessageId = hop.GetTaskId(), hop.GetContextId(), hop.GetMessageId()

	stored, err := g.attributesOf(ctx, hop)
	attributes := new(waybillv1.Attributes)
	if err := cmp.Or(err, proto.Unmarshal(stored, attributes)); err != nil {
		return err
	}
	carried := ruling.ChainOf(hop, attributes)
	carried.Parent, d.conditions = hop.GetId(), attributes.GetConditions()
	target := ruling.TargetOf(hop.GetTarget())
	if err := cmp.Or(d.admit(carried), d.describeFacts(question.Facts), d.snapshot.CheckStanding(hop.GetPolicyVersion()), checkSkill(hop, question.Facts.Skill)); err != nil {
		return err
	}
	route, err := d.route(target)
	if err != nil {
		return err
	}
	if route.Audience != hop.GetDispatch().GetAudience() {
		return receipt.Refuse(receipt.UnknownTarget, "the hop's target has been given another URL since")
	}

	// Policies see the hop's operation, so that one which names it cannot be slipped
	// past. They see no input, so a condition that reads it is unknown unless it was settled.
	call := d.party.calling(target, d.now)
	call.Operation, call.Facts, call.Settled = hop.GetOperation(), question.Facts, d.conditions
	decision, err := g.askWithGrants(ctx, d, receipt.BasisFull, call, inheritance(hop, d.receipt))
	if err != nil && decision.NeedsInput && decision.Reason != receipt.ReviewRequired {
		return receipt.Refuse(decision.Reason, "%s; a `when` reads the message, metadata or arguments, which are unknown to Authorize, and they did not settle it on admission", receipt.AsRefusal(err, decision.Reason).Detail)
	}
	return err
}

// inheritance returns the grants that a hop has spent and that also answer its
// guard's question: those for a whole message, or for the very same facts.
func inheritance(hop, question *waybillv1.Receipt) []*waybillv1.GrantUse {
	if hop.GetBasis() == receipt.BasisAdmission ||
		hop.GetSkill() == question.GetSkill() && hop.GetAction() == question.GetAction() && hop.GetResource() == question.GetResource() {
		return hop.GetGrants()
	}
	return nil
}

// provenHop returns the receipt in a proof, if this gateway dispatched it with
// sessionToken. The log vouches for the token's hash, so the token itself need not
// be read, and the pair outlasts both its expiry and the key that signed it.
func provenHop(current *snapshot.Snapshot, sessionToken, header string) (*waybillv1.Receipt, error) {
	if sessionToken == "" {
		return nil, receipt.Refuse(receipt.MissingToken, "send the hop's session token as the Bearer token")
	}
	var entry *waybillv1.Entry
	proof, err := receipt.DecodeProof(header)
	if err == nil {
		entry, err = receipt.VerifyProof(proof, current.LogVerifier)
	}
	if err != nil {
		return nil, receipt.Refuse(receipt.InvalidToken, "the receipt is not a %s from this gateway's log", receipt.ProofHeader)
	}
	hop := entry.GetReceipt()
	// Gateways share a log. A denial or a child receipt has no dispatch.
	if hop.GetGateway() != current.Gateway.GetName() || hop.GetOutcome() != receipt.Allow ||
		!bytes.Equal(hop.GetDispatch().GetSessionTokenHash(), receipt.Hash(sessionToken)) {
		return nil, receipt.Refuse(receipt.InvalidToken, "the receipt is not of a call that this gateway forwarded with this session token")
	}
	return hop, nil
}

// checkSkill refuses a skill that no policy could allow on the strength of hop.
func checkSkill(hop *waybillv1.Receipt, skill string) error {
	switch target := hop.GetTarget(); {
	case !runsSkills[hop.GetOperation()] || hop.GetBasis() == receipt.BasisReach:
		return receipt.Refuse(receipt.UnsupportedOperation, "the hop's operation is %q, and only a message or a tool call runs a skill", hop.GetOperation())
	case skill == "":
		return receipt.Refuse(receipt.MalformedRequest, "the skill is missing")
	case target.GetAccessType() == policy.AccessTool && skill != target.GetName():
		return receipt.Refuse(receipt.MalformedRequest, "a tool's skill is its name, %q", target.GetName())
	}
	return nil
}

// attributesOf returns those that a receipt names by their hash. All the hops of one
// token share them, so they are seldom fetched.
func (g *Gate) attributesOf(ctx context.Context, hop *waybillv1.Receipt) ([]byte, error) {
	hash := string(hop.GetAttributesHash())
	if known, ok := g.attributes.GetIfPresent(hash); ok {
		return known, nil
	}
	stored, err := g.link.Attributes(ctx, hop.GetId())
	switch {
	case err != nil:
		return nil, err
	case stored == nil:
		return nil, receipt.Refuse(receipt.InvalidToken, "the log no longer holds the hop's groups and claims")
	case string(receipt.Hash(string(stored))) != hash:
		return nil, fmt.Errorf("the attributes stored beside receipt %s are not those that it names", hop.GetId())
	}
	g.attributes.Set(hash, stored)
	return stored, nil
}
