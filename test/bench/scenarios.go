package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	callers     = 200
	connections = 64
	kilobyte    = 1 << 10
	mebibyte    = 1 << 20

	strangersPerRound = 3000
	// maxActors is a gateway's default.
	maxActors = 8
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
	// postgres has the controller keep its log there, and counts the database's CPU as its own.
	postgres bool
	// rests has memory read again once the load is over, and every proxy reported.
	rests bool
	// secure has the callers use TLS.
	secure bool
	// strangers has each call come from a new caller, with a token not seen before.
	strangers bool
	// policies is how many to apply besides those that the calls need.
	policies int
	// denied means that every call is to be refused.
	denied bool
	// reacts is what the agent does before it answers, and alsoLogs the operation of the receipt for that.
	reacts   func(*stage, *http.Request, []byte) error
	alsoLogs string
	// prepare runs before the rounds, and afterwards after them.
	prepare    func(*stage, context.Context) error
	afterwards func(*stage, context.Context) ([]timing, error)
	// idle is a number of streams to hold open, in place of timing calls.
	idle int
}

func scenarios() []scenario {
	send := jsonRPC.send("plain", kilobyte)
	all := []scenario{
		{name: "send", about: "the main case: a 1 KB SendMessage that starts a task", traffic: send, length: 4, rests: true},
		{name: "lone", about: "the same on one connection", traffic: send, connections: 1, afterwards: (*stage).timeFloor},
		{name: "connections-8", about: "the same on 8 connections", traffic: send, connections: 8},
		{name: "connections-1024", about: "the same on 1,024 connections", traffic: send, connections: 1024, length: 2},
		{name: "postgres", about: "the same with the log in PostgreSQL", traffic: send, postgres: true, length: 2},
		{name: "postgres-lone", about: "the same on one connection", traffic: send, postgres: true, connections: 1, alone: true},
		{name: "tls", about: "the same with TLS from the callers", traffic: send, secure: true},
		{name: "first-seen", about: "the same, each from a new caller with a new token", traffic: send, strangers: true},
		{name: "policies-10", about: "the same among 10 policies", traffic: send, alone: true, policies: 10, afterwards: (*stage).timeAdmin},
		{name: "policies-10000", about: "the same among 10,000", traffic: send, alone: true, policies: 10000, afterwards: (*stage).timeAdmin},
		{name: "follow-up", about: "the same to a task that is long in the log", traffic: ownTask(messageID + `,"taskId":"` + ownID + `"`), prepare: (*stage).startOldTasks},
		{name: "delegate", about: "the same to an agent that is given a subject token", traffic: delegating(), alone: true},
		{name: "redeem-1", about: "the same, and the agent redeems it as the first actor", traffic: delegating(), alone: true, reacts: (*stage).redeem, alsoLogs: receipt.ExtendChain},
		{name: "redeem-8", about: "the same, as the eighth", traffic: delegating(), alone: true, reacts: (*stage).redeem, alsoLogs: receipt.ExtendChain, prepare: (*stage).deepen},
		{name: "authorize", about: "the same to a guarded agent, which calls Authorize", traffic: jsonRPC.send("guarded", kilobyte), alone: true, reacts: (*stage).authorize, alsoLogs: receipt.Authorize},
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
		if b.name == jsonRPC.name || b.grpc {
			all = append(all, scenario{name: b.name + "-table", about: "1 MiB each way, as a data part of 9,000 records", traffic: b.table(mebibyte), connections: 8})
		}
	}
	all = append(all,
		scenario{name: jsonRPC.name + "-16MiB", about: "a send and a reply just under the limit", traffic: jsonRPC.echo(16*mebibyte - kilobyte), connections: 2},
		scenario{name: "idle-streams", about: "5,000 streams that are open and quiet", traffic: quiet(), alone: true, idle: 5000},
		scenario{name: "mcp-call", about: "a 1 KB tools/call", traffic: toolCall()},
	)
	for _, tools := range []int{10, 2000} {
		about := fmt.Sprintf("a list of %d tools, of which policy hides half", tools)
		all = append(all, scenario{name: fmt.Sprint("mcp-list-", tools), about: about, traffic: toolList(tools), alone: true})
	}
	return all
}

// commonResources let the callers reach three agents and half of the tools.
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
agents: [{name: guarded, guarded: true}]
---
kind: McpServer
name: bench
gateway: default
url: UPSTREAM/mcp/bench
---
kind: Policy
name: agents
subject: {provider: cluster, subjects: ["caller-*"]}
actor: {provider: cluster, subjects: ["caller-*", delegating]}
target: {accessType: agent, bridge: bench, names: [plain, delegating, guarded]}
effect: allow
---
kind: Policy
name: tools
subject: {provider: cluster, subjects: ["caller-*"]}
actor: {provider: cluster, subjects: ["caller-*"]}
target: {accessType: tool, server: bench, names: ["get_*"]}
effect: allow
---`
