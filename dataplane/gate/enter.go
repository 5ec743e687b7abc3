package gate

import (
	"net/http"

	"github.com/waybill-gateway/waybill/internal/listener"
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
	listener.Vouch(r.Context())
	if refusal := g.quota.EnterRequest(&caller.ticket, quota.Caller(caller.bearer.party.owner), r, g.config.MaxBodyBytes, g.config.Now); refusal != nil {
		return caller, g.count(refusal)
	}
	return caller, nil
}

// ServeUnknown finds room for a request of at most limit bytes whose body says who
// sent it, waits for that body, and has it served. After an error, it was not.
func (g *Gate) ServeUnknown(w http.ResponseWriter, r *http.Request, limit int64, serve http.HandlerFunc) error {
	if refusal := g.quota.ServeUnknown(w, r, limit, serve); refusal != nil {
		return g.count(refusal)
	}
	return nil
}

// Leave gives back the room that the caller's request took.
func (c *Caller) Leave() { c.ticket.Leave() }

// ForgetRequest gives back the room for a request's body, which nothing holds any more.
func (c *Caller) ForgetRequest() { c.ticket.Release(quota.RequestBytes) }
