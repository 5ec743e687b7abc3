package listener

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/internal/memory"
)

const (
	// connectionBytes is the memory that the default limit allows each connection.
	connectionBytes = 48 << 10
	// maxCrowded connections over the limit are told so. Any more wait to be accepted.
	maxCrowded = 256
	// grace is how long a new connection has to show a credential before it can be ousted.
	grace = time.Second
)

// defaultMaxConnections leaves each connection a file for its upstream.
func defaultMaxConnections() int {
	return int(max(min(memory.Limit()/connectionBytes, (maxFiles()-maxCrowded)/2), 1))
}

// seats bound the open connections. When all are taken, a new connection ousts the
// oldest that is still a stranger's, so that holding connections open keeps no one out.
type seats struct {
	regular, crowded chan struct{}

	mu sync.Mutex
	// strangers are the regular seats that no handler has vouched for, oldest first.
	strangers list.List
}

func newSeats(limit int) *seats {
	return &seats{regular: make(chan struct{}, limit), crowded: make(chan struct{}, maxCrowded)}
}

// A seat is one connection's place.
type seat struct {
	seats *seats
	conn  net.Conn
	since time.Time
	// crowded is set if the connection is over the limit, or has been ousted.
	crowded, vouched atomic.Bool

	// The lock of seats covers these. An ousted seat is among none.
	among  chan struct{}
	listed *list.Element
}

// take waits for a seat, and returns nil only when ctx ends.
func (s *seats) take(ctx context.Context, conn net.Conn) *seat {
	for {
		select {
		case s.regular <- struct{}{}:
			return s.seat(conn, s.regular)
		default:
		}
		if s.oust() {
			return s.seat(conn, s.regular)
		}
		select {
		case s.regular <- struct{}{}:
			return s.seat(conn, s.regular)
		case s.crowded <- struct{}{}:
			return s.seat(conn, s.crowded)
		case <-time.After(grace / 10):
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *seats) seat(conn net.Conn, among chan struct{}) *seat {
	taken := &seat{seats: s, conn: conn, since: time.Now(), among: among}
	s.mu.Lock()
	defer s.mu.Unlock()
	if among == s.regular {
		taken.listed = s.strangers.PushBack(taken)
	} else {
		taken.crowded.Store(true)
	}
	return taken
}

// oust closes a stranger's connection, whose seat is then the caller's.
func (s *seats) oust() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := s.strangers.Front()
	if oldest == nil || time.Since(oldest.Value.(*seat).since) < grace {
		return false
	}
	stranger := oldest.Value.(*seat)
	stranger.unlist()
	stranger.among = nil
	stranger.crowded.Store(true)
	_ = stranger.conn.Close()
	return true
}

func (s *seat) unlist() {
	if s.listed != nil {
		s.seats.strangers.Remove(s.listed)
		s.listed = nil
	}
}

func (s *seat) leave() {
	s.seats.mu.Lock()
	defer s.seats.mu.Unlock()
	if s.unlist(); s.among != nil {
		<-s.among
	}
}

type seatKey struct{}

// in returns a context for the requests on the seat's connection.
func (s *seat) in(ctx context.Context) context.Context { return context.WithValue(ctx, seatKey{}, s) }

// Vouch says that a request has shown a good credential, so its connection is never
// ousted. If that has happened already, it is Crowded.
func Vouch(ctx context.Context) {
	if s, ok := ctx.Value(seatKey{}).(*seat); ok && !s.vouched.Load() {
		s.seats.mu.Lock()
		defer s.seats.mu.Unlock()
		s.unlist()
		s.vouched.Store(true)
	}
}

// Crowded reports whether a request came on a connection over the listener's limit.
// Its handler should refuse it in its own words, unless it is a probe. The connection
// then closes.
func Crowded(ctx context.Context) bool {
	s, ok := ctx.Value(seatKey{}).(*seat)
	return ok && s.crowded.Load()
}

// Interrupter returns a function with which any goroutine can fail the reading of a
// request's body. The request can still be answered.
func Interrupter(r *http.Request) func() {
	if body := r.Body; r.ProtoMajor == 2 {
		return func() { _ = body.Close() }
	}
	if s, ok := r.Context().Value(seatKey{}).(*seat); ok {
		return func() { _ = s.conn.SetReadDeadline(time.Now()) }
	}
	return func() {}
}
