package mcp_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// relay puts agents that declare the delegation extension behind a bridge. The
// function that it returns passes a chain through them, by real messages and
// exchanges, and returns the last one's gateway token.
func (f *fixture) relay() func(token string, agents ...string) string {
	handed := make(chan string, 1)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{agent}/.well-known/agent-card.json", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"name":%[1]q,"version":"1","skills":[],
			"supportedInterfaces":[{"url":"http://%[2]s/%[1]s","protocolBinding":"JSONRPC","protocolVersion":"1.0"}],
			"capabilities":{"extensions":[{"uri":"https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1",
			"params":{"actor_identity":{"iss":%[3]q,"sub":%[1]q}}}]}}`, r.PathValue("agent"), r.Host, f.rig.Agents.URL())
	})
	mux.HandleFunc("POST /{agent}", func(w http.ResponseWriter, r *http.Request) {
		var sent struct {
			Params struct {
				Message struct{ Metadata map[string]string }
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&sent)
		handed <- sent.Params.Message.Metadata["subject_token"]
		answer(`{"message":{"messageId":"a","role":"ROLE_AGENT","parts":[{"text":"ok"}]}}`)(w, r)
	})
	host := httptest.NewServer(mux)
	f.Cleanup(host.Close)
	f.rig.Apply(`{kind: Bridge, name: ops, gateway: default, agentHost: %q}
---
{kind: Policy, name: agents, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: ["*"]}, effect: allow}`, host.URL)

	return func(token string, agents ...string) string {
		f.Helper()
		for _, agent := range agents {
			bridge := &fixture{T: f.T, url: f.rig.URL + "/a2a/ops/agents/" + agent}
			got := bridge.post(token, request("SendMessage", `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"go"}]}}`), "A2A-Version: 1.0")
			if len(handed) == 0 {
				f.Fatalf("%s got no message: %s", agent, got.body)
			}
			token = f.rig.Token(<-handed, f.rig.AgentJWT(agent))
		}
		return token
	}
}

func (f *fixture) try(token, tool string) *reply {
	f.Helper()
	return f.post(token, request("tools/call", `{"name":"`+tool+`"}`))
}

func TestBothEndsOfTheChainDecide(t *testing.T) {
	f := start(t, answer(`{"tools":[{"name":"read"},{"name":"close"},{"name":"export"}]}`))
	through := f.relay()
	f.rig.Delete("Policy", "tools")
	f.rig.Apply(`
{kind: Policy, name: read, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: notes, names: [read]}, effect: allow}
---
{kind: Policy, name: close, subject: {principalKind: person}, actor: {provider: cluster, subjects: [incident]}, target: {accessType: tool, server: notes, names: [close]}, effect: allow}
---
{kind: Policy, name: export, subject: {principalKind: person}, actor: {principalKind: person}, target: {accessType: tool, server: notes, names: [export]}, effect: allow}`)

	for who, c := range map[string]struct{ token, tools string }{
		"a person alone": {f.dana, "read export"},
		"her last agent, with more and less access": {through(f.dana, "triage", "incident"), "read close"},
		"the same agents for another agent":         {through(f.rig.AgentToken("nightly"), "triage", "incident"), "read"},
		"the agent for itself":                      {f.rig.AgentToken("incident"), "read"},
		"an agent that it calls":                    {through(f.dana, "incident", "triage"), "read"},
	} {
		var allowed, listed []string
		list := f.post(c.token, request("tools/list", "{}")).body
		for _, tool := range []string{"read", "close", "export"} {
			if f.try(c.token, tool).receipt().GetOutcome() == receipt.Allow {
				allowed = append(allowed, tool)
			}
			if strings.Contains(list, tool) {
				listed = append(listed, tool)
			}
		}
		want(t, who+" calls", strings.Join(allowed, " "), c.tools)
		want(t, who+" sees", strings.Join(listed, " "), c.tools)
	}
}

func TestMiddleOfTheChainNeverChangesADecision(t *testing.T) {
	f := start(t, answer("{}"))
	through := f.relay()
	random := rand.New(rand.NewPCG(4711, 8693))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	agent := func() string { return pick("a", "b", "c") }
	matcher := func() string {
		return pick("{any: true}", "{principalKind: person}", "{principalKind: agent}", "{provider: corp, groups: [responders]}",
			"{provider: cluster, subjects: ["+agent()+"]}", "{provider: cluster, subjects: ["+agent()+"]}")
	}

	// Each group holds chains with the same two ends.
	var groups [][]string
	for _, origin := range []string{f.dana, f.rig.PersonToken("eli", "responders"), f.rig.AgentToken("a")} {
		for _, last := range []string{"a", "b"} {
			group := []string{through(origin, last)}
			for range 2 {
				middle := []string{agent(), agent(), agent()}[:1+random.IntN(3)]
				group = append(group, through(origin, append(middle, last)...))
			}
			groups = append(groups, group)
		}
	}

	reasons := map[string]int{}
	for range 12 {
		var policies []string
		for _, name := range []string{"tools", "second", "third", "fourth", "fifth"} {
			policies = append(policies, fmt.Sprintf("{kind: Policy, name: %s, subject: %s, actor: %s, target: {accessType: tool, server: notes, names: [%q]}, when: %q, effect: %s}",
				name, matcher(), matcher(), pick("*", "x", "y"), pick("true", "true", "actor.subject != '"+agent()+"'"), pick("allow", "allow", "allow", "deny", "review, review: {approvers: {any: true}}")))
		}
		f.rig.Apply(strings.Join(policies, "\n---\n"))
		for _, group := range groups {
			tool := pick("x", "y")
			direct := f.try(group[0], tool).receipt()
			reasons[direct.GetReason()]++
			for _, token := range group[1:] {
				longer := f.try(token, tool).receipt()
				if len(longer.GetChain()) <= len(direct.GetChain()) || longer.GetReason() != direct.GetReason() || fmt.Sprint(longer.GetPolicies()) != fmt.Sprint(direct.GetPolicies()) {
					t.Fatalf("two chains with the same ends were decided apart:\n%v\n%v\n%s", direct, longer, strings.Join(policies, "\n"))
				}
			}
		}
	}
	want(t, fmt.Sprint("kinds of decision in ", reasons), len(reasons), 4)
}
