package replay_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/replay"
	"github.com/waybill-gateway/waybill/test/must"
)

// Receipts that a real gateway made are replayed in test/investigation.

const resources = `
- {kind: IdentityProvider, name: corp, issuer: "https://login.example.com", audiences: [waybill], subjects: ["*"], principalKind: person, groupsClaim: groups}
- {kind: Bridge, name: ops, gateway: default, agentHost: "https://agents.example.com",
   agents: [{name: guarded, guarded: true}, {name: stated, facts: {skill: "message.data[0].skill"}}]}
- {kind: Policy, name: read, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: ["*"]}, skills: [read]}
- {kind: Policy, name: polite, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: [guarded]},
   skills: [write], when: "message.text == 'please'"}
- {kind: Policy, name: interns, effect: deny, subject: {provider: corp, groups: [interns]}, actor: {any: true}, target: {accessType: agent, bridge: ops, names: ["*"]}}
`

func compile(documents []manifest.Document) *replay.Config {
	documents = append(documents, must.Get(manifest.Parse("", []byte(`{kind: Gateway, name: default, url: "https://gateway.example.com"}`)))...)
	var all []*waybillv1.SnapshotResource
	for _, r := range manifest.Resources(documents) {
		all = append(all, &waybillv1.SnapshotResource{Resource: r})
	}
	return must.Get(replay.New(all))
}

func config(text string) *replay.Config { return compile(must.Get(manifest.Parse("", []byte(text)))) }

func decode[M proto.Message](message M, text string) M {
	return must.Get(message, protojson.Unmarshal([]byte(text), message))
}

func TestCheckOfAnAgent(t *testing.T) {
	for _, c := range []struct{ agent, principal, rest, want string }{
		{"guarded", "", ``, "allow admission"},
		{"guarded", "", `,"skill":"read"`, "allow full"},
		{"guarded", "", `,"skill":"write","message":{"text":"please"}`, "allow full"},
		{"guarded", "", `,"skill":"write","message":{"text":"now"}`, "deny full"},
		{"guarded", `,"groups":["interns"]`, `,"skill":"read"`, "deny admission"},
		{"guarded", `,"claims":{"groups":null}`, ``, "deny admission"},
		{"stated", "", ``, "unknown full"},
		{"stated", "", `,"skill":"read"`, "allow full"},
		{"stated", "", `,"message":{"data":[{"skill":"read"}]}`, "allow full"},
		{"stated", "", `,"message":{"data":[]}`, "deny full"},
		{"plain", "", ``, "deny full"},
		{"plain", "", `,"operation":"GetTask"`, "allow reach"},
		{"plain", "", `,"skill":"read"`, "skill: the target has no expression"},
	} {
		e, err := config(resources).Check(decode(new(waybillv1.DescribedCall),
			`{"subject":{"provider":"corp","subject":"dana"`+c.principal+`},"target":{"accessType":"agent","bridge":"ops","name":"`+c.agent+`"}`+c.rest+`}`), time.Now())
		got := e.GetOutcome() + " " + e.GetBasis()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestADescribedEmailIsVerifiedUnlessTheCallSaysOtherwise(t *testing.T) {
	byEmail := config(strings.Replace(resources, "groupsClaim: groups", "groupsClaim: groups, subjectClaim: email", 1))
	for claims, want := range map[string]string{`{}`: "allow", `{"email_verified":false}`: "deny"} {
		e := must.Get(byEmail.Check(decode(new(waybillv1.DescribedCall),
			`{"subject":{"provider":"corp","subject":"dana@example.com","claims":`+claims+`},"target":{"accessType":"agent","bridge":"ops","name":"guarded"}}`), time.Now()))
		if e.GetOutcome() != want {
			t.Errorf("with the claims %s: %v", claims, e)
		}
	}
}

func TestReplayOfAGuardedAgent(t *testing.T) {
	const admission, authorize = `"operation":"SendMessage","basis":"admission"`, `"operation":"Authorize","basis":"full","factsSource":"guard"`
	for _, c := range []struct{ receipt, from, to, want string }{
		{admission, "", "", "allow"},
		{admission, "guarded: true", "url: 'https://other.example.com'", "deny"},
		{admission, "guarded: true", "facts: {skill: message.text}", "unknown"},
		{admission, "gateway: default", "gateway: other", "deny"},
		{authorize + `,"skill":"read"`, "", "", "allow"},
		{authorize + `,"skill":"write"`, "", "", "deny"},
		{authorize + `,"skill":"read"`, "skills: [read]", `when: "operation == 'SendMessage'"`, "unknown"},
	} {
		verdict := config(strings.Replace(resources, c.from, c.to, 1)).Decide(replay.Recorded{
			Receipt: decode(new(waybillv1.Receipt), `{"gateway":"default","time":"2026-03-01T09:30:00Z","chainEndTime":"2026-03-01T21:00:00Z",
				"subject":{"issuer":"https://login.example.com","subject":"dana"},"target":{"accessType":"agent","bridge":"ops","name":"guarded"},`+c.receipt+`}`),
			Attributes: decode(new(waybillv1.Attributes), `{"chainBeginTime":"2026-03-01T09:00:00Z","subject":{"provider":"corp","claims":{"sub":"dana","groups":[]}}}`),
		})
		if verdict.Outcome() != c.want {
			t.Errorf("%v: got %s (%s)", c, verdict.Outcome(), verdict.Reason)
		}
	}
}

func TestTheExampleCasesPass(t *testing.T) {
	file := must.Get(os.Open("../../examples/incident-cases.yaml"))
	defer file.Close()
	example := compile(must.Get(manifest.Load("../../examples/incident")))
	for _, c := range must.Get(manifest.ReadCases("cases", file)) {
		if e := must.Get(example.Check(c.Call, time.Now())); e.GetOutcome() != c.Expect {
			t.Errorf("%s: got %v", c.Name, e)
		}
	}
}
