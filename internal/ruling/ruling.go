// Package ruling holds the steps between a request and the policies' answer that
// need no network: readmitting the chain, finding the facts, choosing what to ask,
// and asking it of every reading of the resource. Replicas take them for live calls
// and replays for recorded ones, so the two cannot drift apart.
package ruling

import (
	"cmp"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/pattern"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Rules say how calls to one agent or MCP server get their facts. Under the zero
// value they have only those that the protocol names.
type Rules struct {
	guarded bool
	facts   []namedFacts
}

type namedFacts struct {
	names []string
	rules *policy.FactRules
}

// AgentRules compiles the rules of an agent that a bridge lists.
func AgentRules(agent *waybillv1.Agent) (Rules, error) {
	facts := agent.GetFacts()
	if facts == nil {
		return Rules{guarded: agent.GetGuarded()}, nil
	}
	rules, err := policy.CompileFacts(policy.AccessAgent, facts.GetSkill(), facts.GetAction(), facts.GetResource())
	return Rules{guarded: agent.GetGuarded(), facts: []namedFacts{{[]string{agent.GetName()}, rules}}}, err
}

// ServerRules compiles the rules of an MCP server.
func ServerRules(server *waybillv1.McpServer) (Rules, error) {
	var compiled Rules
	for _, facts := range server.GetFacts() {
		rules, err := policy.CompileFacts(policy.AccessTool, "", facts.GetAction(), facts.GetResource())
		if err != nil {
			return Rules{}, err
		}
		compiled.facts = append(compiled.facts, namedFacts{facts.GetNames(), rules})
	}
	return compiled, nil
}

// Facts returns the operator's expressions for a call to target, or nil.
func (r *Rules) Facts(target policy.Target) *policy.FactRules {
	if target.AccessType != policy.AccessAgent && target.AccessType != policy.AccessTool {
		return nil
	}
	for _, facts := range r.facts {
		if pattern.MatchAny(facts.names, target.Name) {
			return facts.rules
		}
	}
	return nil
}

// Frame works out a call's facts, in place, and returns the basis on which it is
// to be decided and the source of the facts, both as a receipt words them.
func (r *Rules) Frame(call *policy.Call, reachOnly bool) (basis, factsSource string) {
	if call.Facts != (policy.Facts{}) {
		factsSource = receipt.FromRequest
	}
	switch rules := r.Facts(call.Target); {
	case reachOnly:
		return receipt.BasisReach, factsSource
	case r.guarded:
		return receipt.BasisAdmission, factsSource
	case rules != nil:
		call.Facts, factsSource = rules.Evaluate(call), receipt.FromFacts
	}
	return receipt.BasisFull, factsSource
}

// ReachAdmits reports whether reach alone admits an A2A operation.
func ReachAdmits(operation string) bool {
	switch operation {
	case "GetTask", "ListTasks", "SubscribeToTask", "CancelTask", "GetExtendedAgentCard", "GetAgentCard":
		return true
	}
	return false
}

// Question returns what policies are asked on a basis.
func Question(basis string) policy.Question {
	switch basis {
	case receipt.BasisReach:
		return policy.Reach
	case receipt.BasisAdmission:
		return policy.Admit
	default:
		return policy.Decide
	}
}

// Ask puts a call to the policies, and returns their decision and the reading of
// the call that it rests on. The error refuses a call that is unfit to be asked about.
func Ask(policies *policy.Set, basis string, call *policy.Call) (policy.Decision, *policy.Call, error) {
	plain, err := plainReading(call)
	if err != nil {
		return policy.Decision{}, nil, err
	}
	decision := policies.Ask(call, Question(basis))
	reading, ambiguous := call, call.Ambiguous()
	if plain != nil {
		// An upstream may read the resource either way, so what restricts either applies.
		either := policies.AskEither(call, plain, Question(basis))
		if either.Reason != decision.Reason {
			reading = plain
		}
		decision, ambiguous = either, cmp.Or(ambiguous, plain.Ambiguous())
	}
	if ambiguous != "" {
		return policy.Decision{}, nil, receipt.Refuse(receipt.MalformedRequest, "the request holds another spelling of the key %q, which servers read differently", ambiguous)
	}
	return decision, reading, nil
}

// TargetOf returns the target that a receipt names.
func TargetOf(t *waybillv1.Target) policy.Target {
	return policy.Target{AccessType: t.GetAccessType(), Bridge: t.GetBridge(), Server: t.GetServer(), Name: t.GetName()}
}

// RequestFacts returns the facts that MCP itself names: a tool's name is its skill,
// and a resource's URI is its resource.
func RequestFacts(target policy.Target) policy.Facts {
	switch target.AccessType {
	case policy.AccessTool:
		return policy.Facts{Skill: target.Name}
	case policy.AccessResource:
		return policy.Facts{Resource: target.Name}
	default:
		return policy.Facts{}
	}
}

// UsualOperation returns the operation by which a kind of target is called, or ""
// if nothing is of that kind.
func UsualOperation(accessType string) string {
	return map[string]string{
		policy.AccessAgent: "SendMessage", policy.AccessTool: "tools/call", policy.AccessPrompt: "prompts/get",
		policy.AccessResource: "resources/read", policy.AccessServer: "initialize",
	}[accessType]
}
