package waybill

import (
	"net/http"
	"sync"
	"time"
)

// A replayMemory holds the ids of the receipts that were let in, until they expire.
type replayMemory struct {
	capacity int
	now      func() time.Time

	mu sync.Mutex
	// bySecond groups ids by their expiry, so that a group is forgotten at once.
	bySecond map[int64]map[string]struct{}
	size     int
	// forgotten is the latest group dropped. Receipts up to it stay refused even if the clock is set back.
	forgotten int64
}

func newReplayMemory(capacity int, now func() time.Time) *replayMemory {
	return &replayMemory{capacity: capacity, now: now, bySecond: map[int64]map[string]struct{}{}}
}

// remember lets a receipt in once. It checks the expiry again, because an earlier
// use may have been forgotten while a slow body was read.
func (m *replayMemory) remember(id string, expiry time.Time) *Refusal {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	for second, ids := range m.bySecond {
		if second < now.Unix() {
			m.size, m.forgotten = m.size-len(ids), max(m.forgotten, second)
			delete(m.bySecond, second)
		}
	}

	second := expiry.Unix()
	switch _, seen := m.bySecond[second][id]; {
	case !now.Before(expiry) || second <= m.forgotten:
		return expired()
	case seen:
		return forbidden("replayed", "the receipt has been used")
	case m.size >= m.capacity:
		return &Refusal{"replay_memory_full", "the guard has no room to remember another receipt", http.StatusTooManyRequests}
	case m.bySecond[second] == nil:
		m.bySecond[second] = map[string]struct{}{}
	}
	m.bySecond[second][id] = struct{}{}
	m.size++
	return nil
}
