package credential

import "time"

func (s *Source) SetClock(now func() time.Time) { s.cache.now = now }

func (s *Source) SetTimeout(timeout time.Duration) { s.cache.timeout = timeout }

// Settle waits for the refresh in progress, if there is one.
func (s *Source) Settle() {
	s.cache.mu.Lock()
	latest := s.cache.latest
	s.cache.mu.Unlock()
	<-latest.done
}
