package controlplane_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

// calls commits one receipt for each resource, in one batch.
func (h *harness) calls(resources ...string) {
	var batch []*waybillv1.Submission
	version := h.version()
	for _, resource := range resources {
		call := h.allow(version)
		call.Resource = resource
		batch = append(batch, submission(call))
	}
	h.commit(batch...)
}

func resourcesOf(decisions []*waybillv1.Decision) (text string) {
	for _, decision := range decisions {
		text += decision.GetReceipt().GetResource()
	}
	return text
}

func TestNewReceiptsDoNotShiftPages(t *testing.T) {
	t.Parallel()
	h := start(t)
	h.calls("a", "b", "c", "d", "e", "f")
	var pages []string
	for request := (&waybillv1.ListReceiptsRequest{PageSize: 2}); pages == nil || request.GetPageToken() != ""; h.calls("new") {
		page := must.Get(h.receipts.ListReceipts(t.Context(), request))
		pages, request.PageToken = append(pages, resourcesOf(page.GetDecisions())), page.GetNextPageToken()
	}
	if got := strings.Join(pages, " "); got != "fe dc ba" {
		t.Errorf("pages: %s", got)
	}
	_, err := h.receipts.ListReceipts(t.Context(), &waybillv1.ListReceiptsRequest{Filter: &waybillv1.ReceiptFilter{Outcome: "denied"}})
	h.wantCode(err, connect.CodeInvalidArgument, "filter.outcome")
}

// follow returns the resources of the next count decisions, or of all until the
// stream ends, and the last cursor.
func (h *harness) follow(request *waybillv1.FollowReceiptsRequest, count int, meanwhile func()) (resources, cursor string, err error) {
	for page, err := range apiclient.Messages(h.receipts.FollowReceipts(h.Context(), request)) {
		if err != nil {
			return resources, cursor, err
		}
		if cursor == "" && meanwhile != nil {
			meanwhile()
		}
		if resources, cursor = resources+resourcesOf(page.GetDecisions()), page.GetCursor(); len(resources) >= count {
			break
		}
	}
	return resources, cursor, nil
}

func TestFollowingMissesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	h := start(t)
	began := timestamppb.New(h.now())
	h.calls("a")
	got, cursor, err := h.follow(&waybillv1.FollowReceiptsRequest{}, 2, func() { h.calls("b"); h.calls("c") })
	if got != "bc" {
		t.Errorf("from the end: %q, %v", got, err)
	}
	h.calls(slices.Repeat([]string{"d", "e"}, 600)...)
	h.restart()
	onlyE := &waybillv1.ReceiptFilter{Resource: "e"}
	if got, _, err := h.follow(&waybillv1.FollowReceiptsRequest{Cursor: cursor, Filter: onlyE}, 601, func() { h.calls("d", "e") }); got != strings.Repeat("e", 601) {
		t.Errorf("from a cursor: %d decisions, %v", len(got), err)
	}
	until := h.list(&waybillv1.ReceiptFilter{Resource: "c"})[0].GetCommitTime()
	if got, _, err := h.follow(&waybillv1.FollowReceiptsRequest{Filter: &waybillv1.ReceiptFilter{Since: began, Until: until}}, 9, nil); got != "ab" || err != nil {
		t.Errorf("between two times: %q, %v", got, err)
	}

	elsewhere := start(t)
	elsewhere.calls("v", "w", "x", "y", "z")
	_, _, err = elsewhere.follow(&waybillv1.FollowReceiptsRequest{Cursor: cursor}, 1, nil)
	h.wantCode(err, connect.CodeOutOfRange, "another log")
	must.Get(h.log.PruneLog(t.Context(), &waybillv1.PruneLogRequest{Before: timestamppb.New(h.now()), Confirm: true}))
	_, _, err = h.follow(&waybillv1.FollowReceiptsRequest{Cursor: cursor}, 1, nil)
	h.wantCode(err, connect.CodeOutOfRange, "pruned")
}

