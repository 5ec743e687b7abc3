package controlplane_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/internal/resource"
	"github.com/waybill-gateway/waybill/test/must"
)

func TestACallIsLoggedProvedAndKeptOverARestart(t *testing.T) {
	t.Parallel()
	h := start(t)
	version := h.apply(corp, ops, tickets, reading)
	snapshots := must.Get(h.replica.WatchSnapshots(t.Context(), &waybillv1.WatchSnapshotsRequest{}))
	if first := must.Get(snapshots.Receive()); first.GetVersion() != version || len(first.GetResources()) != 5 {
		t.Fatalf("first snapshot: %v", first)
	}
	snapshots.Close()

	call := h.allow(version)
	sent := submission(call)
	response := h.commit(sent, result(call, receipt.StatusOK))
	ack := response.GetAcknowledgements()[0]
	leaf := receipt.AppendEntry(nil, ack.GetIndex(), ack.GetCommitTime().AsTime(), receipt.ReceiptRecord, sent.GetReceipt())
	h.restart()

	must.Get(receipt.VerifyProof(&waybillv1.Proof{Entry: leaf, Path: ack.GetPath(), Checkpoint: response.GetCheckpoint()}, h.logKey()))
	got := must.Get(h.receipts.GetReceipt(t.Context(), &waybillv1.GetReceiptRequest{Id: call.GetId()}))
	if proved := must.Get(receipt.VerifyProof(got.GetProof(), h.logKey())); proved.GetReceipt().GetId() != call.GetId() || got.GetDecision().GetStatus() != receipt.StatusOK {
		t.Errorf("after a restart: %v", got)
	}
	h.commit(submission(h.allow(version)))
	if listed := must.Get(h.receipts.ListReceipts(t.Context(), &waybillv1.ListReceiptsRequest{})); len(listed.GetDecisions()) != 2 {
		t.Errorf("listed %v", listed)
	}
}

const (
	nobody = waybillv1.Holder_HOLDER_NOBODY
	own    = waybillv1.Holder_HOLDER_CALLER
	other  = waybillv1.Holder_HOLDER_OTHER
)

func owns(owner, id string) *waybillv1.Ownership {
	return &waybillv1.Ownership{Owner: []byte(owner), Keys: [][]byte{[]byte(id)}}
}

func (h *harness) holder(replica api.ReplicaServiceClient, owner, id string) waybillv1.Holder {
	return must.Get(replica.LookUpOwners(h.Context(), &waybillv1.LookUpOwnersRequest{Ownerships: []*waybillv1.Ownership{owns(owner, id)}})).GetHolders()[0]
}

func (h *harness) status(sent *waybillv1.Submission) waybillv1.CommitStatus {
	return must.Get(commitAs(h.Context(), h.replica, sent)).GetAcknowledgements()[0].GetStatus()
}

func TestAChangeBindsAtOnce(t *testing.T) {
	t.Parallel()
	h := start(t)
	old := h.apply(corp, tickets, reading)
	logged, late := submission(h.allow(old)), h.allow(old)
	first := h.commit(logged).GetAcknowledgements()[0]
	current := h.apply(with(reading, "get_*", "none"))

	for _, version := range []int64{old, current + 1} {
		response := must.Get(commitAs(t.Context(), h.replica, submission(h.allow(version))))
		if response.GetAcknowledgements()[0].GetStatus() != waybillv1.CommitStatus_COMMIT_STATUS_STALE || response.GetPolicyVersion() != current {
			t.Errorf("a receipt of version %d: %v", version, response)
		}
	}
	expiring := submission(h.allow(current))
	h.ahead.Store(int64(receipt.Lifetime + time.Second))
	if status := h.status(expiring); status != waybillv1.CommitStatus_COMMIT_STATUS_EXPIRED {
		t.Errorf("an expired receipt: %v", status)
	}
	// What is already logged gets its proof back, and results are never too late.
	if again := h.commit(logged, result(late, receipt.StatusNotSent)).GetAcknowledgements()[0]; again.GetIndex() != first.GetIndex() {
		t.Errorf("logged at %d, and again at %d", first.GetIndex(), again.GetIndex())
	}
	if listed := h.list(nil); len(listed) != 1 {
		t.Errorf("listed %v", listed)
	}
}

