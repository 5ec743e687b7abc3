package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// checkTogether reports what is wrong between the resources that the plan leaves.
func (p *plan) checkTogether() {
	var key resource.Key
	references := references{plan: p, report: func(field, message string) {
		p.problems = append(p.problems, p.problem(key, field, message))
	}}
	// Nothing refers to a policy, so a change to policies alone can break no other resource.
	onlyPolicies := !slices.ContainsFunc(p.differences, func(d *waybillv1.Difference) bool {
		return d.GetAction() != unchanged && d.GetRef().GetKind() != policyKind
	})
	if onlyPolicies {
		for key = range p.positions {
			references.check(p.after.resources[key].GetResource())
		}
		return
	}
	var providers []*waybillv1.IdentityProvider
	for key = range p.after.resources {
		r := p.after.resources[key].GetResource()
		references.check(r)
		if provider := r.GetIdentityProvider(); provider != nil {
			providers = append(providers, provider)
		}
	}
	p.checkIssuers(providers)
	p.checkSubjectClaims(providers)
}

// checkIssuers reports providers that share an issuer but not its keys. A principal
// is an issuer and a subject, so either set of keys could speak for the other's.
func (p *plan) checkIssuers(providers []*waybillv1.IdentityProvider) {
	// The one that has stood longest is taken to be right.
	slices.SortFunc(providers, func(a, b *waybillv1.IdentityProvider) int {
		return cmp.Or(cmp.Compare(a.GetVersion(), b.GetVersion()), cmp.Compare(a.GetName(), b.GetName()))
	})
	firsts := map[string]*waybillv1.IdentityProvider{}
	for _, provider := range providers {
		first, field := firsts[provider.GetIssuer()], ""
		switch {
		case first == nil:
			firsts[provider.GetIssuer()] = provider
		case !proto.Equal(provider.GetJwks(), first.GetJwks()):
			field = "jwks"
		case provider.GetJwksUrl() != first.GetJwksUrl():
			field = "jwksUrl"
		case provider.GetCa() != first.GetCa():
			field = "ca"
		case provider.GetTokenFile() != first.GetTokenFile():
			field = "tokenFile"
		}
		if field != "" {
			message := fmt.Sprintf("must be the same as in %s %q: providers that share an issuer must share its keys", providerKind, first.GetName())
			p.problems = append(p.problems, p.problem(resource.Key{Kind: providerKind, Name: provider.GetName()}, field, message))
		}
	}
}

// checkSubjectClaims reports providers that would give one issuer's people two
// names. Under the second, a person could approve their own request, and outlast
// the revocation of the first. The providers are in the order that checkIssuers left.
func (p *plan) checkSubjectClaims(providers []*waybillv1.IdentityProvider) {
	firsts := map[string]*waybillv1.IdentityProvider{}
	for _, provider := range providers {
		switch first := firsts[provider.GetIssuer()]; {
		case provider.GetPrincipalKind() != chain.Person:
		case first == nil:
			firsts[provider.GetIssuer()] = provider
		case cmp.Or(provider.GetSubjectClaim(), "sub") != cmp.Or(first.GetSubjectClaim(), "sub"):
			message := fmt.Sprintf("must be the same as in %s %q: one issuer's people must each have one name", providerKind, first.GetName())
			p.problems = append(p.problems, p.problem(resource.Key{Kind: providerKind, Name: provider.GetName()}, "subjectClaim", message))
		}
	}
}

// references checks what one resource at a time refers to.
type references struct {
	*plan
	report reporter
}

func (r references) check(checked *waybillv1.Resource) {
	if field, name, _ := secretOf(checked); name != "" {
		r.secret(field, name)
	}
	switch kind := checked.GetKind().(type) {
	case *waybillv1.Resource_IdentityProvider:
		r.actors("requiredActor", kind.IdentityProvider.GetRequiredActor())
	case *waybillv1.Resource_Bridge:
		r.find("", "gateway", gatewayKind, kind.Bridge.GetGateway())
	case *waybillv1.Resource_McpServer:
		r.find("", "gateway", gatewayKind, kind.McpServer.GetGateway())
	case *waybillv1.Resource_Client:
		r.client(kind.Client)
	case *waybillv1.Resource_RoleBinding:
		r.principals("subject", kind.RoleBinding.GetSubject())
	case *waybillv1.Resource_Policy:
		r.principals("subject", kind.Policy.GetSubject())
		r.actors("actor", kind.Policy.GetActor())
		r.target(kind.Policy.GetTarget())
		r.approvers(kind.Policy.GetReview().GetApprovers())
	}
}

