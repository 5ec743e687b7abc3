package controlplane

import (
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/waybill-gateway/waybill/controlplane/console"
	"github.com/waybill-gateway/waybill/internal/http1"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// enterPage is enter for a page, whose calls to the API count apart from it. Strangers,
// who have no author, share one allowance for forms and another for the rest, so that
// forms sent slowly keep nobody from signing in with a provider.
func (c *Controller) enterPage(w http.ResponseWriter, r *http.Request, author string, maxBytes int64) (leave func(), err error) {
	switch {
	case author != "":
		who := receipt.HashParts("visitor", author)
		return c.findRoom(w, r, quota.Caller(who[:]), maxBytes)
	case r.Method == http.MethodPost:
		return c.findRoom(w, r, quota.Unknown("form"), maxBytes)
	}
	return c.findRoom(w, r, quota.Unknown("page"), maxBytes)
}

func (c *Controller) findRoom(w http.ResponseWriter, r *http.Request, who quota.Caller, maxBytes int64) (leave func(), err error) {
	ticket := new(quota.Ticket)
	if refusal := c.quota.EnterRPC(ticket, who, r, maxBytes, time.Now); refusal != nil {
		return nil, wordOverload(refusal)
	}
	r.Body = wordedBody{r.Body}
	if r.ProtoMajor == 2 {
		// HTTP/1 bodies have this limit from their connection.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(http1.IdleTimeout))
	}
	return ticket.Leave, nil
}

func (c *Controller) serveSignIn(w http.ResponseWriter, request *http.Request) {
	leave, err := c.enterPage(w, request, "", console.MaxStrangerBytes)
	if err != nil {
		_ = connect.NewErrorWriter().Write(w, request, err)
		return
	}
	defer leave()
	c.desk.ServeHTTP(w, request)
}
