package gate

import (
	"net/http"

	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/quota"
)

// Enter is Authenticate for a request that must also find room, for itself and its
// body, before that is read. The caller must Leave once it has been answered.
func (g *Gate) Enter(r *http.Request, target policy.Target) (*Caller, error) {
	caller, err := g.Authenticate(r.Header, target)
	if err != nil {
		return nil, err
	}
	return caller, g.enter(r, &caller.ticket, quota.Caller(caller.bearer.party.owner), g.config.MaxBodyBytes)
}

// EnterUnknown finds room for a request of at most limit bytes whose body says who
// sent it. All such requests to one endpoint count as one caller's.
func (g *Gate) EnterUnknown(r *http.Request, limit int64) (leave func(), err error) {
	ticket := new(quota.Ticket)
	return ticket.Leave, g.enter(r, ticket, quota.Unknown(r.Pattern), limit)
}

func (g *Gate) enter(r *http.Request, ticket *quota.Ticket, who quota.Caller, limit int64) error {
	if refusal := g.quota.EnterRequest(ticket, who, r, limit, g.config.Now); refusal != nil {
		return g.count(refusal)
	}
	return nil
}

// Leave gives back the room that the caller's request took.
func (c *Caller) Leave() { c.ticket.Leave() }

// ForgetRequest gives back the room for a request's body, which nothing holds any more.
func (c *Caller) ForgetRequest() { c.ticket.Release(quota.RequestBytes) }
