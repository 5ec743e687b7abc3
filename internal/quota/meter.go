package quota

import (
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// A body's first freeBytes come with its call, so a usual one is charged to no pool.
	freeBytes = 16 << 10
	// growthBytes is the step in which a body of unknown length is paid for.
	growthBytes = 64 << 10
)

// ErrCrowded refuses a request on a connection over its listener's limit.
var ErrCrowded = receipt.Refuse(receipt.Overloaded, "this server has too many connections, so nothing ran; try again")

// EnterRequest is Enter for a request whose body, of at most limit bytes, is unread.
// Reading a body of unknown length fails with a refusal once there is no room for it.
func (q *Quota) EnterRequest(t *Ticket, who Caller, r *http.Request, limit int64, now func() time.Time) *receipt.Refusal {
	return q.enterRequest(t, who, r, r.ContentLength, limit, 1, now)
}

// enterRequest charges each of length bytes as inflation bytes, up to limit in all.
// A negative length is that of a body which pays as it is read.
func (q *Quota) enterRequest(t *Ticket, who Caller, r *http.Request, length, limit, inflation int64, now func() time.Time) *receipt.Refusal {
	if listener.Crowded(r.Context()) {
		return ErrCrowded
	}
	body := Meter{GRPC: r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")}
	var cost int64
	if length <= limit { // or else it will be refused unread
		cost = body.Expect(min(length*inflation, limit))
	}
	refusal := q.Enter(t, who, cost, now)
	if refusal == nil && length < 0 {
		r.Body = &meteredBody{ReadCloser: r.Body, meter: body, ticket: t, limit: limit, inflation: inflation}
	}
	return refusal
}

// A Meter works out what a body owes as it grows.
type Meter struct {
	// GRPC bodies cost half as much again, since each is also held decoded.
	GRPC       bool
	read, paid int64
}

// Expect returns what is owed for a body that will be length bytes in all.
func (m *Meter) Expect(length int64) (cost int64) {
	cost = max(length-freeBytes-m.paid, 0)
	if m.paid += cost; m.GRPC {
		cost += cost / 2
	}
	return cost
}

// Advance returns what is owed now that n more bytes have been read.
func (m *Meter) Advance(n int) (cost int64) {
	if m.read += int64(n); m.read <= freeBytes+m.paid {
		return 0
	}
	return m.Expect(m.read + growthBytes)
}

// Reset starts on a stream's next event, and reports whether the last one cost anything.
func (m *Meter) Reset() (paid bool) {
	paid, m.read, m.paid = m.paid > 0, 0, 0
	return paid
}

type meteredBody struct {
	io.ReadCloser
	meter            Meter
	ticket           *Ticket
	limit, inflation int64
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if cost := b.meter.Advance(int(min(int64(n)*b.inflation, b.limit-b.meter.read))); cost > 0 {
		if refusal := b.ticket.growRequest(cost); refusal != nil {
			return 0, refusal
		}
	}
	return n, err
}
