package decision

import (
	"context"
	"net/http"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// An exchange is a reply on its way. Connect refuses a request that it cannot decode
// before its handler runs, so that is seen here: the reply begins with no message decoded.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	// record commits the refusal's receipt. It is nil once there is no need to.
	record func() error
}

type exchangeKey struct{}

// recordUndecoded gives a receipt to each request that next refuses unread. Each of
// its handlers must call decoded.
func recordUndecoded(g *gate.Gate, operation string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := &exchange{ResponseWriter: w, request: r, record: func() error { return g.RefuseUndecoded(r.Header, operation) }}
		next.ServeHTTP(e, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e)))
		e.begin() // a gRPC error may be headers alone
	})
}

// decoded returns the exchange of a request that has reached its handler, which now owes the receipt.
func decoded(ctx context.Context) *exchange {
	e := ctx.Value(exchangeKey{}).(*exchange)
	e.record = nil
	return e
}

func (e *exchange) begin() {
	if e.record == nil {
		return
	}
	if id := receipt.AsRefusal(e.record(), receipt.InternalError).ReceiptID; id != "" {
		e.Header().Set(receipt.IDHeader, id)
	}
	e.record = nil
}

func (e *exchange) WriteHeader(status int) {
	e.begin()
	e.ResponseWriter.WriteHeader(status)
}

func (e *exchange) Write(data []byte) (int, error) {
	e.begin()
	return e.ResponseWriter.Write(data)
}

// Flush sends gRPC's headers apart from its trailers.
func (e *exchange) Flush() {
	e.begin()
	_ = http.NewResponseController(e.ResponseWriter).Flush()
}
