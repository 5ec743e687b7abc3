package quota

import (
	"bytes"
	"container/list"
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"net/http"
	"time"

	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Some requests, such as those for a token, say in their bodies who sent them. All of
// those to one endpoint count as one caller's. So that a client who sends its bodies
// slowly cannot hold that share, a request that finds no room takes a slow one's.

const (
	// strangerTimeout is how long such a body may take while there is room, and its reply.
	strangerTimeout = 30 * time.Second
	// strangerGrace is how long it is safe from callers other than its endpoint's.
	strangerGrace = time.Second
)

var errOusted = receipt.Refuse(receipt.Overloaded, "this server needed the room while the body was on its way, so nothing ran; try again")

var seed = maphash.MakeSeed()

// unknown returns the Caller for all who call an endpoint. It has no limit on its rate.
func unknown(endpoint string) (who Caller) {
	binary.BigEndian.PutUint64(who[8:], maphash.String(seed, endpoint))
	return who
}

func (c Caller) known() bool { return binary.BigEndian.Uint64(c[:8]) != 0 }

// An arrival is a stranger's body on its way.
type arrival struct {
	ticket    *Ticket
	since     time.Time
	interrupt func()
}

// ServeUnknown finds room for a stranger's request, and has it served there unless it
// returns a refusal. By then the body, which is one message of at most limit bytes, is
// in memory; reading it gives any error met.
func (q *Quota) ServeUnknown(w http.ResponseWriter, r *http.Request, limit int64, serve http.HandlerFunc) *receipt.Refusal {
	t, refusal := q.enterUnknown(w, r, limit)
	if refusal != nil {
		return refusal
	}
	defer t.Leave()
	serve(&strangerReply{w, t, r.ProtoMajor == 2}, r.WithContext(context.WithValue(r.Context(), ticketKey{}, t)))
	return nil
}

// A strangerReply gives its request's room back before it waits for the stranger to read.
type strangerReply struct {
	http.ResponseWriter
	ticket *Ticket
	// unbounded is set for HTTP/2, where a write has no deadline until it is given one.
	unbounded bool
}

func (s *strangerReply) Write(p []byte) (int, error) {
	if s.ticket.Leave(); s.unbounded {
		s.unbounded = false
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Now().Add(strangerTimeout))
	}
	return s.ResponseWriter.Write(p)
}

func (s *strangerReply) Flush() {
	s.ticket.Leave()
	_ = http.NewResponseController(s.ResponseWriter).Flush()
}

func (q *Quota) enterUnknown(w http.ResponseWriter, r *http.Request, limit int64) (*Ticket, *receipt.Refusal) {
	t, interrupt := new(Ticket), listener.Interrupter(r)
	limitBody(r, limit)
	if refusal := q.EnterRequest(t, unknown(r.Pattern), r, limit+envelopeBytes, time.Now); refusal != nil {
		return nil, refusal
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(strangerTimeout))
	listed := q.expect(&arrival{t, time.Now(), interrupt})
	body, err := io.ReadAll(r.Body)
	if ousted := q.arrived(listed); ousted {
		return nil, errOusted
	}
	if refusal, full := errors.AsType[*receipt.Refusal](err); full {
		t.Leave()
		return nil, refusal
	}
	if r.Body = io.NopCloser(bytes.NewReader(body)); err != nil {
		r.Body = failedBody{r.Body, err}
	}
	return t, nil
}

func (q *Quota) expect(a *arrival) *list.Element {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.arriving.PushBack(a)
}

func (q *Quota) arrived(listed *list.Element) (ousted bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.arriving.Remove(listed).(*arrival).ticket.caller == nil
}

// makeRoom is take, for which it ousts as many slow strangers as it must.
func (t *Ticket) makeRoom(pool Pool, n int64) *receipt.Refusal {
	refusal := t.take(pool, n)
	for next := t.quota.arriving.Front(); refusal != nil && next != nil; {
		listed, slow := next, next.Value.(*arrival)
		if next = next.Next(); slow.ticket != t && (slow.ticket.caller == t.caller || time.Since(slow.since) > strangerGrace) {
			t.quota.arriving.Remove(listed)
			slow.ticket.leave()
			slow.interrupt()
			refusal = t.take(pool, n)
		}
	}
	return refusal
}
