package console

import (
	"cmp"
	"net/url"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// A kind says how resources of one kind are presented. Its form has every field, named here or not.
type kind struct {
	// Kind is the API's name for it, and Path that of its pages.
	Kind, Path string
	// Title names many, and Noun one.
	Title, Noun, About string
	Columns            []string
	// filter is the one that finds a resource's receipts by its name, if any.
	filter string
	// first are the fields that a form shows unfolded, and preset the values that a new one has.
	first  []string
	preset url.Values
	cells  func(*waybillv1.Resource) []string
}

var kinds = []*kind{{
	Kind: "Bridge", Path: "bridges", Title: "Bridges", Noun: "A2A bridge",
	About:   "A bridge puts the gateway in front of the A2A agents on one host.",
	Columns: []string{"Gateway", "Agent host", "Listed agents"}, filter: "target",
	first: []string{"gateway", "agentHost"}, preset: url.Values{"gateway": {"default"}},
	cells: func(r *waybillv1.Resource) []string {
		var agents []string
		for _, agent := range r.GetBridge().GetAgents() {
			agents = append(agents, agent.GetName())
		}
		return []string{r.GetBridge().GetGateway(), r.GetBridge().GetAgentHost(), strings.Join(agents, ", ")}
	},
}, {
	Kind: "McpServer", Path: "servers", Title: "MCP servers", Noun: "MCP server",
	About:   "The gateway decides each call to a server's tools, prompts and resources.",
	Columns: []string{"Gateway", "URL"}, filter: "target",
	first: []string{"gateway", "url"}, preset: url.Values{"gateway": {"default"}},
	cells: func(r *waybillv1.Resource) []string {
		return []string{r.GetMcpServer().GetGateway(), r.GetMcpServer().GetUrl()}
	},
}, {
	Kind: "Policy", Path: "policies", Title: "Policies", Noun: "policy",
	About:   "Deny beats allow, and a call that nothing allows is denied.",
	Columns: []string{"Effect", "Subject", "Actor", "Target", "Scope"},
	first:   []string{"effect", "subject", "actor", "target", "skills", "resources", "when", "review"},
	cells: func(r *waybillv1.Resource) []string {
		p := r.GetPolicy()
		scope := joined("; ", strings.Join(p.GetSkills(), ", "), strings.Join(p.GetActions(), ", "), strings.Join(p.GetResources(), ", "), p.GetWhen())
		effect := p.GetEffect()
		if p.GetMode() == "observe" {
			effect += ", observed"
		}
		return []string{effect, matcherText(p.GetSubject()), matcherText(p.GetActor()), targetMatcherText(p.GetTarget()), scope}
	},
}, {
	Kind: "IdentityProvider", Path: "providers", Title: "Providers", Noun: "provider",
	About:   "A provider vouches for people or for agents.",
	Columns: []string{"Vouches for", "Issuer", "Subjects"},
	first:   []string{"principalKind", "issuer", "audiences", "subjects", "groupsClaim", "displayClaim", "login"},
	cells: func(r *waybillv1.Resource) []string {
		p := r.GetIdentityProvider()
		return []string{map[string]string{"person": "people", "agent": "agents"}[p.GetPrincipalKind()], p.GetIssuer(), strings.Join(p.GetSubjects(), ", ")}
	},
}, {
	Kind: "Client", Path: "clients", Title: "Clients", Noun: "client",
	About:   "A client is a program, such as a desktop assistant, that people may sign in from.",
	Columns: []string{"Gateway", "Known by"},
	first:   []string{"gateway", "redirectUris", "metadataUrl"}, preset: url.Values{"gateway": {"default"}},
	cells: func(r *waybillv1.Resource) []string {
		c := r.GetClient()
		return []string{c.GetGateway(), cmp.Or(c.GetMetadataUrl(), strings.Join(c.GetRedirectUris(), ", "))}
	},
}, {
	Kind: "RoleBinding", Path: "roles", Title: "Role bindings", Noun: "role binding",
	About:   "An admin may change everything, and an auditor may read it. Approving takes no role.",
	Columns: []string{"Role", "Held by"},
	first:   []string{"role", "subject"},
	cells: func(r *waybillv1.Resource) []string {
		return []string{r.GetRoleBinding().GetRole(), matcherText(r.GetRoleBinding().GetSubject())}
	},
}, {
	Kind: "Gateway", Path: "gateways", Title: "Gateways", Noun: "gateway",
	About:   "A gateway is one public address, served by any number of replicas.",
	Columns: []string{"URL"},
	first:   []string{"url"},
	cells:   func(r *waybillv1.Resource) []string { return []string{r.GetGateway().GetUrl()} },
}}

// referrers are the fields that name a resource, and its kind.
var referrers = map[string]string{"gateway": "Gateway", "provider": "IdentityProvider", "bridge": "Bridge", "server": "McpServer", "client": "Client"}

// A setup is what the two sides of a bridge or a server need to be told.
type setup struct {
	// Addresses are what callers call, and Accept what the upstream must check.
	Addresses, Accept []pair
	// AddPolicy leads to the form for a policy that allows calls to it.
	AddPolicy string
}

func setupOf(r *waybillv1.Resource, gatewayURL string) *setup {
	s := &setup{Accept: []pair{{"JWKS URL", gatewayURL + "/.well-known/jwks.json"}, {"Issuer", gatewayURL}}}
	if server := r.GetMcpServer(); server != nil {
		s.Addresses = []pair{{"Address", gatewayURL + "/mcp/" + server.GetName()}}
		s.AddPolicy = link("policies/_add", "effect", "allow", "target.accessType", "tool", "target.server", server.GetName())
		if s.Accept = append(s.Accept, pair{"Audience", server.GetUrl()}); server.GetCredential() != nil {
			s.Accept = nil // It is sent its own credential, and no token of the gateway's.
		}
		return s
	}
	bridge := r.GetBridge()
	s.AddPolicy = link("policies/_add", "effect", "allow", "target.accessType", "agent", "target.bridge", bridge.GetName())
	add := func(label, name, url string) {
		s.Addresses = append(s.Addresses, pair{"Address" + label, gatewayURL + "/a2a/" + bridge.GetName() + "/agents/" + name})
		s.Accept = append(s.Accept, pair{"Audience" + label, cmp.Or(url, bridge.GetAgentHost()+"/"+name)})
	}
	if bridge.GetAgentHost() != "" {
		add(" of any agent on the host", "{agent}", "")
	}
	for _, agent := range bridge.GetAgents() {
		add(" of "+agent.GetName(), agent.GetName(), agent.GetUrl())
	}
	return s
}
