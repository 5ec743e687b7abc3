package replay

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// Check decides and explains a call that nobody made. The error is a fault in the
// description, and is safe to show.
func (c *Config) Check(described *waybillv1.DescribedCall, now time.Time) (*waybillv1.Explanation, error) {
	call := &policy.Call{Target: ruling.TargetOf(described.GetTarget()), Input: ruling.InputOf(described), Time: now}
	call.Operation = cmp.Or(described.GetOperation(), ruling.UsualOperation(call.Target.AccessType))
	if described.GetTime() != nil {
		call.Time = described.GetTime().AsTime()
	}
	if err := cmp.Or(checkTarget(call.Target), checkNumbers(described)); err != nil {
		return nil, err
	}
	if described.GetSubject().GetClient() != "" {
		return nil, errors.New("subject: a Client is only ever an actor")
	}
	subject, err := c.vouch(described.GetSubject())
	if err != nil {
		return nil, fmt.Errorf("subject: %w", err)
	}
	ends := chain.Chain{Subject: subject, Actor: subject, Version: revocation.Now}
	if described.GetActor() != nil {
		actor, err := c.vouch(described.GetActor())
		if err != nil {
			return nil, fmt.Errorf("actor: %w", err)
		}
		ends = ends.Extend(actor)
	}
	// A misspelt target is an error, or a case that expects a denial would pass by it.
	rules, gateway, err := c.find(call.Target)
	if err != nil {
		return nil, errors.New("target: " + receipt.AsRefusal(err, receipt.UnknownTarget).Detail)
	}
	limits, found := c.gateways[gateway]
	if !found {
		return nil, fmt.Errorf("target: there is no gateway %q", gateway)
	}
	ends, err = limits.Readmit(c.providers, ends)
	if err := cmp.Or(err, c.revocations.CheckCall(&ends, call.Target)); err != nil {
		return c.explain(refused(err)), nil
	}
	call.Subject, call.Actor = &ends.Subject, &ends.Actor

	verdict, err := c.check(call, rules, policy.Facts{Skill: described.GetSkill(), Action: described.GetAction(), Resource: described.GetResource()})
	switch {
	case err != nil:
		return nil, err
	case verdict.CouldAllow:
		verdict.detail = "The decision depends on the message or its facts, which the call does not describe."
	case verdict.basis == receipt.BasisAdmission && verdict.Allowed():
		verdict.detail = "The agent is guarded, so this only admits the message. Give a skill to see what its guard would be told."
	}
	return c.explain(verdict), nil
}

func (c *Config) check(call *policy.Call, rules *ruling.Rules, given policy.Facts) (Verdict, error) {
	call.Facts = ruling.RequestFacts(call.Target)
	reachOnly := call.Target.AccessType == policy.AccessServer || call.Target.AccessType == policy.AccessAgent && ruling.ReachAdmits(call.Operation)
	basis, _ := rules.Frame(call, reachOnly)
	switch basis {
	case receipt.BasisAdmission:
		if admission := c.ask(basis, call); !admission.Allowed() || given == (policy.Facts{}) {
			return admission, nil
		}
		return c.ask(receipt.BasisFull, &policy.Call{
			Subject: call.Subject, Actor: call.Actor, Target: call.Target, Operation: call.Operation, Time: call.Time, Facts: given,
			Input: noInput, Settled: c.policies.Settle(call),
		}), nil
	case receipt.BasisFull:
		return c.checkInFull(call, rules.Facts(call.Target), given)
	}
	return c.ask(basis, call), nil
}

