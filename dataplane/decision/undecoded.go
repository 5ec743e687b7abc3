package decision

import (
	"context"
	"net/http"

	"connectrpc.com/connect"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// An exchange is a reply on its way. Connect refuses a request that it cannot decode
// before any interceptor runs, so that is seen here: the reply begins with no message decoded.
type exchange struct {
	http.ResponseWriter
	// record commits the refusal's receipt. It is nil once there is no need to.
	record func() error
}

type exchangeKey struct{}

// recordUndecoded gives a receipt to each request that next refuses unread. next must
// have noteDecoded as an interceptor.
func recordUndecoded(g *gate.Gate, operation string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := &exchange{ResponseWriter: w, record: func() error { return g.RefuseUndecoded(r.Header, operation) }}
		next.ServeHTTP(e, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e)))
		e.begin() // a gRPC error may be headers alone
	})
}

func noteDecoded(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		ctx.Value(exchangeKey{}).(*exchange).record = nil
		return next(ctx, request)
	}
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
