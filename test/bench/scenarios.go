package main

import (
	"fmt"
	"time"
)

const (
	callers     = 200
	connections = 64
	kilobyte    = 1 << 10
	mebibyte    = 1 << 20
)

// A scenario is one kind of call. Its zero values are those of the main case.
type scenario struct {
	name, about string
	traffic
	// connections is how many calls are in flight at once.
	connections int
	// length multiplies the length of a round.
	length time.Duration
	// alone leaves out the peers, for a job that they do not do.
	alone bool
	// resources are applied with the common ones, and may use their placeholders.
	resources string
	// denied means that every call is to be refused.
	denied bool
	// redeems has the agent trade each subject token for a gateway token.
	redeems bool
	// idle is a number of streams to hold open, in place of timing calls.
	idle int
}

func scenarios() []scenario {
	send := jsonRPC.send("plain", kilobyte)
	all := []scenario{
		{name: "send", about: "the main case: a 1 KB SendMessage that starts a task", traffic: send, length: 4},
		{name: "lone", about: "the same on one connection", traffic: send, connections: 1},
		{name: "delegate", about: "the same to an agent that is given a subject token", traffic: delegating(), alone: true},
		{name: "delegate-redeem", about: "the same, and the agent redeems it", traffic: delegating(), alone: true, redeems: true},
		{name: "deny", about: "the same to an agent that no policy allows", traffic: refused(), alone: true, denied: true},
	}
	for _, b := range bindings {
		if b.name != jsonRPC.name {
			all = append(all, scenario{name: b.name + "-1KB", about: "a 1 KB send", traffic: b.send("plain", kilobyte)})
		}
		all = append(all,
			scenario{name: b.name + "-1MiB", about: "a 1 MiB send with a 1 MiB reply", traffic: b.echo(mebibyte), connections: 8},
			scenario{name: b.name + "-stream", about: "a 1 KB send answered by 10 events", traffic: b.stream(10)},
		)
	}
	all = append(all,
		scenario{name: "idle-streams", about: "5,000 streams that are open and quiet", traffic: quiet(), alone: true, idle: 5000},
		scenario{name: "mcp-call", about: "a 1 KB tools/call", traffic: toolCall()},
	)
	for _, tools := range []int{10, 2000} {
		about := fmt.Sprintf("a list of %d tools, of which policy hides half", tools)
		all = append(all, scenario{name: fmt.Sprint("mcp-list-", tools), about: about, traffic: toolList(tools), alone: true})
	}
	return all
}

// commonResources let the callers reach two agents and half of the tools.
const commonResources = `
kind: IdentityProvider
name: cluster
issuer: ISSUER
audiences: [waybill]
subjects: ["*"]
principalKind: agent
---
kind: Bridge
name: bench
gateway: default
agentHost: UPSTREAM/a2a/bench/agents
---
kind: McpServer
name: bench
gateway: default
url: UPSTREAM/mcp/bench
---
kind: Policy
name: agents
subject: {provider: cluster, subjects: ["caller-*"]}
actor: {provider: cluster, subjects: ["caller-*"]}
target: {accessType: agent, bridge: bench, names: [plain, delegating]}
effect: allow
---
kind: Policy
name: tools
subject: {provider: cluster, subjects: ["caller-*"]}
actor: {provider: cluster, subjects: ["caller-*"]}
target: {accessType: tool, server: bench, names: ["get_*"]}
effect: allow
---
`