func TestBadSubmissionsAreRefusedOneByOne(t *testing.T) {
	t.Parallel()
	h := start(t)
	spoil := func(change func(*waybillv1.Receipt)) *waybillv1.Submission {
		r := h.allow(1)
		change(r)
		return submission(r)
	}
	good, swapped := h.allow(1), submission(h.allow(1), 1)
	swapped.Attributes = []byte{2}
	noise := make([]byte, 8<<10)
	must.Get(rand.Read(noise))
	bad := []*waybillv1.Submission{
		{},
		{Record: &waybillv1.Submission_Receipt{Receipt: []byte{0xff}}},
		{Record: &waybillv1.Submission_Tally{Tally: &waybillv1.Tally{Id: receipt.NewID(), Gateway: "other"}}},
		result(&waybillv1.Receipt{Id: good.GetId(), Gateway: "other"}, receipt.StatusOK),
		swapped,
		opening(h.allow(1), receipt.NewID(), string(noise)),
		spoil(func(r *waybillv1.Receipt) { r.AttributesHash = make([]byte, 32) }),
		spoil(func(r *waybillv1.Receipt) { r.Gateway = "other" }),
		spoil(func(r *waybillv1.Receipt) { r.Id = "4711" }),
		spoil(func(r *waybillv1.Receipt) { r.Id = "0198A3C0-0000-7000-8000-000000000000" }),
		spoil(func(r *waybillv1.Receipt) { r.Outcome = "" }),
		spoil(func(r *waybillv1.Receipt) { r.ExpireTime = nil }),
		spoil(func(r *waybillv1.Receipt) { r.Id = good.GetId() }),
	}
	acknowledgements := must.Get(commitAs(t.Context(), h.replica, append([]*waybillv1.Submission{submission(good)}, bad...)...)).GetAcknowledgements()
	for i, sent := range bad {
		if first, again := acknowledgements[i+1].GetStatus(), h.status(sent); first != waybillv1.CommitStatus_COMMIT_STATUS_INVALID || again != first {
			t.Errorf("submission %d: %v, then %v", i, first, again)
		}
	}
	if listed := h.list(nil); len(listed) != 1 || !proto.Equal(listed[0].GetReceipt(), good) || listed[0].GetStatus() != receipt.StatusUnknown {
		t.Errorf("listed %v", listed)
	}
}

// secondGateway makes the Gateway "far", and returns a client for one of its replicas.
func (h *harness) secondGateway() api.ReplicaServiceClient {
	h.apply(`{'gateway': {'name': 'far', 'url': 'https://far.example.com'}}`)
	made := must.Get(api.NewReplicaTokenServiceClient(apiclient.At(h.admin, h.url)).CreateReplicaToken(h.Context(), &waybillv1.CreateReplicaTokenRequest{Name: "far-1", Gateway: "far"}))
	must.Do(os.WriteFile(filepath.Join(h.dir, "far.token"), []byte(made.GetToken()), 0o600))
	client := h.client("far.token")
	h.Cleanup(client.CloseIdleConnections)
	return api.NewReplicaServiceClient(apiclient.At(client, h.url))
}

func TestAReplicaWritesAndReadsOnlyItsOwnGateway(t *testing.T) {
	t.Parallel()
	h := start(t)
	far := h.secondGateway()
	call := h.allow(h.version())
	call.Owns = owns("dana", "context-1")
	h.commit(submission(call, 10, 0))

	forged := result(call, receipt.StatusOK)
	forged.GetResult().Gateway, forged.GetResult().TaskId = "far", "task-1"
	must.Get(commitAs(t.Context(), far, forged))
	if status := h.list(nil)[0].GetStatus(); status != receipt.StatusUnknown || len(h.list(&waybillv1.ReceiptFilter{Task: "task-1"})) != 0 {
		t.Errorf("another gateway's result counted: the status is %q", status)
	}
	if here, there := h.holder(h.replica, "dana", "context-1"), h.holder(far, "dana", "context-1"); here != own || there != other {
		t.Errorf("the context is %v here and %v there", here, there)
	}
	asked := &waybillv1.GetAttributesRequest{ReceiptId: call.GetId()}
	if got := must.Get(h.replica.GetAttributes(t.Context(), asked)).GetAttributes(); !bytes.Equal(got, []byte{10, 0}) {
		t.Errorf("attributes: %v", got)
	}
	_, err := far.GetAttributes(t.Context(), asked)
	h.wantCode(err, connect.CodeNotFound, "no such receipt")

	// A gateway's tokens go with it, even on open streams, and its namesake gets none back.
	snapshots, commits := must.Get(far.WatchSnapshots(t.Context(), &waybillv1.WatchSnapshotsRequest{})), must.Get(far.Commit(t.Context()))
	defer commits.Close()
	must.Do(commits.Send(&waybillv1.CommitRequest{}))
	must.Get(commits.Receive())
	must.Get(h.resources.DeleteResource(t.Context(), &waybillv1.DeleteResourceRequest{Kind: "Gateway", Name: "far"}))
	h.apply(`{'gateway': {'name': 'far', 'url': 'https://far.example.com'}}`)
	_, err = far.GetAttributes(t.Context(), asked)
	h.wantCode(err, connect.CodeUnauthenticated, "")
	_, err = commits.Receive()
	h.wantCode(err, connect.CodeUnauthenticated, "")
	for update, ended := range apiclient.Messages(snapshots, nil) {
		if err = ended; err == nil && update.GetVersion() != call.GetPolicyVersion() {
			t.Fatalf("a deleted gateway's replica got version %d", update.GetVersion())
		}
	}
	h.wantCode(err, connect.CodeUnauthenticated, "")
}

