package gate

import (
	"cmp"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// revealWait is how long a reply that reveals a new id waits for the log.
const revealWait = 30 * time.Second

// An Outcome is what a binding read in an upstream's reply.
type Outcome struct {
	// Failed marks a protocol error, whose code is ErrorCode. An HTTP status of 400
	// or more is a failure by itself.
	Failed    bool
	ErrorCode int32

	TaskID, ContextID, TaskState string
	// Minted are the ids in the reply that the upstream may have made for this
	// call. They become the caller's. Empty ids are ignored.
	Minted []Handle
	// Unfinished marks an answer that asks the caller to repeat the call with more
	// input, and with RequestState. The call's grants then let that retry through.
	Unfinished   bool
	RequestState string
}

// Reveal notes an event of a stream. If the event holds an id that is new to the
// caller, Reveal returns only when the log has given it to the caller. After an
// error the event must be held back.
func (p *Pass) Reveal(outcome Outcome) error {
	p.remember(outcome)
	if owns := p.claim(outcome.Minted); owns != nil {
		return p.record(receipt.StatusOpen, "", owns)
	}
	return nil
}

// Finish records that the upstream answered. Like Reveal, it waits only for a new
// id or a grant's retry, and after an error the reply must be held back. An ended pass ignores it.
func (p *Pass) Finish(outcome Outcome) error {
	if p.ended {
		return nil
	}
	p.ended = true
	p.remember(outcome)
	status := receipt.StatusOK
	if p.outcome.Failed || p.httpStatus >= 400 {
		status = receipt.StatusError
	}
	return p.record(status, "", p.claim(outcome.Minted))
}

// Fail records that err cut the call short, unless the pass has ended, and returns
// the refusal for the caller. An error that is no refusal is taken to come from
// writing to a caller that has left.
func (p *Pass) Fail(err error) *receipt.Refusal {
	refusal := receipt.AsRefusal(err, receipt.CallerLeft)
	if !p.ended {
		p.ended = true
		status := receipt.StatusInterrupted
		if !p.sent {
			status = receipt.StatusNotSent
		} else if refusal.Reason == receipt.UpstreamRefused {
			status = receipt.StatusError
		}
		_ = p.record(status, refusal.Reason, nil)
	}
	return withReceipt(refusal, p.ReceiptID())
}

// remember keeps the latest of each thing that a stream has said.
func (p *Pass) remember(next Outcome) {
	last := &p.outcome
	last.Unfinished, last.RequestState = next.Unfinished, next.RequestState
	last.Failed, last.ErrorCode = last.Failed || next.Failed, cmp.Or(next.ErrorCode, last.ErrorCode)
	_ = note(&last.TaskID, "task id", cmp.Or(next.TaskID, last.TaskID), maxNameBytes)
	_ = note(&last.ContextID, "context id", cmp.Or(next.ContextID, last.ContextID), maxNameBytes)
	_ = note(&last.TaskState, "task state", cmp.Or(next.TaskState, last.TaskState), maxNameBytes)
}

func (p *Pass) record(status string, reason receipt.Reason, owns *waybillv1.Ownership) error {
	submission := p.docket.result(&waybillv1.Result{
		Status:     status,
		Reason:     string(reason),
		HttpStatus: int32(p.httpStatus),
		ErrorCode:  p.outcome.ErrorCode,
		TaskId:     p.outcome.TaskID,
		ContextId:  p.outcome.ContextID,
		TaskState:  p.outcome.TaskState,
		Owns:       owns,
	})
	if p.outcome.Unfinished && p.docket.retry != nil && (status == receipt.StatusOK || status == receipt.StatusError) {
		result := submission.GetResult()
		for _, grant := range p.docket.receipt.GetGrants() {
			result.Retry, result.RetryGrants = p.docket.nameRetry(p.outcome.RequestState), append(result.RetryGrants, grant.GetId())
		}
	}
	if owns == nil && submission.GetResult().GetRetryGrants() == nil {
		p.gate.link.Post(submission)
		return nil
	}
	answer, _, _ := p.gate.link.Commit(submission, time.Now().Add(revealWait))
	if answer.GetStatus() != waybillv1.CommitStatus_COMMIT_STATUS_COMMITTED {
		return withReceipt(receipt.Refuse(receipt.ResultNotRecorded, "the call may have run, but its result could not be recorded in time"), p.ReceiptID())
	}
	return nil
}
