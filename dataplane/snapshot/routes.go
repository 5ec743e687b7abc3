package snapshot

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/waybill-gateway/waybill/dataplane/credential"
	"github.com/waybill-gateway/waybill/dataplane/upstream"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/ruling"
)

type bridge struct {
	listed map[string]*Route
	// host is the route to agentHost itself, or nil if the bridge has none.
	host *Route
	// made holds the latest routes that hosted made, and count is how many it has made.
	made  sync.Map
	count atomic.Int64
}

// maxKeptRoutes bounds what callers can make a bridge remember by inventing names.
const maxKeptRoutes = 256

// known returns the route to an agent that is listed or has been called, or nil.
func (b *bridge) known(name string) *Route {
	if route, ok := b.made.Load(name); ok {
		return route.(*Route)
	}
	return b.listed[name]
}

// hosted returns the route to an agent that the bridge does not list.
func (b *bridge) hosted(name string) *Route {
	route, address := *b.host, *b.host.URL
	address.Path += "/" + name
	if address.RawPath != "" {
		address.RawPath += "/" + name
	}
	route.URL, route.Audience, route.PublicURL = &address, route.Audience+"/"+name, route.PublicURL+"/"+name
	if b.count.Add(1)%maxKeptRoutes == 0 {
		b.made.Clear()
	}
	b.made.Store(strings.Clone(name), &route)
	return &route
}

func newRoute(publicURL, audience string, settings *waybillv1.Upstream) (*Route, error) {
	address, err := url.Parse(audience)
	if err != nil {
		return nil, err
	}
	client, err := upstream.NewClient(address, settings)
	return &Route{PublicURL: publicURL, Audience: audience, URL: address, Client: client}, err
}

func compileBridge(spec *waybillv1.Bridge, gatewayURL string) (*bridge, error) {
	compiled := &bridge{listed: map[string]*Route{}}
	public, host := gatewayURL+"/a2a/"+spec.GetName()+"/agents", strings.TrimRight(spec.GetAgentHost(), "/")
	if host != "" {
		var err error
		if compiled.host, err = newRoute(public, host, spec.GetUpstream()); err != nil {
			return nil, err
		}
		compiled.host.Bridge = spec
	}
	for _, agent := range spec.GetAgents() {
		name := agent.GetName()
		route, err := newRoute(public+"/"+name, cmp.Or(agent.GetUrl(), host+"/"+name), cmp.Or(agent.GetUpstream(), spec.GetUpstream()))
		if err != nil {
			return nil, fmt.Errorf("agent %s: %w", name, err)
		}
		route.Bridge, route.Agent = spec, agent
		if route.Rules, err = ruling.AgentRules(agent); err != nil {
			return nil, fmt.Errorf("agent %s: %w", name, err)
		}
		compiled.listed[name] = route
	}
	return compiled, nil
}

func compileServer(spec *waybillv1.McpServer, gatewayURL string, secrets map[string]string, sign credential.Signer) (*Route, error) {
	route, err := newRoute(gatewayURL+"/mcp/"+spec.GetName(), spec.GetUrl(), spec.GetUpstream())
	if err != nil {
		return nil, err
	}
	route.Server = spec
	if route.Rules, err = ruling.ServerRules(spec); err != nil {
		return nil, err
	}
	if spec.GetCredential() != nil {
		route.Credential, err = credential.New(spec.GetCredential(), secrets, sign, spec.GetUpstream().GetCa())
	}
	return route, err
}
