package keys

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/dataplane/token"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
	waybill "github.com/waybill-gateway/waybill/sdk/go"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/rig"
)

func (w *world) rotate(emergency bool) (*waybillv1.RotateKeysResponse, error) {
	return w.keys.RotateKeys(w.t.Context(), &waybillv1.RotateKeysRequest{Gateway: "default", Emergency: emergency})
}

func (w *world) awaitChanges(want ...string) {
	w.t.Helper()
	rig.Eventually(w.t, strings.Join(want, ", "), func() bool { return slices.Equal(w.changes("Keys"), want) })
}

func TestARotationFailsNoCallAtAGuardThatCannotFetchKeysAgain(t *testing.T) {
	w := newWorld(t, rig.Options{Replicas: 2})
	dana := w.PersonToken("dana")
	before, page, cardKeys := w.send(dana), w.firstPage(dana), w.published(token.CardKeysPath)
	stream := w.message(w.URL, dana, "SendStreamingMessage")
	defer stream.Body.Close()
	w.thawed.Store(false)

	rotated := make(chan error)
	go func() {
		_, err := w.rotate(false)
		rotated <- err
	}()
	for range 20 {
		w.send(dana)
	}
	must.Do(<-rotated)

	for range 2 {
		after := w.send(dana)
		if signer(after.sessionToken) == signer(before.sessionToken) || after.hop.SessionID != before.hop.SessionID {
			t.Errorf("session %s under key %s became %s under %s", before.hop.SessionID, signer(before.sessionToken), after.hop.SessionID, signer(after.sessionToken))
		}
	}
	w.send(w.Token(before.subjectToken, w.AgentJWT("triage")))
	w.expect(receipt.Allowed, w.listTools(dana, page))
	if err := before.authorize(); err != nil {
		t.Errorf("a hop from before: %v", err)
	}
	if now := w.published(token.CardKeysPath); !slices.Equal(now, cardKeys) {
		t.Errorf("the card key went from %v to %v", cardKeys, now)
	}
	if status := w.Decision(stream.Header.Get(receipt.IDHeader)).GetStatus(); status != receipt.StatusOpen {
		t.Errorf("the stream is %s", status)
	}

	// The guard has never seen the key that is now next.
	if _, err := w.rotate(false); connect.CodeOf(err) != connect.CodeFailedPrecondition || !strings.Contains(err.Error(), "rotate after") {
		t.Errorf("a second rotation at once: %v", err)
	}
	w.Advance(time.Hour)
	must.Get(w.rotate(false))
	w.awaitChanges("admin.token rotated default", "admin.token rotated default")
}

func TestTheScheduleKeepsAKeyForAsLongAsItsChains(t *testing.T) {
	w := newWorld(t)
	w.Advance(30*24*time.Hour - 10*time.Minute)
	before := w.send(w.PersonToken("dana"))
	old := signer(before.subjectToken)
	w.thawed.Store(false)
	w.Advance(10 * time.Minute)
	w.awaitChanges("key schedule rotated default")

	w.Advance(11*time.Hour + 30*time.Minute)
	if after := w.send(w.Token(before.subjectToken, w.AgentJWT("triage"))); signer(after.sessionToken) == old {
		t.Error("the old key still signs")
	}
	if err := before.authorize(); err != nil {
		t.Errorf("an expired pair from before: %v", err)
	}
	listed := must.Get(w.keys.ListKeys(t.Context(), &waybillv1.ListKeysRequest{})).GetKeys()
	if len(listed) != 3 || listed[0].GetState() != "next" || listed[1].GetState() != "signing" || listed[2].GetId() != old ||
		listed[2].GetEndTime().AsTime().Sub(listed[2].GetStartTime().AsTime()) != 13*time.Hour {
		t.Errorf("listed %v", listed)
	}

	w.Advance(2 * time.Hour)
	w.awaitChanges("key schedule updated default", "key schedule rotated default")
	if ids := w.published(token.KeysPath); len(ids) != 2 || slices.Contains(ids, old) {
		t.Errorf("published %v after %s was dropped", ids, old)
	}
}

