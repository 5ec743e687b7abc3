package a2a_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/interop/peer"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

const scripts = "../../test/interop/a2a/"

var (
	modern = []string{"1.0 JSON-RPC", "1.0 HTTP+JSON", "1.0 gRPC"}
	legacy = []string{"0.3 JSON-RPC", "0.3 HTTP+JSON"}
)

// A pair is one client's turn with one agent, in one dialect.
type pair struct {
	URL         string `json:"url"`
	Version     string `json:"version"`
	Binding     string `json:"binding"`
	Token       string `json:"token"`
	DeniedToken string `json:"deniedToken"`

	dialect, caller string
}

// A report is how a turn went. Each step gives the state that it left its task in.
type report struct {
	Send, Stream, Get, Cancel, Resubscribe string
	Echo, Seen, Error                      string
	Denials                                []string
}

func TestEverySDKsClientWithEverySDKsAgent(t *testing.T) {
	f := setUp(t, rig.Options{Replicas: 2})
	f.agent.declare(f.delegation("echo"))
	extensions := asJSON([]sdk.AgentExtension{f.delegation("echo")})
	f.bridge(`agents: [{name: js1, url: %q}, {name: js03, url: %q}, {name: python, url: %q}]`,
		peer.Serve(t, scripts+"agent-1.js", extensions), peer.Serve(t, scripts+"agent-0.3.js", extensions), peer.Serve(t, scripts+"agent.py", extensions))
	agents := map[string][]string{"echo": slices.Concat(modern, legacy), "js1": modern, "js03": legacy, "python": slices.Concat(modern, legacy)}

	script := func(name string) func([]pair) []report {
		return func(plan []pair) (reports []report) {
			if err := json.Unmarshal(peer.Run(t, scripts+name, asJSON(plan)), &reports); err != nil {
				t.Fatal(err)
			}
			return reports
		}
	}
	for name, client := range map[string]struct {
		dialects []string
		play     func([]pair) []report
	}{
		"go":     {slices.Concat(modern, legacy), f.playInGo},
		"js1":    {modern, script("client.js")},
		"js03":   {legacy, script("client.js")},
		"python": {slices.Concat(modern, legacy), script("client.py")},
	} {
		var plan []pair
		for agent, spoken := range agents {
			for _, dialect := range spoken {
				if !slices.Contains(client.dialects, dialect) || !speakDirectly(name, agent, dialect) {
					continue
				}
				caller := fmt.Sprintf("%s to %s in %s", name, agent, dialect)
				version, binding, _ := strings.Cut(strings.NewReplacer("-", "", "g", "G").Replace(dialect), " ")
				plan = append(plan, pair{f.URL + "/a2a/ops/agents/" + agent + "/", version, binding, f.PersonToken(caller, "responders"), f.PersonToken(caller), dialect, caller})
			}
		}
		for i, got := range client.play(plan) {
			t.Run(plan[i].caller, func(t *testing.T) { f.checkTurn(t, plan[i], got) })
		}
	}
}

// speakDirectly reports whether a pair would use a dialect with no gateway between them.
func speakDirectly(client, agent, dialect string) bool {
	switch client {
	case "python": // It takes 0.3 only from an agent that has no 1.0.
		return !slices.Contains(legacy, dialect) || agent == "js03"
	case "go": // It takes the 201 with which that agent answers a send for an error.
		return dialect != "0.3 HTTP+JSON" || agent != "js03"
	}
	return true
}

func (f *fixture) checkTurn(t *testing.T, turn pair, got report) {
	if got.Error != "" {
		t.Fatal(got.Error)
	}
	states := strings.ToLower(strings.ReplaceAll(fmt.Sprintln(got.Echo, got.Send, got.Stream, got.Get, got.Cancel, got.Resubscribe), "TASK_STATE_", ""))
	if states != "hello completed completed completed canceled canceled\n" || strings.Contains(got.Seen, "subject_token") {
		t.Errorf("got %+v", got)
	}
	var recorded []string
	for _, decision := range slices.Backward(f.Decisions()) {
		r := decision.GetReceipt()
		if r.GetSubject().GetSubject() != turn.caller || r.GetOperation() == receipt.BeginChain {
			continue
		}
		if recorded = append(recorded, r.GetOutcome()+" "+r.GetOperation()); r.GetOutcome() == receipt.Allow {
			continue
		}
		if !slices.ContainsFunc(got.Denials, func(text string) bool {
			return strings.Contains(text, r.GetId()) && strings.Contains(text, r.GetReason())
		}) {
			t.Errorf("no error names the receipt %s and its reason: %q", r.GetId(), got.Denials)
		}
	}
	slices.Sort(recorded)
	if want := []string{
		"allow CancelTask", "allow GetTask", "allow SendMessage", "allow SendStreamingMessage", "allow SendStreamingMessage",
		"allow SubscribeToTask", "deny SendMessage", "deny SendStreamingMessage",
	}; !slices.Equal(recorded, want) {
		t.Errorf("the receipts are %q", recorded)
	}
}

func (f *fixture) playInGo(plan []pair) (reports []report) {
	for _, turn := range plan {
		f.t.Log(turn.caller)
		f.base = turn.URL
		client, outsider := f.client(turn.dialect, turn.Token), f.client(turn.dialect, turn.DeniedToken)
		task := f.send(client, say("hello"))
		got := must.Get(client.GetTask(f.ctx, &sdk.GetTaskRequest{ID: task.ID}))
		r := report{Echo: task.Artifacts[0].Parts[0].Text(), Send: string(stateOf(task)), Get: string(stateOf(got)), Seen: asJSON(task) + asJSON(got)}
		r.Stream = string(stateOf(f.until(f.pull(client.SendStreamingMessage(f.ctx, say("hello"))), sdk.TaskStateCompleted)))

		id := f.until(f.pull(client.SendStreamingMessage(f.ctx, say("wait"))), sdk.TaskStateWorking).TaskInfo().TaskID
		again := f.pull(client.SubscribeToTask(f.ctx, &sdk.SubscribeToTaskRequest{ID: id}))
		f.until(again, sdk.TaskStateWorking)
		r.Cancel = string(stateOf(must.Get(client.CancelTask(f.ctx, &sdk.CancelTaskRequest{ID: id}))))
		r.Resubscribe = string(stateOf(f.until(again, sdk.TaskStateCanceled)))

		r.Denials = []string{
			fmt.Sprint(errorOf(outsider.SendMessage(f.ctx, say("hello")))),
			fmt.Sprint(firstError(outsider.SendStreamingMessage(f.ctx, say("hello")))),
		}
		reports = append(reports, r)
	}
	return reports
}