func (r references) secret(field, name string) {
	if _, ok := r.after.secrets[name]; !ok {
		_, existed := r.before.secrets[name]
		r.missing(field, resource.Key{Kind: secretKind, Name: name}, existed)
	}
}

func (r references) approvers(matcher *waybillv1.PrincipalMatcher) {
	r.principals("review.approvers", matcher)
	if r.after.get(providerKind, matcher.GetProvider()).GetIdentityProvider().GetPrincipalKind() == chain.Agent {
		r.report("review.approvers.provider", "vouches for agents, and approvers must be people")
	}
}

// secretOf returns the secret that a resource refers to, if any, the field that
// does, and whether the replicas that serve the resource need its value.
func secretOf(r *waybillv1.Resource) (field, name string, forReplicas bool) {
	switch credential := r.GetMcpServer().GetCredential(); {
	case credential.GetHeader() != nil:
		return "credential.header.secret", credential.GetHeader().GetSecret(), true
	case credential.GetOauth() != nil:
		return "credential.oauth.clientSecret", credential.GetOauth().GetClientSecret(), true
	case credential.GetPersonal() != nil:
		return "credential.personal.clientSecret", credential.GetPersonal().GetClientSecret(), false
	case r.GetIdentityProvider() != nil:
		return "login.clientSecret", r.GetIdentityProvider().GetLogin().GetClientSecret(), true
	default:
		return "requestWebhook.secret", r.GetGateway().GetRequestWebhook().GetSecret(), false
	}
}

// find returns the resource that a field names. It is nil if that is reported
// missing, or the field is not set.
func (r references) find(parent, field, kind, name string) *waybillv1.Resource {
	if name == "" {
		return nil
	}
	found := r.after.get(kind, name)
	if found == nil {
		r.missing(strings.TrimPrefix(parent+"."+field, "."), resource.Key{Kind: kind, Name: name}, r.before.get(kind, name) != nil)
	}
	return found
}

func (r references) missing(field string, key resource.Key, existed bool) {
	if existed {
		r.report(field, fmt.Sprintf("refers to %v, which would be deleted", key))
	} else {
		r.report(field, fmt.Sprintf("refers to %v, which does not exist", key))
	}
}

func (r references) principals(field string, matcher *waybillv1.PrincipalMatcher) {
	if len(matcher.GetClients()) > 0 {
		r.report(field+".clients", "matches nobody here, since a Client is only ever an actor")
	}
	provider := r.find(field, "provider", providerKind, matcher.GetProvider()).GetIdentityProvider()
	if provider == nil {
		return
	}
	if len(matcher.GetGroups()) > 0 && provider.GetGroupsClaim() == "" {
		r.report(field+".groups", fmt.Sprintf("needs a groupsClaim in %s %q", providerKind, provider.GetName()))
	}
	if len(matcher.GetClaims()) == 0 {
		return
	}
	for _, claim := range slices.Sorted(maps.Keys(matcher.GetClaims())) {
		if !keeps(provider, claim) {
			r.report(field+".claims", fmt.Sprintf("needs %q among the keepClaims of %s %q", claim, providerKind, provider.GetName()))
		}
	}
}

// keeps reports whether policies can see a claim: one that the provider reads, or is told to keep.
func keeps(provider *waybillv1.IdentityProvider, claim string) bool {
	_, required := provider.GetRequiredClaims()[claim]
	read := []string{cmp.Or(provider.GetSubjectClaim(), "sub"), provider.GetDisplayClaim(), provider.GetGroupsClaim()}
	return claim != "" && (required || slices.Contains(read, claim) || slices.Contains(provider.GetKeepClaims(), claim))
}

// agentPattern matches the patterns that can match an agent's name.
var agentPattern = regexp.MustCompile(`^[a-z0-9_*-]*$`)

func (r references) target(target *waybillv1.TargetMatcher) {
	r.find("target", "server", serverKind, target.GetServer())
	bridge := r.find("target", "bridge", bridgeKind, target.GetBridge()).GetBridge()
	if target.GetAccessType() != policy.AccessAgent {
		return
	}
	for i, name := range target.GetNames() {
		listed := func(agent *waybillv1.Agent) bool { return agent.GetName() == name }
		switch field := fmt.Sprintf("target.names[%d]", i); {
		case !agentPattern.MatchString(name):
			r.report(field, "matches no agent: give the name without its bridge, in lower-case letters, digits, _ and -")
		case bridge != nil && bridge.AgentHost == nil && !strings.Contains(name, "*") && !slices.ContainsFunc(bridge.GetAgents(), listed):
			r.report(field, fmt.Sprintf("%s %q has no agent %q, and no agentHost", bridgeKind, bridge.GetName(), name))
		}
	}
}