func TestEachGatewayHasItsOwnSchedule(t *testing.T) {
	w := newWorld(t)
	w.Apply(`
{kind: Gateway, name: a-fixed, url: "https://a.example.com", keyRotation: never}
---
{kind: Gateway, name: daily, url: "https://b.example.com", keyRotation: 24h}`)
	w.Advance(25 * time.Hour)
	w.awaitChanges("key schedule rotated daily")
	if fixed := must.Get(w.keys.ListKeys(t.Context(), &waybillv1.ListKeysRequest{Gateway: "a-fixed"})).GetKeys(); len(fixed) != 2 || fixed[1].GetEndTime() != nil {
		t.Errorf("listed %v", fixed)
	}
	for _, period := range []string{"59m", "0h", "", "30d", "off"} {
		gateway := &waybillv1.Gateway{Name: "daily", Url: "https://b.example.com", KeyRotation: &period}
		_, err := w.Resources.ApplyResources(t.Context(), &waybillv1.ApplyResourcesRequest{Resources: []*waybillv1.Resource{{Kind: &waybillv1.Resource_Gateway{Gateway: gateway}}}})
		if err == nil || !strings.Contains(err.Error(), "must be never, or a duration of at least 1h") {
			t.Errorf("keyRotation %q: %v", period, err)
		}
	}
}

func TestAnEmergencyRotationBindsAtOnce(t *testing.T) {
	w := newWorld(t, rig.Options{Replicas: 2})
	retired := w.PersonToken("dana")
	must.Get(w.rotate(false))
	dana := w.PersonToken("dana")
	// Both replicas cache both tokens, and a session token.
	for _, bearer := range []string{retired, retired, dana} {
		w.send(bearer)
	}
	before, page, cardKeys := w.send(dana), w.firstPage(dana), w.published(token.CardKeysPath)
	stream := w.message(w.URL, dana, "SendStreamingMessage")
	w.thawed.Store(false)

	response := must.Get(w.rotate(true))
	if replicas := response.GetReplicas(); len(replicas) != 2 || !replicas[0].GetConfirmed() || !replicas[1].GetConfirmed() {
		t.Errorf("confirmations: %v", replicas)
	}
	if rest := read(stream); !strings.Contains(rest, "withdrawn") {
		t.Errorf("the stream ended with %s", rest)
	}
	for _, bearer := range []string{retired, retired, dana, dana} {
		w.expect(receipt.InvalidToken, w.message(w.URL, bearer, "SendMessage"))
	}
	if reply := w.Exchange(rig.Form(before.subjectToken, w.AgentJWT("triage"))); reply.Token != "" || !strings.HasPrefix(reply.Description, string(receipt.InvalidToken)) {
		t.Errorf("a subject token from before: %+v", reply)
	}
	if denied, ok := errors.AsType[*waybill.DeniedError](before.authorize()); !ok || denied.Reason != string(receipt.Revoked) {
		t.Errorf("a hop from before: %v", denied)
	}
	ids := w.published(token.KeysPath)
	if len(ids) != 2 || slices.Contains(ids, signer(dana)) || slices.Contains(ids, signer(retired)) || slices.Equal(w.published(token.CardKeysPath), cardKeys) {
		t.Errorf("an old key is still published: %v", ids)
	}

	// A new chain works at once, on the key that the guard has had all along.
	dana = w.PersonToken("dana")
	for range 2 {
		if after := w.send(dana); signer(after.sessionToken) != ids[0] || after.hop.SessionID != before.hop.SessionID || after.authorize() != nil {
			t.Errorf("session %s under key %s", after.hop.SessionID, signer(after.sessionToken))
		}
	}
	w.expect(receipt.NotOwner, w.listTools(dana, listing{session: page.session}))
	w.awaitChanges("admin.token withdrawn default", "admin.token rotated default")
}
