package gate

import (
	"net/http"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

// RefuseUndecoded records, and returns, the denial of a call to one of the replica's
// own services whose message could not be decoded.
func (g *Gate) RefuseUndecoded(header http.Header, operation string) error {
	caller := &Caller{token: bearerToken(header), traceparent: traceparent(header)}
	_, err := g.settle(func(d *docket) error {
		d.receipt.Operation = operation
		if g.identify(d, caller) != nil && !d.authenticated {
			// A session token does not say enough to name its chain, but its hash is in its hops' receipts.
			expiry, err := d.snapshot.Tokens.SessionExpiry(caller.token)
			d.authenticated = err == nil && d.now.Before(expiry)
		}
		return receipt.Refuse(receipt.MalformedRequest, "the request is too large, or is not a %sRequest", operation)
	})
	return err
}
