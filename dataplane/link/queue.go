package link

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const (
	// maxQueued is how many records may wait before new calls are refused. Results
	// are never refused: there are only as many as calls already admitted.
	maxQueued = 1 << 16

	maxBatchRecords = 512
	maxBatchBytes   = 1 << 20
)

// A pending is a submission on its way to the log.
type pending struct {
	submission *waybillv1.Submission
	// answered, if anyone waits, is closed once answer is set.
	answered chan struct{}
	answer   Answer

	// The queue's lock covers these.
	sent, abandoned bool
}

// withdrawable reports whether the submission is worthless once no one waits for it.
func (p *pending) withdrawable() bool {
	return p.submission == nil || p.submission.GetReceipt() != nil
}

// A queue holds submissions in the order that they came.
type queue struct {
	filled chan struct{}

	mu       sync.Mutex
	waiting  []*pending
	inFlight int
}

func (q *queue) add(p *pending) bool {
	q.mu.Lock()
	room := len(q.waiting) < maxQueued || !p.withdrawable()
	if room {
		q.waiting = append(q.waiting, p)
	}
	q.mu.Unlock()
	select {
	case q.filled <- struct{}{}:
	default:
	}
	return room
}

// abandon notes that no one waits for p, and reports whether it was ever sent.
func (q *queue) abandon(p *pending) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	p.abandoned = p.withdrawable()
	return p.sent
}

func (q *queue) dropAbandoned() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, func(p *pending) bool { return p.abandoned })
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
	batch := make([]*pending, 0, min(len(q.waiting), maxBatchRecords))
	taken, size := 0, 0
	for ; taken < len(q.waiting) && len(batch) < maxBatchRecords && size < maxBatchBytes; taken++ {
		if p := q.waiting[taken]; !p.abandoned {
			p.sent = true
			batch = append(batch, p)
			size += len(p.submission.GetReceipt()) + len(p.submission.GetAttributes())
			for _, request := range p.submission.GetRequests() {
				size += proto.Size(request)
			}
		}
	}
	q.waiting, q.inFlight = slices.Delete(q.waiting, 0, taken), len(batch)
	return batch
}

func (q *queue) settle() { q.putBack(nil) }

// putBack returns a batch that got no answer to the front. The log knows its
// records by their ids, so sending them again is harmless.
func (q *queue) putBack(batch []*pending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting, q.inFlight = slices.Insert(q.waiting, 0, batch...), 0
}

// unanswered returns how many submissions are waiting or in flight.
func (q *queue) unanswered() int {
	q.dropAbandoned()
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) + q.inFlight
}
