package gate

import (
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/dataplane/link"
	"github.com/waybill-gateway/waybill/dataplane/snapshot"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// errNoDecision is a judge's way to say that there is nothing to record yet.
var errNoDecision = errors.New("no decision")

// A docket is one attempt to decide a call: one snapshot, one instant, one receipt.
type docket struct {
	snapshot *snapshot.Snapshot
	now      time.Time
	receipt  *waybillv1.Receipt

	// party is who calls, once that is known. Its credential may still be refused.
	party *party
	// authenticated callers have every denial recorded; others, up to a rate.
	authenticated bool
	// freeAtSize is the size of the log when the ids that receipt owns were free.
	freeAtSize int64
	// verdicts are those of every policy that applied, of which receipt lists some.
	verdicts []*waybillv1.PolicyVerdict
	// conditions are those that a guarded agent's message has settled.
	conditions policy.Settled
	// reason is a caller's for asking ahead, and requests are those that receipt opens.
	reason   string
	requests []*waybillv1.AccessRequest
	// retry is the hop's, if it has one.
	retry Retry
	// obstacle is the request that stands in the call's way, if one does.
	obstacle *waybillv1.AccessRequest

	// These are set once the receipt is durable.
	encoded, attributes []byte
	fitsProof           bool
	answer              link.Answer

	observation
}

// settle has judge decide a call, and makes its receipt durable. judge fills in
// the receipt and returns nil to allow. It runs again, on a fresh docket, whenever
// the log turns the receipt back, so it must do nothing that it cannot repeat.
//
// Only an allow that is in the log gives a nil error.
func (g *Gate) settle(judge func(*docket) error) (*docket, error) {
	patience := g.link.Wait()
	var stale *snapshot.Snapshot
	for {
		waiting := time.Now()
		current, err := g.link.SnapshotAfter(stale, waiting.Add(patience))
		if err != nil {
			return nil, g.count(link.ErrUnavailable)
		}
		patience -= time.Since(waiting)

		d := g.newDocket(current)
		err = judge(d)
		if errors.Is(err, errNoDecision) {
			return nil, err
		}
		refusal := g.conclude(d, err)
		if refusal != nil && (slices.Contains(undecided, refusal.Reason) || !d.authenticated && !g.strangers.Allow()) {
			d.observeUnrecorded(refusal.Reason)
			return nil, g.count(refusal)
		}

		waiting = time.Now()
		status := g.commit(d, waiting.Add(patience))
		answered := time.Now()
		patience -= answered.Sub(waiting)
		switch status {
		case waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED:
			d.observeDecision(waiting, answered)
			if refusal != nil {
				return nil, withReceipt(refusal, d.receipt.GetId())
			}
			return d, nil
		case waybillv1.CommitStatus_COMMIT_STATUS_STALE:
			stale = current
		case waybillv1.CommitStatus_COMMIT_STATUS_CONTESTED:
			stale = nil
		case waybillv1.CommitStatus_COMMIT_STATUS_EXPIRED:
			g.config.Logger.Error("a receipt expired before it was committed; check this replica's clock", "receipt", d.receipt.GetId())
			fallthrough
		default:
			d.observeUnrecorded(receipt.LogUnavailable)
			return nil, g.count(link.ErrUnavailable)
		}
	}
}

// undecided are the reasons that get no receipt: the replica has no room or no log. They
// say nothing of the caller's rights, and recording them would add to the load.
var undecided = []receipt.Reason{receipt.LogUnavailable, receipt.Overloaded, receipt.RateLimited}

func (g *Gate) newDocket(current *snapshot.Snapshot) *docket {
	now := g.config.Now()
	return &docket{snapshot: current, now: now, observer: &g.observer, receipt: &waybillv1.Receipt{
		Id:            receipt.NewID(),
		Time:          timestamppb.New(now),
		ExpireTime:    timestamppb.New(now.Add(receipt.Lifetime)),
		PolicyVersion: current.Version,
		Gateway:       current.Gateway.GetName(),
		Replica:       g.config.Replica,
	}}
}

// conclude writes a judge's verdict into the receipt and encodes it. It returns
// the refusal, if the call is denied.
func (g *Gate) conclude(d *docket, verdict error) *receipt.Refusal {
	if verdict == nil {
		d.receipt.Outcome, d.receipt.Reason = receipt.Allow, string(receipt.Allowed)
		verdict = d.encode()
		if verdict == nil && !d.fitsProof && d.needsProof() {
			verdict = receipt.Refuse(receipt.ProofTooLarge, "even deflated, the receipt is over the %d bytes that a proof holds; shorten the chain, its names or the ids", receipt.MaxBytes)
		}
		if verdict == nil {
			return nil
		}
	}

	refusal, ok := errors.AsType[*receipt.Refusal](verdict)
	if !ok {
		g.config.Logger.Error("cannot decide a call", "receipt", d.receipt.GetId(), "error", verdict)
		refusal = receipt.Refuse(receipt.InternalError, "the replica's log has the cause")
	}
	d.receipt.Outcome, d.receipt.Reason = receipt.Deny, string(refusal.Reason)
	d.receipt.Detail = withoutTokens(refusal.Detail)
	d.receipt.Dispatch, d.receipt.DispatchDigest, d.receipt.Owns = nil, "", nil
	if err := d.encode(); err != nil {
		g.config.Logger.Error("cannot encode a receipt", "receipt", d.receipt.GetId(), "error", err)
		return link.ErrUnavailable
	}
	return refusal
}

// commit returns what the log did with the receipt, or no status if that is not known.
func (g *Gate) commit(d *docket, deadline time.Time) waybillv1.CommitStatus {
	submission := &waybillv1.Submission{
		Record:     &waybillv1.Submission_Receipt{Receipt: d.encoded},
		Attributes: d.attributes, FreeAtSize: d.freeAtSize, Requests: d.requests,
	}
	var inDoubt bool
	d.answer, inDoubt, _ = g.link.Commit(submission, deadline)
	if inDoubt && d.receipt.GetOutcome() == receipt.Allow {
		// If the allow did reach the log, the log should also say that nothing ran.
		g.link.Post(d.result(&waybillv1.Result{Status: receipt.StatusNotSent, Reason: string(receipt.LogUnavailable)}))
	}
	return d.answer.GetStatus()
}

var entryScratch = sync.Pool{New: func() any { return new([receipt.MaxProofBytes]byte) }}

// appendProof appends the committed receipt's proof, as a header's value.
func (d *docket) appendProof(dst []byte) ([]byte, error) {
	entry := entryScratch.Get().(*[receipt.MaxProofBytes]byte)
	defer entryScratch.Put(entry)
	return receipt.AppendProof(dst, &waybillv1.Proof{
		Entry:      receipt.AppendEntry(entry[:0], d.answer.GetIndex(), d.answer.GetCommitTime().AsTime(), receipt.ReceiptRecord, d.encoded),
		Path:       d.answer.GetPath(),
		Checkpoint: d.answer.Checkpoint,
	})
}

// result makes result a submission about this docket's receipt.
func (d *docket) result(result *waybillv1.Result) *waybillv1.Submission {
	result.Id, result.ReceiptId, result.Gateway = receipt.NewID(), d.receipt.GetId(), d.receipt.GetGateway()
	d.observeResult(result)
	return &waybillv1.Submission{Record: &waybillv1.Submission_Result{Result: result}}
}

// withReceipt returns a copy, because a refusal may be shared between calls.
func withReceipt(refusal *receipt.Refusal, id string) *receipt.Refusal {
	own := *refusal
	own.Detail, own.ReceiptID = withoutTokens(refusal.Detail), id
	return &own
}
