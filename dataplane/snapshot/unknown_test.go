package snapshot_test

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/tokenkey"
)

const resources = `
{kind: Gateway, name: default, url: "https://gateway.example.com"}
---
{kind: Policy, name: p, effect: deny, subject: {any: true}, actor: {principalKind: agent}, target: {accessType: agent}}
---
{kind: Bridge, name: ops, gateway: default, agents: [{name: triage, url: "https://triage.internal"}]}
`

// An update is a good one, with a way to each of its parts.
type update struct {
	*waybillv1.WatchSnapshotsResponse
	gateway *waybillv1.Gateway
	policy  *waybillv1.Policy
	bridge  *waybillv1.Bridge
}

func newUpdate(t *testing.T) update {
	documents, err := manifest.Parse("test.yaml", []byte(resources))
	if err != nil {
		t.Fatal(err)
	}
	key, _ := tokenkey.New()
	_, logKey, _ := note.GenerateKey(rand.Reader, "log")
	u := update{
		&waybillv1.WatchSnapshotsResponse{Version: 1, Keyring: &waybillv1.Keyring{TokenKeys: []*waybillv1.TokenKey{key}, MacKey: []byte("m"), SecretKey: []byte("s"), LogKey: logKey}},
		documents[0].Resource.GetGateway(), documents[1].Resource.GetPolicy(), documents[2].Resource.GetBridge(),
	}
	for _, document := range documents {
		u.Resources = append(u.Resources, &waybillv1.SnapshotResource{Resource: document.Resource})
	}
	return u
}

func add(message proto.Message, numbers ...protowire.Number) {
	var fields []byte
	for _, number := range numbers {
		fields = protowire.AppendString(protowire.AppendTag(fields, number, protowire.BytesType), "new")
	}
	message.ProtoReflect().SetUnknown(fields)
}

func (u update) addKind(number protowire.Number) {
	item := &waybillv1.SnapshotResource{Resource: new(waybillv1.Resource)}
	add(item.GetResource(), number)
	u.Resources = append(u.Resources, item)
}

func TestWhatALaterReleaseAddsIsRefusedUnlessItIsAdvisory(t *testing.T) {
	for want, change := range map[string]func(update){
		"Policy p: Policy has a field 99":                   func(u update) { add(u.policy, 99) },
		"Policy p: PrincipalMatcher has a field 999":        func(u update) { add(u.policy.GetSubject(), 1000, 999) },
		"Bridge ops: Agent has a field 99":                  func(u update) { add(u.bridge.GetAgents()[0], 99) },
		"Gateway default: Gateway has a field 99":           func(u update) { add(u.gateway, 99) },
		"SnapshotResource has a field 99":                   func(u update) { add(u.Resources[1], 99) },
		"WatchSnapshotsResponse has a field 99":             func(u update) { add(u.WatchSnapshotsResponse, 99) },
		"TokenKey has a field 99":                           func(u update) { add(u.Keyring.TokenKeys[0], 99) },
		"a resource of a new kind: Resource has a field 99": func(u update) { u.addKind(99) },
		`Policy.effect is "quarantine"`:                     func(u update) { u.policy.Effect = "quarantine" },
		`Policy.mode is "sample"`:                           func(u update) { u.policy.Mode = new("sample") },
		`PrincipalMatcher.principalKind is "device"`:        func(u update) { u.policy.Actor.PrincipalKind = new("device") },
		`TargetMatcher.accessType is "model"`:               func(u update) { u.policy.Target.AccessType = "model" },
		`TargetMatcher.service is "sql"`:                    func(u update) { u.policy.Target.Service = new("sql") },
		"undeclared reference to 'weekday'":                 func(u update) { u.policy.When = new("weekday()") },
		"": func(u update) {
			for _, message := range []proto.Message{u.WatchSnapshotsResponse, u.Keyring, u.gateway, u.policy, u.bridge.GetAgents()[0]} {
				add(message, 1099)
			}
			u.addKind(1099)
		},
	} {
		builder, u := snapshot.NewBuilder(slog.New(slog.DiscardHandler)), newUpdate(t)
		change(u)
		wire, _ := proto.Marshal(u.WatchSnapshotsResponse)
		received := new(waybillv1.WatchSnapshotsResponse)
		if err := proto.Unmarshal(wire, received); err != nil {
			t.Fatal(err)
		}
		// A replica that reconnects gets the same again, and must not take it for known.
		for range 2 {
			if _, err := builder.Apply(received, true); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if _, err := builder.Apply(newUpdate(t).WatchSnapshotsResponse, true); err != nil {
			t.Errorf("once %q is undone: %v", want, err)
		}
	}
}
