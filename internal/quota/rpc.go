package quota

import (
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect/v2/connecthttp"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	// envelopeBytes is what gRPC and streams wrap a message in.
	envelopeBytes = 5
	// maxInflation is the most that DEFLATE can make of one byte.
	maxInflation = 1032
)

// EnterRPC is EnterRequest for a Connect handler. A compressed body pays for the most that it could hold.
func (q *Quota) EnterRPC(t *Ticket, who Caller, r *http.Request, limit int64, now func() time.Time) *receipt.Refusal {
	inflation := int64(1)
	for _, name := range []string{"Content-Encoding", "Connect-Content-Encoding", "Grpc-Encoding"} {
		if r.Header.Get(name) == "gzip" {
			inflation = maxInflation
		}
	}
	limitBody(r, limit)
	// A GET has its message in its query, which pays as a body would.
	if r.Method == http.MethodGet && r.URL.Query().Get("compression") == "gzip" {
		return q.enterRequest(t, who, r, min(int64(len(r.URL.RawQuery)), limit), limit, maxInflation, now)
	}
	return q.enterRequest(t, who, r, r.ContentLength, limit+envelopeBytes, inflation, now)
}

// limitBody has a body fail once it is past one message of limit bytes, or unread if it says that it will be.
// Connect would read such a message of a stream to its end before refusing it.
func limitBody(r *http.Request, limit int64) {
	most := limit
	if kind := r.Header.Get("Content-Type"); strings.HasPrefix(kind, "application/grpc") || strings.HasPrefix(kind, "application/connect+") {
		most += envelopeBytes
	}
	if r.Body = http.MaxBytesReader(nil, r.Body, most); r.ContentLength > most {
		r.Body = failedBody{r.Body, &http.MaxBytesError{Limit: limit}}
	}
}

type failedBody struct {
	io.Closer
	err error
}

func (b failedBody) Read([]byte) (int, error) { return 0, b.err }

// LimitMessages has a Connect handler refuse a message of over limit bytes, compressed or not.
// It compresses no reply: that costs more than it saves, and delays every call.
func LimitMessages(limit int) []connecthttp.Option {
	return []connecthttp.Option{connecthttp.WithReadMaxBytes(limit), connecthttp.WithCompressMinBytes(math.MaxInt32)}
}
