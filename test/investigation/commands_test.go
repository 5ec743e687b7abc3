package investigation_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/process"
)

func TestAnInvestigation(t *testing.T) {
	w := newWorld(t)
	closed := w.tool(w.through(w.dana, "triage", "incident"), "close_incident", 4711)
	denied := w.tool(w.PersonToken("eve", "sales"), "close_incident", 4711)
	first, retry := w.send(w.dana, "billing", "m2"), w.send(w.dana, "billing", "m2")
	w.Apply(strings.Replace(policies, "responders", "sales", 1))

	w.expect(0, "receipts list --resource incident/4711 --outcome allow",
		"dana > triage > incident tool tickets/close_incident tools/call incident/4711 close ok "+closed)
	w.expect(0, "receipts trace "+closed, "begun by dana", "ALLOW triage asks to join the chain", "a retry of "+first,
		`└─ ALLOW incident -> tool tickets/close_incident: tools/call, resource "incident/4711" <== this one │ policy close at version 3; result ok`)
	w.expect(0, "receipts explain "+denied, `The nearest allow is close. It stops at subject.groups, which was ["sales"].`)
	w.expect(0, "get policy close --version 3", "responders")

	for filter, want := range map[string][]string{
		"--resource incident/4711":               {denied, closed},
		"--resource incident/*":                  nil,
		"--resource incident/%":                  nil,
		"--subject eve --skill close_incident":   {denied},
		"--actor incident --target tickets":      {closed},
		"--involving triage --target tickets":    {closed},
		"--message m2":                           {retry, first},
		"--target ops/billing --limit 1":         {retry},
		"--outcome deny --since 1h":              {denied},
		"--reason no_matching_policy --until 1h": nil,
		"--task none":                            nil,
		"--target tickets --chain " + w.Decision(closed).GetReceipt().GetChainId(): {closed},
	} {
		if got := ids(w.expect(0, "receipts list -o json "+filter)); !slices.Equal(got, want) {
			t.Errorf("%s lists %q, want %q", filter, got, want)
		}
	}
	w.expect(1, "receipts list --resource=", "must not be empty")
	w.expect(1, "receipts list --since yesterday", "must be an age")
}

func TestATaskIsFoundFromTheCallThatBeganIt(t *testing.T) {
	w := newWorld(t)
	began := w.send(w.dana, "worker", "t1")
	w.send(w.dana, "worker", "t2")
	asked := w.post(w.dana, "/a2a/ops/agents/worker", "GetTask", map[string]any{"id": "t1"})
	if got := ids(w.expect(0, "receipts list -o json --task t1")); !slices.Equal(got, []string{asked, began}) {
		t.Errorf("listed %q, want %s and %s", got, asked, began)
	}
}

