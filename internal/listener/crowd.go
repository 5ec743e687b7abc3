package listener

import (
	"context"
	"net/http"

	"github.com/waybill-gateway/waybill/internal/memory"
)

const (
	// connectionBytes is the memory that the default limit allows each connection.
	connectionBytes = 48 << 10
	// maxCrowded connections over the limit are told so. Any more wait to be accepted.
	maxCrowded = 256
)

type crowdedKey struct{}

// Crowded reports whether a request came on a connection over the listener's limit.
// Its handler should refuse it in its own words, unless it is a probe. The connection
// then closes.
func Crowded(ctx context.Context) bool { return ctx.Value(crowdedKey{}) != nil }

func markCrowded(ctx context.Context) context.Context {
	return context.WithValue(ctx, crowdedKey{}, true)
}

func crowded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(markCrowded(r.Context())))
	})
}

// defaultMaxConnections leaves each connection a file for its upstream.
func defaultMaxConnections() int {
	return int(max(min(memory.Limit()/connectionBytes, (maxFiles()-maxCrowded)/2), 1))
}

// seats bound the open connections.
type seats struct{ regular, crowded chan struct{} }

func newSeats(limit int) seats {
	return seats{make(chan struct{}, limit), make(chan struct{}, maxCrowded)}
}

// A seat is one connection's place.
type seat struct {
	among   chan struct{}
	crowded bool
}

// take waits for a seat, and fails only when ctx ends.
func (s seats) take(ctx context.Context) (_ seat, ok bool) {
	select {
	case s.regular <- struct{}{}:
		return seat{among: s.regular}, true
	default:
	}
	select {
	case s.regular <- struct{}{}:
		return seat{among: s.regular}, true
	case s.crowded <- struct{}{}:
		return seat{among: s.crowded, crowded: true}, true
	case <-ctx.Done():
		return seat{}, false
	}
}

func (s seat) leave() { <-s.among }
