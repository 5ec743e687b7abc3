package link

import (
	"context"
	"errors"
	"io"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// An Answer is the controller's word on one submission.
type Answer struct {
	*waybillv1.Acknowledgement
	Checkpoint    string
	PolicyVersion int64
}

// Commit submits a record and waits for the answer. It takes no context, because
// a decision is recorded whatever its caller does. A nil submission only waits for
// those before it, and learns the policy version.
//
// Past the deadline, a receipt is withdrawn, and inDoubt says whether it may have
// been committed all the same. Any other record is sent until a controller takes it.
func (l *Link) Commit(submission *waybillv1.Submission, deadline time.Time) (answer Answer, inDoubt bool, err error) {
	p := &pending{submission: submission, awaited: true, deadline: deadline}
	p.released.Add(1)
	if !l.queue.add(p) {
		return Answer{}, false, ErrUnavailable
	}
	if p.released.Wait(); p.answer == nil {
		return Answer{}, p.inDoubt, ErrUnavailable
	}
	return *p.answer, false, nil
}

// Post submits a result or a tally without waiting. It is sent until a controller takes it.
func (l *Link) Post(submission *waybillv1.Submission) {
	l.queue.add(&pending{submission: submission})
}

// commit runs one stream with one batch in flight. Whatever arrives meanwhile is
// the next batch, so batches grow with load and a lone call waits for no timer.
func (l *Link) commit(ctx context.Context, e *errand) error {
	stream, err := l.controller.Commit(ctx)
	if err != nil {
		return err
	}
	// The request's body is a pipe that the transport reads until it is closed.
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	see := l.witness.Follow()
	for {
		e.rest()
		batch, err := l.queue.take(ctx)
		if err != nil {
			return err
		}
		request := &waybillv1.CommitRequest{Submissions: make([]*waybillv1.Submission, 0, len(batch))}
		for _, waiting := range batch {
			if waiting.submission != nil {
				request.Submissions = append(request.Submissions, waiting.submission)
			}
		}
		e.expect()
		// When Send gives io.EOF, Receive has the cause.
		var response *waybillv1.CommitResponse
		if err = stream.Send(request); err == nil || errors.Is(err, io.EOF) {
			response, err = stream.Receive()
		}
		if err == nil && len(response.GetAcknowledgements()) != len(request.GetSubmissions()) {
			err = errors.New("the controller did not answer each submission")
		}
		if err != nil {
			l.queue.putBack()
			return err
		}
		l.queue.settle(l.answers(batch, response))
		see(response.GetCheckpoint())
		e.answered()
	}
}

// answers returns the controller's word on each of a batch.
func (l *Link) answers(batch []*pending, response *waybillv1.CommitResponse) []Answer {
	answers, acknowledgements := make([]Answer, len(batch)), response.GetAcknowledgements()
	for i, waiting := range batch {
		answers[i] = Answer{Checkpoint: response.GetCheckpoint(), PolicyVersion: response.GetPolicyVersion()}
		if waiting.submission != nil {
			answers[i].Acknowledgement, acknowledgements = acknowledgements[0], acknowledgements[1:]
		}
		if answers[i].GetStatus() == waybillv1.CommitStatus_COMMIT_STATUS_INVALID {
			l.config.Logger.Error("the controller refused a record as invalid; its log says why", "receipt", receipt.IDIn(waiting.submission))
		}
	}
	return answers
}
