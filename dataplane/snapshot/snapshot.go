// Package snapshot compiles a gateway's configuration into the form that a hop
// reads. A snapshot never changes: a new version is a new snapshot.
package snapshot

import (
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/waybill-gateway/waybill/dataplane/credential"
	"github.com/waybill-gateway/waybill/dataplane/token"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/chain"
	"github.com/waybill-gateway/waybill/internal/clients"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/oidc"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// A Snapshot is one gateway's configuration at one policy version.
type Snapshot struct {
	Version int64
	// Serial differs between any two snapshots in this process, even if a
	// controller that lost its data repeats a version.
	Serial uint64

	Gateway *waybillv1.Gateway
	// URL is the gateway's, with no trailing slash, and Path is its path.
	URL, Path   string
	Tokens      *token.Issuer
	Providers   *identity.Providers
	Login       *oidc.RelyingParty
	Clients     clients.Set
	Policies    *policy.Set
	Revocations revocation.Set
	// LogKey is the log's public key in signed-note form, and LogVerifier uses it.
	LogKey      string
	LogVerifier note.Verifier

	ruling.Limits
	// withdrawn is the policy version of the last emergency rotation.
	withdrawn int64
	bridges   map[string]*bridge
	servers   map[string]*Route
}

// A Route is the way to one agent or MCP server.
type Route struct {
	// PublicURL is where callers reach it, with no trailing slash.
	PublicURL string
	// Audience is its own URL exactly as configured, and URL is that parsed.
	Audience string
	URL      *url.URL
	Client   *upstream.Client

	// Bridge is set for an agent, and Agent too if the bridge lists it.
	Bridge *waybillv1.Bridge
	Agent  *waybillv1.Agent
	// Server is set for an MCP server, and Credential if it is a third party's.
	Server     *waybillv1.McpServer
	Credential *credential.Source

	Rules ruling.Rules
}

// CheckActor refuses an identity other than the one that the bridge pins for the agent.
func (r *Route) CheckActor(actor chain.Identity) error {
	pin := r.Agent.GetActorIdentity()
	if pin != nil && (pin.GetIssuer() != actor.Issuer || pin.GetSubject() != actor.Subject) {
		return receipt.Refuse(receipt.CardMismatch, "the agent's card names the actor %q of %q, and the bridge pins another actorIdentity", actor.Subject, actor.Issuer)
	}
	return nil
}

var agentName = regexp.MustCompile(`^[a-z0-9_-]{1,63}$`)

// Route returns the way to target.
func (s *Snapshot) Route(target policy.Target) (*Route, error) {
	if target.AccessType != policy.AccessAgent {
		if route := s.servers[target.Server]; route != nil {
			return route, nil
		}
		return nil, receipt.Refuse(receipt.UnknownTarget, "this gateway has no MCP server %q", target.Server)
	}
	bridge := s.bridges[target.Bridge]
	if bridge == nil {
		return nil, receipt.Refuse(receipt.UnknownTarget, "this gateway has no bridge %q", target.Bridge)
	}
	if route := bridge.known(target.Name); route != nil {
		return route, nil
	}
	if !agentName.MatchString(target.Name) {
		return nil, receipt.Refuse(receipt.UnknownTarget, "an agent's name is 1 to 63 of a-z, 0-9, _ and -")
	}
	if bridge.host == nil {
		return nil, receipt.Refuse(receipt.UnknownTarget, "bridge %q has no agent %q", target.Bridge, target.Name)
	}
	return bridge.hosted(target.Name), nil
}

// Published returns the route whose public URL is address, with or without a
// trailing slash.
func (s *Snapshot) Published(address string) (*Route, bool) {
	var target policy.Target
	path, ours := strings.CutPrefix(strings.TrimSuffix(address, "/"), s.URL+"/")
	switch parts := strings.Split(path, "/"); {
	case len(parts) == 2 && parts[0] == "mcp":
		target = policy.Target{AccessType: policy.AccessServer, Server: parts[1]}
	case len(parts) == 4 && parts[0] == "a2a" && parts[2] == "agents":
		target = policy.Target{AccessType: policy.AccessAgent, Bridge: parts[1], Name: parts[3]}
	}
	route, err := s.Route(target)
	return route, ours && err == nil
}

// CheckStanding refuses what was decided on a policy version from before an
// emergency rotation, since the token that it rested on may have been forged.
func (s *Snapshot) CheckStanding(version int64) error {
	if version < s.withdrawn {
		return receipt.Refuse(receipt.Revoked, "the gateway's keys have been withdrawn since it was allowed")
	}
	return nil
}

// Readmit holds a chain to today's limits and its two ends to their providers as
// they are now. The chain that it returns may end sooner.
func (s *Snapshot) Readmit(c chain.Chain) (chain.Chain, error) {
	return s.Limits.Readmit(s.Providers, c)
}