// checkInFull takes given facts in place of those that expressions give. It refuses
// any other, which would let a case pass that no real call could.
func (c *Config) checkInFull(call *policy.Call, expressions *policy.FactRules, given policy.Facts) (Verdict, error) {
	for _, fact := range []struct {
		name, given string
		value       *string
		which       policy.Partial
	}{
		{"skill", given.Skill, &call.Facts.Skill, policy.PartialSkill},
		{"action", given.Action, &call.Facts.Action, policy.PartialAction},
		{"resource", given.Resource, &call.Facts.Resource, policy.PartialResource},
	} {
		if fact.given != "" && fact.given != *fact.value && expressions.Failed(policy.Facts{})&fact.which == 0 {
			return Verdict{}, fmt.Errorf("%s: the target has no expression for it in `facts` and is not guarded, so no real call has this one", fact.name)
		}
		*fact.value = cmp.Or(fact.given, *fact.value)
	}
	if call.Target.AccessType == policy.AccessAgent && call.Input("message") == nil {
		call.Partial = expressions.Failed(call.Facts)
	}
	return c.ask(receipt.BasisFull, call), nil
}

func checkTarget(target policy.Target) error {
	switch isAgent := target.AccessType == policy.AccessAgent; {
	case ruling.UsualOperation(target.AccessType) == "":
		return fmt.Errorf("target.accessType: %q is not agent, tool, prompt, resource or server", target.AccessType)
	case isAgent != (target.Bridge != "") || isAgent == (target.Server != ""):
		return errors.New("target: an agent has a bridge, and anything else a server")
	case (target.AccessType == policy.AccessServer) != (target.Name == ""):
		return errors.New("target.name: every target but a whole server has a name")
	}
	return nil
}

// checkNumbers refuses a number that may have been rounded on its way into a Struct.
// A real call's would not be, and could get another answer.
func checkNumbers(described ruling.Description) error {
	for _, input := range []*structpb.Struct{described.GetArguments(), described.GetMessage(), described.GetMetadata()} {
		if mayBeRounded(structpb.NewStructValue(input)) {
			return errors.New("a number of 2^53 or more in the arguments, message or metadata cannot be described exactly")
		}
	}
	return nil
}

func mayBeRounded(value *structpb.Value) bool {
	for _, field := range value.GetStructValue().GetFields() {
		if mayBeRounded(field) {
			return true
		}
	}
	return math.Abs(value.GetNumberValue()) >= 1<<53 || slices.ContainsFunc(value.GetListValue().GetValues(), mayBeRounded)
}

// vouch returns a principal as a token would carry it, yet to be readmitted.
func (c *Config) vouch(described *waybillv1.DescribedPrincipal) (chain.Principal, error) {
	if name := described.GetClient(); name != "" {
		client, found := c.providerSpecs[chain.ClientPrefix+name]
		if !found {
			return chain.Principal{}, fmt.Errorf("there is no Client %q", name)
		}
		return identity.ClientPrincipal(name, client.Created, described.GetClaims().GetFields()[identity.ClaimedName].GetStringValue()), nil
	}
	provider, found := c.providerSpecs[described.GetProvider()]
	if !found {
		return chain.Principal{}, fmt.Errorf("there is no IdentityProvider %q", described.GetProvider())
	}
	claims := described.GetClaims().AsMap()
	claims[cmp.Or(provider.Spec.GetSubjectClaim(), "sub")] = described.GetSubject()
	if _, given := claims["email_verified"]; !given && provider.Spec.GetSubjectClaim() == "email" {
		claims["email_verified"] = true // No token names such a subject otherwise.
	}
	groups := []any{}
	for _, group := range described.GetGroups() {
		groups = append(groups, group)
	}
	name := provider.Spec.GetGroupsClaim()
	if name == "" && len(groups) > 0 {
		return chain.Principal{}, fmt.Errorf("provider %q has no groupsClaim, so it vouches for no groups", described.GetProvider())
	}
	if _, given := claims[name]; name != "" && (!given || len(groups) > 0) {
		claims[name] = groups
	}
	return chain.Principal{
		Issuer: provider.Spec.GetIssuer(), Subject: described.GetSubject(),
		Provider: described.GetProvider(), ProviderCreated: provider.Created, Claims: claims,
	}, nil
}
