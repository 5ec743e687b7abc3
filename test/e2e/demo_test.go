package e2e_test

import (
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/waybill-gateway/waybill/test/must"
)

func TestTheDemoTellsItsStoryAndLeavesNothing(t *testing.T) {
	m := newMachine(t)
	stdout, stderr, err := m.try("", "demo")
	if err != nil || stderr != "" {
		t.Fatalf("%v\n%s%s", err, stdout, stderr)
	}
	contains(t, strings.Join(strings.Fields(stdout), " "),
		"nightly > triage > incident tool tickets/close_incident deny no_matching_policy",
		"dana > triage > incident tool tickets/close_incident deny review_required",
		"dana > triage > incident tool tickets/close_incident allow allowed second-look (review), responders-close",
		"approved by lee in grant",
		`ALLOW incident -> tool tickets/close_incident: tools/call, resource "incident/4711" <== this one`)
	if left, _ := os.ReadDir(m.home); len(left) > 0 {
		t.Errorf("the demo left %v", left)
	}
}

func TestTheDemosCommandsWorkWhenPasted(t *testing.T) {
	need(t, "curl")
	m := newMachine(t)
	demo := m.start("demo", "--keep")
	must.Succeed(t, demo.Await("the commands", func() bool { return strings.Contains(demo.Output(), "Ctrl-C") }))
	_, invitation, _ := strings.Cut(demo.Output(), "The demo is still up")
	script := strings.Join(regexp.MustCompile(`(?m)^    .*`).FindAllString(invitation, -1), "\n")
	// The rest of the commands for approvals, which the demo does not offer.
	script += `
		open_request() { ask "$dana" close-incident >/dev/null; waybill requests list | awk 'NR == 2 { print $1 }'; }
		id=$(open_request)
		waybill requests approve "$id" --token-file lee-admin.jwt >/dev/null
		waybill delete grant "$id"
		waybill requests show "$id" -o json
		waybill requests deny "$(open_request)" --token-file lee-admin.jwt --comment "not now" >/dev/null
		waybill receipts changes
		{ cat resources/review.yaml; echo 'mode: observe'; } | waybill apply -f -
		ask "$dana" close-incident
		waybill receipts list --observed second-look -o json
		curl -sSL -b cookies -c cookies -H 'Sec-Fetch-Site: none' "$(waybill console --token-file lee-admin.jwt)"`

	output, err := m.command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s\n%s", err, script, output)
	}
	contains(t, string(output), "Checkout is slow", "incident could not do that", "-31403", `action=unknown resource="incident/4711"`, "1 of 1 left", "approved request", `Policy "responders-ask-triage" created`)
	contains(t, string(output), `"state":"void"`, `saying "not now"`, `"observed":true`, "<b>corp/lee</b>")
	must.Succeed(t, demo.Stop(syscall.SIGINT))
	if left, _ := os.ReadDir(m.home); len(left) > 0 {
		t.Errorf("the demo left %v", left)
	}
}

func TestTheDemoLeavesNothingWhenItsOutputOrTerminalGoesAway(t *testing.T) {
	m := newMachine(t)
	reader, writer, err := os.Pipe()
	must.Succeed(t, err)
	defer writer.Close()
	must.Succeed(t, reader.Close())
	unread := m.command(binary, "demo")
	if unread.Stdout = writer; unread.Run() == nil {
		t.Error("the demo succeeded with nowhere to write")
	}
	if !signal.Ignored(syscall.SIGHUP) {
		demo := m.start("demo", "--keep")
		must.Succeed(t, demo.Await("the commands", func() bool { return strings.Contains(demo.Output(), "Ctrl-C") }))
		must.Succeed(t, demo.Stop(syscall.SIGHUP))
	}
	if left, _ := os.ReadDir(m.home); len(left) > 0 {
		t.Errorf("the demo left %v", left)
	}
}