func ids(lines string) (found []string) {
	for _, match := range regexp.MustCompile(`(?m)^\{"id":"([^"]+)"`).FindAllStringSubmatch(lines, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestWhatCallersChoseStaysText(t *testing.T) {
	w := newWorld(t)
	const chosen = "\x1b[2J\u009b\u202e\nFAKE"
	token := w.PersonToken("mallory\u202e", chosen)
	calls := []string{w.tool(token, "close_incident", chosen), w.tool(token, "close_incident", "\u202e"), w.send(token, "triage", chosen)}
	w.write("change.yaml", strings.Replace(policies, `["*"]`, "[none]", 1))
	lines := []string{"receipts list", "policy replay -f change.yaml"}
	for _, id := range calls {
		lines = append(lines, "receipts trace "+id, "receipts explain "+id)
	}
	for _, line := range lines {
		for _, output := range []string{w.expect(0, line, "mallory"), w.expect(0, line+" -o json", "mallory")} {
			if strings.ContainsAny(output, "\x1b\u009b\u202e") || strings.Contains(output, "\nFAKE") {
				t.Errorf("waybill %s prints %q", line, output)
			}
		}
	}
}

func TestFollowResumesAndOutlastsARestart(t *testing.T) {
	w := newWorld(t)
	var printed, want []string
	follow := func(during func()) {
		follower := must.Get(process.Start(w.command(strings.Fields("receipts list --follow --cursor-file cursor --target tickets -o json")...)))
		defer func() { _ = follower.Stop(syscall.SIGKILL) }()
		must.Do(follower.Await("a cursor", func() bool { _, err := os.Stat(filepath.Join(w.dir, "cursor")); return err == nil }))
		during()
		must.Do(follower.Await("the last call", func() bool { return strings.Contains(follower.Output(), want[len(want)-1]) }))
		must.Do(follower.Stop(syscall.SIGTERM))
		printed = append(printed, ids(follower.Output())...)
	}
	call := func() { want = append(want, w.tool(w.dana, "close_incident", len(want))) }

	w.closeIncidents(1)
	follow(func() {
		call()
		w.StopController()
		w.StartController()
		call()
	})
	call()
	follow(call)
	if !slices.Equal(printed, want) {
		t.Errorf("followed %q, want %q", printed, want)
	}
}

func TestACursorOutranksSince(t *testing.T) {
	w := newWorld(t)
	follow := func(since string) string {
		return w.expect(0, "receipts list --follow --cursor-file cursor --target tickets -o json --until 0s --since "+since)
	}
	follow("1h")
	missed := w.tool(w.dana, "close_incident", 1)
	if got := ids(follow("1ns")); !slices.Equal(got, []string{missed}) {
		t.Errorf("resumed with %q, want %s", got, missed)
	}
}

func TestReplayTellsWhatItCanAndNoMore(t *testing.T) {
	w := newWorld(t)
	w.closeIncidents(2)
	w.tool(w.PersonToken("eve", "sales"), "close_incident", 1)
	w.tool(w.dana, "refund", 5)
	w.post(w.dana, "/mcp/tickets", "resources/read", map[string]any{"uri": "https://wiki.example.com/page?draft=1"})
	const denyWiki = `- {kind: Policy, name: no, effect: deny, subject: {any: true}, actor: {any: true}, target: {accessType: resource, server: tickets, names: [%q]}}`

	for _, c := range []struct{ proposal, group, totals string }{
		{policies, "", "0 would flip, 0 cannot be told"},
		{strings.Replace(policies, "responders", "sales", 1), "allow deny 2 dana dana tool tickets/close_incident", "3 would flip, 0 cannot be told"},
		{strings.Replace(policies, "incident/*", "incident/1", 1), "allow deny 1 dana", "1 would flip, 0 cannot be told"},
		{strings.Replace(policies, "< 100", "< 10", 1), "allow unknown 1 dana dana tool tickets/refund", "0 would flip, 1 cannot be told"},
		{strings.Replace(policies, "[refund]", "[repay]", 1), "allow deny 1 dana dana tool tickets/refund", "1 would flip, 0 cannot be told"},
		{strings.Replace(w.targets, "arguments.id", "arguments.key", 1), "allow unknown 2 dana", "0 would flip, 2 cannot be told"},
		{strings.Replace(w.Providers(), `["*"]`, "[eve]", 1), "allow deny 2 dana", "4 would flip, 0 cannot be told"},
		{fmt.Sprintf(denyWiki, "*?draft=*"), "allow unknown 1 dana", "0 would flip, 1 cannot be told"},
		{fmt.Sprintf(denyWiki, "*/page*"), "allow deny 1 dana", "1 would flip, 0 cannot be told"},
		{fmt.Sprintf(denyWiki, "https://wiki.example.com/admin*"), "", "0 would flip, 0 cannot be told"},
	} {
		w.write("change.yaml", c.proposal)
		w.expect(0, "policy replay -f change.yaml --since 7d", c.group, "5 calls replayed: "+c.totals)
	}
	w.write("change.yaml", strings.Replace(policies, "bridge: ops", "bridge: opps", 1))
	w.expect(1, "policy replay -f change.yaml", "change.yaml:2: target.bridge")
}

func TestReplayDoesNotTakeOldFactsForNew(t *testing.T) {
	w := newWorld(t)
	w.tool(w.dana, "close_incident", 1)
	w.Apply(strings.Replace(w.targets, "/mcp", "/moved", 1))
	w.write("change.yaml", strings.Replace(policies, "incident/*", "incident/1", 1))
	w.expect(0, "policy replay -f change.yaml", "0 would flip, 0 cannot be told")
	w.Apply(strings.Replace(w.targets, "arguments.id", "arguments.key", 1))
	w.expect(0, "policy replay -f change.yaml", "unknown unknown 1 dana", "0 would flip, 1 cannot be told")
}

func TestReplayCannotTellByAClaimThatWasNotKept(t *testing.T) {
	w := newWorld(t)
	w.tool(w.PersonToken("eve", "sales"), "close_incident", 1)
	w.tool(w.dana, "other", 1)
	keeping := strings.Replace(w.Providers(), "groupsClaim: groups", "groupsClaim: roles", 1)
	w.write("change.yaml", keeping)
	w.expect(0, "policy replay -f change.yaml", "deny unknown 1 eve", "0 would flip, 1 cannot be told")
	w.Apply(keeping)
	w.expect(0, "policy replay -f change.yaml", "0 would flip, 0 cannot be told")
	w.write("change.yaml", strings.Replace(policies, "responders", "leads", 1))
	w.expect(0, "policy replay -f change.yaml", "unknown unknown 1 eve")
}

func TestCheckAgreesWithTheGatewayWithOrWithoutAController(t *testing.T) {
	w := newWorld(t)
	var cases strings.Builder
	for _, group := range []string{"responders", "sales"} {
		for _, tool := range []string{"close_incident", "refund", "other"} {
			for _, id := range []any{5, 500, "../5"} {
				fmt.Fprintf(&cases, "- {expect: %s, subject: {provider: corp, subject: pat, groups: [%s]}, target: {accessType: tool, server: tickets, name: %s}, arguments: {id: %v}}\n",
					w.Decision(w.tool(w.PersonToken("pat", group), tool, id)).GetReceipt().GetOutcome(), group, tool, id)
			}
		}
	}
	w.write("cases.yaml", cases.String())
	w.write("wrong.yaml", strings.Replace(cases.String(), "allow", "deny", 1))
	w.write("misspelt.yaml", strings.Replace(cases.String(), "groups", "grups", 1))
	w.write("all.yaml", w.Providers()+"---"+w.targets+policies)

	for _, check := range []string{"check ", "check -f all.yaml "} {
		w.expect(0, check+"--cases cases.yaml", "ok cases.yaml:18")
		w.expect(1, check+"--cases wrong.yaml", "FAIL wrong.yaml:1: expected deny, got ALLOW", "1 of 18 cases failed")
		w.expect(1, check+"--cases misspelt.yaml", "misspelt.yaml:1", "grups")
		call := check + `--subject corp/pat --actor cluster/incident --arguments {"id":1} --target tool:tickets/close_incident`
		w.expect(0, call+" --group responders --expect allow", `resource "incident/1"`)
		w.expect(1, call+" --expect allow", "It stops at subject.groups", "expected allow, got deny")
		w.expect(1, check+`--subject corp/pat --target tool:tickets/refund --arguments {"ids":[9007199254740993]}`, "cannot be described exactly")
		w.expect(1, check+"--subject corp/pat --target tool:tikets/refund --expect deny", `no MCP server "tikets"`)
		w.StopController()
	}
}
