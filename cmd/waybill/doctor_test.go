package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

func TestDoctorsStatusAndOutput(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"url": "/", "capabilities": {"extensions": [{"uri": "https://api.p0.app/agentic/a2a/extensions/subject-delegation/v1",
			"params": {"actor_identity": {"iss": "\u001b[2J", "sub": "\u202e\nok"}}}]}}`))
	}))
	defer agent.Close()
	succeeds(t, "", at(r, "doctor", "--strict")...)

	r.Apply(`{kind: Bridge, name: ops, gateway: default, agents: [{name: open, url: %q}]}`, agent.URL)
	text := succeeds(t, "", at(r, "doctor")...)
	if !strings.Contains(text, "warning  agent ops/open\n           audience: "+agent.URL+"\n") || !strings.Contains(text, "delegation") || strings.ContainsAny(text, "\x1b\u202e") {
		t.Errorf("printed:\n%q", text)
	}
	var last struct{ Status, Kind, Audience string }
	for line := range strings.Lines(succeeds(t, "", at(r, "doctor", "-o", "json")...)) {
		must.Succeed(t, json.Unmarshal([]byte(line), &last))
	}
	if last.Status != "warning" || last.Kind != "agent" || last.Audience != agent.URL {
		t.Errorf("the last line is %+v", last)
	}
	fails(t, "0 failed and 1 gave a warning", at(r, "doctor", "--strict")...)

	r.Apply(`{kind: McpServer, name: lost, gateway: default, url: %q}`, r.People.URL()+"/nothing")
	fails(t, "1 failed", at(r, "doctor")...)
	if listed := succeeds(t, "", at(r, "revoke", "--provider", "corp", "--subject", "dana", "--reason", "test")...); strings.Contains(listed, "doctor") {
		t.Errorf("a revocation waited for the doctor:\n%s", listed)
	}
}