func TestATraceIsATreeWithRetriesAndResults(t *testing.T) {
	t.Parallel()
	h := start(t)
	chain, names := receipt.NewID(), map[string]string{}
	var batch []*waybillv1.Submission
	hop := func(name string, parent *waybillv1.Receipt, change func(*waybillv1.Receipt)) *waybillv1.Receipt {
		r := h.allow(1)
		r.ChainId, r.ParentId, names[r.GetId()] = chain, parent.GetId(), name
		change(r)
		batch = append(batch, submission(r))
		return r
	}
	message := func(r *waybillv1.Receipt) { r.MessageId, r.Basis = "m1", receipt.BasisAdmission }
	ask := func(outcome string) func(*waybillv1.Receipt) {
		return func(r *waybillv1.Receipt) { r.MessageId, r.Operation, r.Outcome = "m1", receipt.Authorize, outcome }
	}
	first, second, third := hop("first", nil, message), hop("second", nil, message), hop("third", nil, message)
	hop("refused", second, ask(receipt.Deny))
	hop("refused", first, ask(receipt.Deny))
	skill := hop("skill", first, ask(receipt.Allow))
	tool := hop("tool", skill, func(*waybillv1.Receipt) {})
	hop("exchange", third, func(r *waybillv1.Receipt) { r.Operation = receipt.ExtendChain })
	h.commit(append(batch, result(first, receipt.StatusOpen), result(second, receipt.StatusOpen), result(first, receipt.StatusOK), submission(h.allow(1)))...)

	var got []string
	for _, hop := range must.Get(h.receipts.TraceReceipt(t.Context(), &waybillv1.TraceReceiptRequest{Id: tool.GetId()})).GetHops() {
		d := hop.GetDecision()
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(hop.GetDepth(), names[d.GetReceipt().GetId()], d.GetStatus(), d.GetSkillStatus(), names[hop.GetRetryOf()])), " "))
	}
	want := []string{
		"0 first ok allowed", "1 refused", "1 skill unknown", "2 tool unknown",
		"0 second open denied first", "1 refused", "0 third unknown not_asked first", "1 exchange unknown",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}

	batch = nil
	for range 1100 {
		tool = hop("tool", skill, func(*waybillv1.Receipt) {})
	}
	h.commit(batch...)
	long := must.Get(h.receipts.TraceReceipt(t.Context(), &waybillv1.TraceReceiptRequest{Id: tool.GetId()}))
	if !long.GetTruncated() || !slices.ContainsFunc(long.GetHops(), func(hop *waybillv1.Hop) bool {
		return hop.GetDecision().GetReceipt().GetId() == tool.GetId() && hop.GetDepth() == 2
	}) {
		t.Error("a long trace must be marked as cut, and hold the receipt asked for in its place")
	}
}

func TestPruningDropsOnlyWhatItSaid(t *testing.T) {
	t.Parallel()
	h := start(t)
	old := h.allow(1)
	old.Resource, old.Owns = "marker-4711", owns("dana", "context-1")
	h.commit(submission(old), result(old, receipt.StatusOK))
	h.apply(corp)
	h.ahead.Store(int64(time.Hour))
	request := &waybillv1.PruneLogRequest{Before: timestamppb.New(h.now())}
	h.calls("recent")

	if planned := must.Get(h.log.PruneLog(t.Context(), request)); planned.GetEntries() != 2 || planned.GetStop() != 4 || len(h.list(nil)) != 2 {
		t.Errorf("unconfirmed: %v", planned)
	}
	request.Confirm = true
	if done, again := must.Get(h.log.PruneLog(t.Context(), request)), must.Get(h.log.PruneLog(t.Context(), request)); done.GetEntries() != 2 || again.GetEntries() != 0 {
		t.Errorf("confirmed: %v, then %v", done, again)
	}
	h.stop()
	for name, content := range h.files() {
		if strings.Contains(string(content), old.GetResource()) {
			t.Errorf("%s still holds a pruned receipt", name)
		}
	}
	h.open()

	listed := h.list(nil)
	must.Get(receipt.VerifyProof(must.Get(h.receipts.GetReceipt(t.Context(), &waybillv1.GetReceiptRequest{Id: listed[0].GetReceipt().GetId()})).GetProof(), h.logKey()))
	changes := must.Get(h.log.ListChanges(t.Context(), &waybillv1.ListChangesRequest{})).GetEntries()
	if resourcesOf(listed) != "recent" || len(changes) != 3 || changes[0].GetPruning().GetAuthor() != "admin.token" || h.holder(h.replica, "eve", "context-1") != other {
		t.Errorf("receipts: %v; changes: %v", listed, changes)
	}
	for _, kept := range []int{0, 4, 5} {
		if h.sql(`DELETE FROM entries WHERE position = $1`, kept) == nil {
			t.Errorf("the pruning let entry %d be deleted", kept)
		}
	}
	_, err := h.log.PruneLog(t.Context(), &waybillv1.PruneLogRequest{Before: timestamppb.New(h.now().Add(time.Hour))})
	h.wantCode(err, connect.CodeInvalidArgument, "future")
}
