package link

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const (
	// maxQueued is how many records may wait before new calls are refused. Results
	// are never refused: there are only as many as calls already admitted.
	maxQueued = 1 << 16

	maxBatchRecords = 512
	maxBatchBytes   = 1 << 20

	// deadlineInterval is how late a deadline may be noticed. One ticker for the
	// whole queue costs far less than a timer for each call.
	deadlineInterval = 100 * time.Millisecond
)

// A pending is a submission on its way to the log.
type pending struct {
	submission *waybillv1.Submission
	deadline   time.Time

	// The queue's lock covers these.
	awaited, sent bool

	// released lets the waiter go, with an answer or past its deadline.
	released sync.WaitGroup
	answer   *Answer
	inDoubt  bool
}

// withdrawable reports whether the submission is worthless once no one waits for it.
func (p *pending) withdrawable() bool {
	return p.submission == nil || p.submission.GetReceipt() != nil
}

func (p *pending) withdrawn() bool { return !p.awaited && p.withdrawable() }

func (p *pending) release(answer *Answer) {
	if p.awaited {
		p.awaited, p.answer, p.inDoubt = false, answer, p.sent
		p.released.Done()
	}
}

// A queue holds submissions in the order that they came, and one batch in flight.
type queue struct {
	filled chan struct{}

	mu                sync.Mutex
	inFlight, waiting []*pending
	closed            bool
}

func (q *queue) add(p *pending) bool {
	q.mu.Lock()
	room := !q.closed && (len(q.waiting) < maxQueued || !p.withdrawable())
	if room {
		q.waiting = append(q.waiting, p)
	}
	first := len(q.waiting) == 1
	q.mu.Unlock()
	if first {
		select {
		case q.filled <- struct{}{}:
		default:
		}
	}
	return room
}

// take waits for a batch, which must be either settled or put back.
func (q *queue) take(ctx context.Context) ([]*pending, error) {
	for {
		if batch := q.next(); len(batch) > 0 {
			return batch, nil
		}
		select {
		case <-q.filled:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (q *queue) next() []*pending {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := 0
	for size := 0; taken < min(len(q.waiting), maxBatchRecords) && size < maxBatchBytes; taken++ {
		p := q.waiting[taken]
		p.sent = true
		size += len(p.submission.GetReceipt()) + len(p.submission.GetAttributes())
		for _, request := range p.submission.GetRequests() {
			size += proto.Size(request)
		}
	}
	q.inFlight = slices.Clone(q.waiting[:taken])
	q.waiting = slices.Delete(q.waiting, 0, taken)
	return q.inFlight
}

// settle gives each of the batch in flight its answer.
func (q *queue) settle(answers []Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, p := range q.inFlight {
		p.release(&answers[i])
	}
	q.inFlight = nil
}

// putBack returns a batch that got no answer to the front. The log knows its
// records by their ids, so sending them again is harmless.
func (q *queue) putBack() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.Insert(q.waiting, 0, slices.DeleteFunc(q.inFlight, (*pending).withdrawn)...)
	q.inFlight = nil
}

// keepDeadlines releases each waiter whose deadline passes, and all when ctx ends.
func (q *queue) keepDeadlines(ctx context.Context) {
	ticker := time.NewTicker(deadlineInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			q.expire(false)
		case <-ctx.Done():
			q.expire(true)
			return
		}
	}
}

func (q *queue) expire(closing bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = closing
	now := time.Now()
	for _, p := range slices.Concat(q.inFlight, q.waiting) {
		if closing || now.After(p.deadline) {
			p.release(nil)
		}
	}
	q.waiting = slices.DeleteFunc(q.waiting, (*pending).withdrawn)
}

// unanswered returns how many submissions are waiting or in flight.
func (q *queue) unanswered() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) + len(q.inFlight)
}
