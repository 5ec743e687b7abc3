package gate

import (
	"io"
	"net/http"
	"strings"

	"github.com/waybill-gateway/waybill/dataplane/quota"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// A body's first freeBytes come with its call, so a usual one is charged to no pool.
	freeBytes = 16 << 10
	// growthBytes is the step in which a body of unknown length is paid for.
	growthBytes = 64 << 10
)

var errCrowded = receipt.Refuse(receipt.Overloaded, "this replica has too many connections, so nothing ran; try again")

// Enter is Authenticate for a request that must also find room, for itself and its
// body, before that is read. The caller must Leave once it has been answered.
func (g *Gate) Enter(r *http.Request, target policy.Target) (*Caller, error) {
	caller, err := g.Authenticate(r.Header, target)
	if err != nil {
		return nil, err
	}
	return caller, g.enter(r, caller, quota.Caller(caller.bearer.party.owner), g.config.MaxBodyBytes)
}

// EnterUnknown finds room for a request of at most limit bytes whose body says who
// sent it. All such requests share one caller's part.
func (g *Gate) EnterUnknown(r *http.Request, limit int64) (leave func(), err error) {
	caller := new(Caller)
	return caller.Leave, g.enter(r, caller, quota.Caller{}, limit)
}

func (g *Gate) enter(r *http.Request, caller *Caller, who quota.Caller, limit int64) error {
	if listener.Crowded(r.Context()) {
		return g.count(errCrowded)
	}
	body := meter{grpc: r.ProtoMajor == 2 && isGRPC(r.Header)}
	var cost int64
	if r.ContentLength <= limit { // or else it will be refused unread
		cost = body.expect(r.ContentLength)
	}
	if refusal := g.quota.Enter(&caller.ticket, who, cost, g.config.Now); refusal != nil {
		return g.count(refusal)
	}
	if r.ContentLength < 0 {
		r.Body = &meteredBody{ReadCloser: r.Body, meter: body, ticket: &caller.ticket}
	}
	return nil
}

// Leave gives back the room that the caller's request took.
func (c *Caller) Leave() { c.ticket.Leave() }

// ForgetRequest gives back the room for a request's body, which nothing holds any more.
func (c *Caller) ForgetRequest() { c.ticket.Release(quota.RequestBytes) }

func isGRPC(header http.Header) bool {
	return strings.HasPrefix(header.Get("Content-Type"), "application/grpc")
}

// A meter works out what a body owes as it grows.
type meter struct {
	read, paid int64
	// grpc bodies cost half as much again, since each is also held as JSON.
	grpc bool
}

// expect returns what is owed for a body that will be length bytes in all.
func (m *meter) expect(length int64) (cost int64) {
	cost = max(length-freeBytes-m.paid, 0)
	if m.paid += cost; m.grpc {
		cost += cost / 2
	}
	return cost
}

// advance returns what is owed now that n more bytes have been read.
func (m *meter) advance(n int) (cost int64) {
	if m.read += int64(n); m.read <= freeBytes+m.paid {
		return 0
	}
	return m.expect(m.read + growthBytes)
}

// A meteredBody is a request's body of unknown length.
type meteredBody struct {
	io.ReadCloser
	meter
	ticket *quota.Ticket
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if cost := b.advance(n); cost > 0 {
		if refusal := b.ticket.GrowRequest(cost); refusal != nil {
			return 0, refusal
		}
	}
	return n, err
}
