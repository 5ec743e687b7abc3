package controlplane_test

import (
	"testing"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestACallIsLoggedProvedAndKeptOverARestart(t *testing.T) {
	t.Parallel()
	h := start(t)
	version := h.apply(corp, ops, tickets, reading)
	snapshots := must(h.replica.WatchSnapshots(t.Context(), &waybillv1.WatchSnapshotsRequest{}))
	if !snapshots.Receive() || snapshots.Msg().GetVersion() != version || len(snapshots.Msg().GetResources()) != 5 {
		t.Fatalf("first snapshot: %v, %v", snapshots.Msg(), snapshots.Err())
	}
	snapshots.Close()

	call := h.allow(version)
	sent := submission(call)
	response := h.commit(sent, result(call, receipt.StatusOK))
	ack := response.GetAcknowledgements()[0]
	leaf := receipt.AppendEntry(nil, ack.GetIndex(), ack.GetCommitTime().AsTime(), receipt.ReceiptRecord, sent.GetReceipt())
	h.restart()

	must(receipt.VerifyProof(&waybillv1.Proof{Entry: leaf, Path: ack.GetPath(), Checkpoint: response.GetCheckpoint()}, h.logKey()))
	got := must(h.receipts.GetReceipt(t.Context(), &waybillv1.GetReceiptRequest{Id: call.GetId()}))
	if proved := must(receipt.VerifyProof(got.GetProof(), h.logKey())); proved.GetReceipt().GetId() != call.GetId() || got.GetDecision().GetStatus() != receipt.StatusOK {
		t.Errorf("after a restart: %v", got)
	}
	h.commit(submission(h.allow(version)))
	if listed := must(h.receipts.ListReceipts(t.Context(), &waybillv1.ListReceiptsRequest{})); len(listed.GetDecisions()) != 2 {
		t.Errorf("listed %v", listed)
	}
}
