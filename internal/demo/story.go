package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/note"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/narrate"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/termtext"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
)

const storyTimeout = 2 * time.Minute

const opening = `Waybill stands in every arrow of this chain:

    caller -> triage agent -> incident agent -> tickets (MCP server)

It decides each hop by who began the chain and who calls now, and commits a
receipt before the call goes on. The tables are read back from those receipts.`

// A scene is one request to the triage agent, and what must come of it.
type scene struct {
	title, caller string
	grant         func(*Cast) (waybill.Grant, error)
	skill, tool   string
	// before, if set, is what happens first.
	before func(*stage, context.Context) error
	// reason is the decision on the tool call, and closed the incident's state after it.
	reason receipt.Reason
	closed bool
	moral  string
}

var scenes = []scene{{
	title:  "Dana, a responder, asks about incident 4711.",
	caller: "dana", grant: (*Cast).Dana, skill: ReadIncident, tool: "get_incident",
	reason: receipt.Allowed,
	moral:  "Each agent joins the chain by proving who it is, so the last hop still names Dana.",
}, {
	title:  "A nightly agent asks to close it.",
	caller: "nightly", grant: (*Cast).Nightly, skill: CloseIncident, tool: "close_incident",
	reason: receipt.NoMatchingPolicy,
	moral:  "No responder began this chain, so the call never reached the tool.",
}, {
	title:  "Dana asks to close it.",
	caller: "dana", grant: (*Cast).Dana, skill: CloseIncident, tool: "close_incident",
	reason: receipt.ReviewRequired,
	moral:  "The same agents made the same call. Dana may, but it takes a second person's approval.",
}, {
	title:  "Lee, another responder, approves, and Dana asks again.",
	caller: "dana", grant: (*Cast).Dana, skill: CloseIncident, tool: "close_incident",
	before: (*stage).approve,
	reason: receipt.Allowed, closed: true,
	moral: "The grant was spent in the commit of that receipt, which names Lee.",
}}

func (s *stage) play(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storyTimeout)
	defer cancel()
	s.say(opening)
	for i, scene := range scenes {
		s.say("\n%d. %s\n", i+1, scene.title)
		if err := s.playScene(ctx, scene); err != nil {
			return fmt.Errorf("scene %d: %w", i+1, err)
		}
	}
	s.say("\nAfterwards: who closed incident %d?\n", IncidentID)
	return s.investigate(ctx)
}

func (s *stage) playScene(ctx context.Context, scene scene) error {
	if scene.before != nil {
		if err := scene.before(s, ctx); err != nil {
			return err
		}
	}
	grant, err := scene.grant(s.Cast)
	if err != nil {
		return err
	}
	answer, err := s.ask(ctx, grant, scene.skill)
	if err != nil {
		return err
	}
	receipts, err := s.receipts(ctx)
	if err != nil {
		return err
	}

	var hops []string
	table := termtext.NewTable(s.out, "   CHAIN", "CALLS", "OUTCOME", "REASON", "POLICY")
	for _, r := range receipts {
		// Token exchanges and MCP's handshake have receipts too, but are not the story.
		if r.GetChainId() == receipts[len(receipts)-1].GetChainId() && r.GetBasis() == receipt.BasisFull {
			chain, target := receipt.ChainText(r.GetChain()), receipt.TargetText(r.GetTarget())
			table.Row("   "+chain, target, r.GetOutcome(), r.GetReason(), narrate.Policies(r))
			hops = append(hops, fmt.Sprintf("%s: %s: %s", chain, target, r.GetReason()))
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	told := []string{
		scene.caller + ": agent ops/triage: allowed",
		scene.caller + " > triage: agent ops/incident: allowed",
		fmt.Sprintf("%s > triage > incident: tool tickets/%s: %s", scene.caller, scene.tool, scene.reason),
	}
	if !slices.Equal(hops, told) || s.Tickets.Closed() != scene.closed {
		return fmt.Errorf("the hops were %q and not %q, and the answer was %q", hops, told, answer)
	}
	s.say("\n   %s\n   %s", s.Tickets.describe(), scene.moral)
	return nil
}

// ask begins a chain, and asks the triage agent to use a skill on the incident.
func (s *stage) ask(ctx context.Context, grant waybill.Grant, skill string) (string, error) {
	token, err := s.Token(ctx, grant)
	if err != nil {
		return "", err
	}
	return s.Ask(ctx, token, "triage", Request{Skill: skill, ID: IncidentID})
}

// investigate answers from the log alone, and checks the proof as an auditor would.
func (s *stage) investigate(ctx context.Context) error {
	receipts, err := s.receipts(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(receipts, func(r *waybillv1.Receipt) bool {
		return r.GetSkill() == "close_incident" && r.GetResource() == fmt.Sprint("incident/", IncidentID) && r.GetOutcome() == receipt.Allow
	})
	if i < 0 {
		return errors.New("no receipt shows who closed the incident")
	}
	found, err := s.log.GetReceipt(ctx, &waybillv1.GetReceiptRequest{Id: receipts[i].GetId()})
	if err != nil {
		return err
	}
	head, err := s.log.GetCheckpoint(ctx, &waybillv1.GetCheckpointRequest{})
	if err != nil {
		return err
	}
	key, err := note.NewVerifier(head.GetLogKey())
	if err != nil {
		return err
	}
	entry, err := receipt.VerifyProof(found.GetProof(), key)
	if err != nil {
		return err
	}
	r := entry.GetReceipt()
	s.say("   Who       %s, vouched for by %s", r.GetSubject().GetSubject(), found.GetAttributes().GetSubject().GetProvider())
	s.say("   Through   %s", receipt.ChainText(r.GetChain()[1:]))
	s.say("   Policy    %s, at policy version %d", narrate.Policies(r), r.GetPolicyVersion())
	s.say("   Review    %s", narrate.Grants(r))
	s.say("   Receipt   %s", r.GetId())
	s.say("   Proof     entry %d of the log, checked against its signed checkpoint", entry.GetIndex())

	trace, err := s.log.TraceReceipt(ctx, &waybillv1.TraceReceiptRequest{Id: r.GetId()})
	if err != nil {
		return err
	}
	s.say("\n$ waybill receipts trace %s\n", r.GetId())
	return narrate.Trace(s.out, trace, r.GetId())
}

// receipts returns the story's receipts, oldest first. They fit in one page.
func (s *stage) receipts(ctx context.Context) ([]*waybillv1.Receipt, error) {
	page, err := s.log.ListReceipts(ctx, &waybillv1.ListReceiptsRequest{PageSize: 1000})
	var receipts []*waybillv1.Receipt
	for _, decision := range slices.Backward(page.GetDecisions()) {
		receipts = append(receipts, decision.GetReceipt())
	}
	return receipts, err
}
