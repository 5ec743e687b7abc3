package link

import (
	"context"
	"slices"
	"sync"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

const (
	// maxLookUps may be in flight. Questions that come meanwhile share the next one.
	maxLookUps = 2
	// lookUpKeys fill a look-up, so that one caller's long questions hold up no one for long.
	lookUpKeys = 256
)

// A question asks whose some ids are. The rest is set before answered is closed.
type question struct {
	ownership *waybillv1.Ownership
	deadline  time.Time
	answered  chan struct{}
	holders   []waybillv1.Holder
	logSize   int64
}

// questions are those that wait for a look-up.
type questions struct {
	mu      sync.Mutex
	waiting []*question
	lookUps int
}

// Owners returns whose some ids are, and a size of the log that the answer covers.
func (l *Link) Owners(ownership *waybillv1.Ownership) (holders []waybillv1.Holder, logSize int64, err error) {
	q := &question{ownership: ownership, deadline: time.Now().Add(l.config.Wait), answered: make(chan struct{})}
	if l.questions.add(q) {
		go l.lookUpOwners()
	}
	select {
	case <-q.answered:
		if q.holders != nil {
			return q.holders, q.logSize, nil
		}
	case <-time.After(l.config.Wait):
	}
	return nil, 0, ErrUnavailable
}

// lookUpOwners answers questions until none waits.
func (l *Link) lookUpOwners() {
	for batch, keys := l.questions.take(); batch != nil; batch, keys = l.questions.take() {
		request := new(waybillv1.LookUpOwnersRequest)
		for _, q := range batch {
			request.Ownerships = append(request.Ownerships, q.ownership)
		}
		response, err := ask(context.Background(), l, l.controller.LookUpOwners, request)
		holders := response.GetHolders()
		whole := err == nil && len(holders) == keys
		for _, q := range batch {
			if count := len(q.ownership.GetKeys()); whole {
				q.holders, q.logSize, holders = holders[:count], response.GetLogSize(), holders[count:]
			}
			close(q.answered)
		}
	}
}

// add reports whether the question needs a look-up started.
func (s *questions) add(q *question) (start bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, q)
	if start = s.lookUps < maxLookUps; start {
		s.lookUps++
	}
	return start
}

// take returns the next look-up's questions and how many keys they have, or ends it.
func (s *questions) take() (batch []*question, keys int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := 0
	for now := time.Now(); taken < len(s.waiting) && keys < lookUpKeys; taken++ {
		if q := s.waiting[taken]; now.Before(q.deadline) {
			batch, keys = append(batch, q), keys+len(q.ownership.GetKeys())
		}
	}
	if s.waiting = slices.Delete(s.waiting, 0, taken); batch == nil {
		s.lookUps--
	}
	return batch, keys
}
