// Package replay decides recorded and described calls by any configuration, with
// the steps and the evaluator that replicas use. It needs no network.
package replay

import (
	"fmt"
	"log/slog"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/identity"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/internal/revocation"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

// A Config is every resource at one version, compiled. It never changes, and is
// safe for concurrent use.
type Config struct {
	providers   *identity.Providers
	policies    *policy.Set
	revocations revocation.Set

	// All of these are by name.
	gateways         map[string]ruling.Limits
	bridges, servers map[string]*destination
	providerSpecs    map[string]identity.Provider
	policySpecs      map[string]compiledPolicy
}

type compiledPolicy struct {
	spec     *waybillv1.Policy
	compiled *policy.Policy
}

// A destination is a bridge or an MCP server.
type destination struct {
	gateway string
	version int64
	agents  map[string]*ruling.Rules
	// rest serves every other name, and is nil for a bridge with no agentHost.
	rest *ruling.Rules
}

// New compiles resources that have passed the API's validation.
func New(resources []*waybillv1.SnapshotResource) (*Config, error) {
	return new(Config).Next(resources)
}

// Next is like New, but does not compile again the policies that c was made from.
func (c *Config) Next(resources []*waybillv1.SnapshotResource) (*Config, error) {
	next := &Config{
		gateways: map[string]ruling.Limits{}, bridges: map[string]*destination{}, servers: map[string]*destination{},
		providerSpecs: map[string]identity.Provider{}, policySpecs: make(map[string]compiledPolicy, len(resources)),
	}
	var providers []identity.Provider
	var policies []*policy.Policy
	var revocations []*waybillv1.Revocation
	for _, item := range resources {
		var err error
		switch kind := item.GetResource().GetKind().(type) {
		case *waybillv1.Resource_Gateway:
			next.gateways[kind.Gateway.GetName()], err = ruling.LimitsOf(kind.Gateway)
		case *waybillv1.Resource_IdentityProvider:
			provider := identity.Provider{Spec: kind.IdentityProvider, Created: item.GetCreated()}
			providers, next.providerSpecs[provider.Spec.GetName()] = append(providers, provider), provider
		case *waybillv1.Resource_Client:
			provider := identity.ClientProvider(kind.Client, item.GetCreated())
			providers, next.providerSpecs[provider.Spec.GetName()] = append(providers, provider), provider
		case *waybillv1.Resource_Bridge:
			next.bridges[kind.Bridge.GetName()], err = compileBridge(kind.Bridge)
		case *waybillv1.Resource_McpServer:
			server := &destination{gateway: kind.McpServer.GetGateway(), version: kind.McpServer.GetVersion(), rest: new(ruling.Rules)}
			*server.rest, err = ruling.ServerRules(kind.McpServer)
			next.servers[kind.McpServer.GetName()] = server
		case *waybillv1.Resource_Revocation:
			revocations = append(revocations, kind.Revocation)
		case *waybillv1.Resource_Policy:
			p := c.policySpecs[kind.Policy.GetName()]
			if p.spec != kind.Policy {
				p.spec = kind.Policy
				p.compiled, err = policy.Compile(p.spec)
			}
			policies, next.policySpecs[p.spec.GetName()] = append(policies, p.compiled), p
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", resource.Ref(item.GetResource()), err)
		}
	}
	next.policies, next.revocations = policy.NewSet(policies), revocation.NewSet(revocations)
	var err error
	// No JWT is verified here, so the cache stays empty.
	next.providers, err = identity.NewProviders(providers, identity.NewKeyCache(slog.New(slog.DiscardHandler)))
	return next, err
}

func compileBridge(spec *waybillv1.Bridge) (*destination, error) {
	bridge := &destination{gateway: spec.GetGateway(), version: spec.GetVersion(), agents: map[string]*ruling.Rules{}}
	if spec.GetAgentHost() != "" {
		bridge.rest = new(ruling.Rules)
	}
	for _, agent := range spec.GetAgents() {
		rules, err := ruling.AgentRules(agent)
		if err != nil {
			return nil, fmt.Errorf("agent %s: %w", agent.GetName(), err)
		}
		bridge.agents[agent.GetName()] = &rules
	}
	return bridge, nil
}

// find returns the rules of a target, and the gateway that it is behind.
func (c *Config) find(target policy.Target) (rules *ruling.Rules, gateway string, err error) {
	if target.AccessType != policy.AccessAgent {
		if server := c.servers[target.Server]; server != nil {
			return server.rest, server.gateway, nil
		}
		return nil, "", receipt.Refuse(receipt.UnknownTarget, "there is no MCP server %q", target.Server)
	}
	switch bridge := c.bridges[target.Bridge]; {
	case bridge == nil:
		return nil, "", receipt.Refuse(receipt.UnknownTarget, "there is no bridge %q", target.Bridge)
	case bridge.agents[target.Name] != nil:
		return bridge.agents[target.Name], bridge.gateway, nil
	case bridge.rest != nil:
		return bridge.rest, bridge.gateway, nil
	}
	return nil, "", receipt.Refuse(receipt.UnknownTarget, "bridge %q has no agent %q", target.Bridge, target.Name)
}
