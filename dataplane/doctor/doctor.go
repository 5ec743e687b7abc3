// Package doctor looks at a gateway from where its replicas stand, with the code
// that they use. It has no receipt for anything, so it sends no upstream a token,
// and asks nothing that would run a skill or a tool.
package doctor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/resource"
)

// checksAtOnce keeps a large configuration from flooding one host.
const checksAtOnce = 16

// A Status says how a check went. A worse one is greater.
type Status int

// Failed means that calls fail; Warning, that they work but something needs a look.
const (
	OK Status = iota
	Warning
	Failed
)

func (s Status) String() string { return [...]string{"ok", "warning", "failed"}[s] }

// MarshalText gives a status its name in JSON.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// A Finding is the outcome of one check. Its text may quote an upstream.
type Finding struct {
	Status Status `json:"status"`
	// Kind is "controller", "gateway", "provider", "bridge", "agent" or "mcp".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Audience is what an upstream must expect in its session tokens.
	Audience string   `json:"audience,omitempty"`
	Notes    []string `json:"notes"`

	clockChecked bool
}

// note adds a remark, and makes the finding at least as bad as status.
func (f *Finding) note(status Status, format string, args ...any) {
	f.Status, f.Notes = max(f.Status, status), append(f.Notes, fmt.Sprintf(format, args...))
}

// Config says what to examine.
type Config struct {
	Controllers []string
	// Client holds a replica's token.
	Client *http.Client
	// Timeout bounds each check.
	Timeout time.Duration
}

// A check fills in a finding.
type check struct {
	Finding
	run func(context.Context, *Finding)
}

// Examine checks each controller, and then all that the newest of their snapshots names.
func Examine(ctx context.Context, config Config) []Finding {
	views := make([]view, len(config.Controllers))
	var checks []check
	for i, url := range config.Controllers {
		checks = append(checks, check{Finding{Kind: "controller", Name: url}, func(ctx context.Context, f *Finding) {
			views[i] = checkController(ctx, f, config.Client, url)
		}})
	}
	findings := runAll(ctx, checks, config.Timeout)
	var newest view
	for _, v := range views {
		if v.version > newest.version {
			newest = v
		}
	}
	return append(findings, runAll(ctx, newest.checks(), config.Timeout)...)
}

func runAll(ctx context.Context, checks []check, timeout time.Duration) []Finding {
	findings := make([]Finding, len(checks))
	var running errgroup.Group
	running.SetLimit(checksAtOnce)
	for i, c := range checks {
		findings[i] = c.Finding
		running.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			c.run(ctx, &findings[i])
			return nil
		})
	}
	_ = running.Wait()
	return findings
}

// A view is what one controller gives a replica. The zero view has nothing to check.
type view struct {
	version   int64
	snapshot  *snapshot.Snapshot
	resources []*waybillv1.SnapshotResource
}

// checks returns one for each thing in the view, in the order that a call meets them.
func (v view) checks() []check {
	slices.SortFunc(v.resources, func(a, b *waybillv1.SnapshotResource) int {
		return resource.Ref(a.GetResource()).Compare(resource.Ref(b.GetResource()))
	})
	var gateway, providers, agents, servers []check
	for _, item := range v.resources {
		switch kind := item.GetResource().GetKind().(type) {
		case *waybillv1.Resource_Gateway:
			gateway = append(gateway, check{Finding{Kind: "gateway", Name: kind.Gateway.GetName()}, func(_ context.Context, f *Finding) {
				f.note(OK, "upstreams must expect the issuer %s, whose keys are at %[1]s%s", v.snapshot.URL, token.KeysPath)
				if len(v.snapshot.Clients) > 0 {
					v.needLogin(f, "its Clients")
				}
			}})
		case *waybillv1.Resource_IdentityProvider:
			providers = append(providers, check{Finding{Kind: "provider", Name: kind.IdentityProvider.GetName()}, func(ctx context.Context, f *Finding) {
				v.checkKeys(ctx, f, kind.IdentityProvider.GetIssuer())
				if kind.IdentityProvider.GetLogin() != nil {
					v.checkLogin(ctx, f)
				}
			}})
		case *waybillv1.Resource_Bridge:
			agents = append(agents, v.bridgeChecks(kind.Bridge)...)
		case *waybillv1.Resource_McpServer:
			name := kind.McpServer.GetName()
			servers = append(servers, v.routeCheck("mcp", name, policy.Target{AccessType: policy.AccessServer, Server: name}, checkServer))
		}
	}
	return slices.Concat(gateway, providers, agents, servers)
}

func (v view) bridgeChecks(bridge *waybillv1.Bridge) (checks []check) {
	if host := strings.TrimRight(bridge.GetAgentHost(), "/"); host != "" {
		checks = append(checks, check{Finding{Kind: "bridge", Name: bridge.GetName(), Audience: host + "/NAME"}, func(_ context.Context, f *Finding) {
			f.note(OK, "only the agents that it lists are checked")
		}})
	}
	for _, agent := range bridge.GetAgents() {
		target := policy.Target{AccessType: policy.AccessAgent, Bridge: bridge.GetName(), Name: agent.GetName()}
		checks = append(checks, v.routeCheck("agent", target.Bridge+"/"+target.Name, target, checkAgent))
	}
	return checks
}

func (v view) routeCheck(kind, name string, target policy.Target, run func(context.Context, *Finding, *snapshot.Route)) check {
	return check{Finding{Kind: kind, Name: name}, func(ctx context.Context, f *Finding) {
		route, err := v.snapshot.Route(target)
		if err != nil {
			f.fail(err)
			return
		}
		if route.Server.GetCredential() == nil {
			f.Audience = route.Audience
		}
		run(ctx, f, route)
		if route.Server.GetCredential().GetPersonal() != nil {
			v.checkPersonal(f)
		}
	}}
}

func (v view) checkKeys(ctx context.Context, f *Finding, issuer string) {
	usable, faults, err := v.snapshot.Providers.ProbeKeys(ctx, f.Name)
	switch {
	case err != nil:
		f.note(Failed, "cannot get the keys of %s: %v", issuer, err)
	case usable == 0:
		f.note(Failed, "%s has no key that can verify a JWT", issuer)
	default:
		f.note(OK, "keys of %s that can verify a JWT: %d", issuer, usable)
	}
	if len(faults) > 0 {
		f.note(Warning, "keys left out: %d; the first because %v", len(faults), faults[0])
	}
}
