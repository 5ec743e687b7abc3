package link

import (
	"context"
	"errors"
	"io"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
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
	waiting := &pending{submission: submission, answered: make(chan struct{})}
	if !l.queue.add(waiting) {
		return Answer{}, false, ErrUnavailable
	}
	timeout := time.NewTimer(time.Until(deadline))
	defer timeout.Stop()
	select {
	case <-waiting.answered:
		return waiting.answer, false, nil
	case <-timeout.C:
		return Answer{}, l.queue.abandon(waiting), ErrUnavailable
	}
}

// Post submits a result or a tally without waiting. It is sent until a controller takes it.
func (l *Link) Post(submission *waybillv1.Submission) {
	l.queue.add(&pending{submission: submission})
}

// commit runs one stream with one batch in flight. Whatever arrives meanwhile is
// the next batch, so batches grow with load and a lone call waits for no timer.
func (l *Link) commit(ctx context.Context, working func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.queue.dropAbandoned()
	stream, err := l.controller.Commit(ctx)
	if err != nil {
		return err
	}
	// The request's body is a pipe that the transport reads until it is closed.
	context.AfterFunc(ctx, func() { _ = stream.CloseRequest() })
	for {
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
		// When Send gives io.EOF, Receive has the cause.
		var response *waybillv1.CommitResponse
		if err = stream.Send(request); err == nil || errors.Is(err, io.EOF) {
			response, err = stream.Receive()
		}
		if err == nil && len(response.GetAcknowledgements()) != len(request.GetSubmissions()) {
			err = errors.New("the controller did not answer each submission")
		}
		if err != nil {
			l.queue.putBack(batch)
			return err
		}
		l.deliver(batch, response)
		working()
	}
}

func (l *Link) deliver(batch []*pending, response *waybillv1.CommitResponse) {
	l.queue.settle()
	acknowledgements := response.GetAcknowledgements()
	for _, waiting := range batch {
		waiting.answer = Answer{Checkpoint: response.GetCheckpoint(), PolicyVersion: response.GetPolicyVersion()}
		if waiting.submission != nil {
			waiting.answer.Acknowledgement, acknowledgements = acknowledgements[0], acknowledgements[1:]
		}
		if waiting.answer.GetStatus() == waybillv1.CommitStatus_COMMIT_STATUS_INVALID {
			l.config.Logger.Error("the controller refused a record as invalid")
		}
		if waiting.answered != nil {
			close(waiting.answered)
		}
	}
}