// next returns the update that reaches a version, and a summary of it.
func next(stream api.ReplicaServiceWatchSnapshotsClientStream, version int64) (*waybillv1.WatchSnapshotsResponse, string) {
	update := must.Get(stream.Receive())
	for update.GetVersion() < version {
		update = must.Get(stream.Receive())
	}
	var parts []string
	for _, item := range update.GetResources() {
		parts = append(parts, fmt.Sprintf("+%s@%d", resource.Ref(item.GetResource()).Name, item.GetCreated()))
	}
	for _, ref := range update.GetRemoved() {
		parts = append(parts, "-"+ref.GetName())
	}
	for name, value := range update.GetKeyring().GetSecrets() {
		parts = append(parts, name+"="+value)
	}
	slices.Sort(parts)
	return update, strings.Join(parts, " ")
}

const withSecret = `{'mcpServer': {'name': 'tickets', 'gateway': 'default', 'url': 'https://tickets.internal/mcp', 'credential': {'header': {'secret': 'key'}}}}`

func TestSnapshotsHoldOnlyWhatAGatewayNeeds(t *testing.T) {
	t.Parallel()
	h := start(t)
	farClient := h.secondGateway()
	must.Get(h.secrets.SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: "key", Value: "one"}))
	h.apply(corp, withSecret, reading, `{'policy': {'name': 'stop', 'effect': 'deny', 'subject': {'any': true}, 'actor': {'any': true}, 'target': {'accessType': 'agent'}}}`)
	near := must.Get(h.replica.WatchSnapshots(t.Context(), &waybillv1.WatchSnapshotsRequest{}))
	far := must.Get(farClient.WatchSnapshots(t.Context(), &waybillv1.WatchSnapshotsRequest{}))
	defer near.Close()
	defer far.Close()
	want := func(wantNear, wantFar string) {
		t.Helper()
		version := h.version()
		here, gotNear := next(near, version)
		there, gotFar := next(far, version)
		if gotNear != wantNear || gotFar != wantFar {
			t.Errorf("got %q and %q, want %q and %q", gotNear, gotFar, wantNear, wantFar)
		}
		ours, theirs := here.GetKeyring(), there.GetKeyring()
		if len(ours.GetTokenKeys()) != 2 || proto.Equal(ours.GetTokenKeys()[0], theirs.GetTokenKeys()[0]) || bytes.Equal(ours.GetMacKey(), theirs.GetMacKey()) {
			t.Error("each gateway needs two token keys and a MAC key of its own")
		}
	}
	want("+corp@5 +default@1 +reading@5 +stop@5 +tickets@5 key=one", "+corp@5 +far@2 +stop@5")
	must.Get(h.secrets.SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: "key", Value: "two"}))
	want("key=two", "")
	h.apply(with(withSecret, "default", "far"))
	want("-reading -tickets", "+reading@5 +tickets@5 key=two")

	if beat, summary := next(near, h.version()); summary != "" || beat.GetKeyring() != nil {
		t.Errorf("a heartbeat holds %v", beat)
	}
}

func TestDrainEndsIdleStreams(t *testing.T) {
	t.Parallel()
	h := start(t)
	snapshots := must.Get(h.replica.WatchSnapshots(t.Context(), &waybillv1.WatchSnapshotsRequest{}))
	commits := must.Get(h.replica.Commit(t.Context()))
	defer commits.Close()
	must.Do(commits.Send(&waybillv1.CommitRequest{}))
	if version := must.Get(commits.Receive()).GetPolicyVersion(); version != 1 {
		t.Errorf("an empty batch gives version %d", version)
	}
	h.stop()
	var err error
	for err == nil {
		_, err = snapshots.Receive()
	}
	h.wantCode(err, connect.CodeUnavailable, "shutting down")
	_, err = commits.Receive()
	h.wantCode(err, connect.CodeUnavailable, "shutting down")
}
