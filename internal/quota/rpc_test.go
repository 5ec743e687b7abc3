package quota

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func TestAnRPCIsPaidForAndReadOnlyUpToItsLimit(t *testing.T) {
	const limit = 1 << 20
	server, handler := connect.NewServer(), http.NewServeMux()
	server.Register(connect.Method{
		Spec: connect.Spec{Procedure: "/test/Echo", StreamType: connect.StreamTypeUnary},
		Handler: func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
			text := new(wrapperspb.StringValue)
			if err := stream.Receive(text); err != nil {
				return err
			}
			return stream.Send(text)
		},
	})
	connecthttp.Mount(handler, server, LimitMessages(limit)...)
	for name, test := range map[string]struct {
		size                int
		compressed, chunked bool
		status              int
		// mostRead is a share of the bytes sent.
		mostRead  float64
		leastPaid int64
	}{
		"at the limit":                   {limit, false, false, http.StatusOK, 1, limit - freeBytes},
		"at the limit, compressed":       {limit, true, false, http.StatusOK, 1, limit - freeBytes},
		"at it, compressed and chunked":  {limit, true, true, http.StatusOK, 1, limit - freeBytes},
		"one byte over":                  {limit + 1, false, false, http.StatusTooManyRequests, 0, 0},
		"far over, with a stated length": {8 * limit, false, false, http.StatusTooManyRequests, 0, 0},
		"far over, chunked":              {8 * limit, false, true, http.StatusTooManyRequests, 0.2, limit - freeBytes},
		"far over, compressed":           {8 * limit, true, false, http.StatusTooManyRequests, 1, limit - freeBytes},
	} {
		sent := bytes.NewBufferString(`"` + strings.Repeat("x", test.size-2) + `"`)
		request := httptest.NewRequest(http.MethodPost, "/test/Echo", nil)
		request.Header.Set("Content-Type", "application/json")
		if test.compressed {
			plain := sent
			sent = new(bytes.Buffer)
			compressor := gzip.NewWriter(sent)
			_, _ = plain.WriteTo(compressor)
			_ = compressor.Close()
			request.Header.Set("Content-Encoding", "gzip")
		}
		length := sent.Len()
		if request.Body, request.ContentLength = io.NopCloser(sent), int64(length); test.chunked {
			request.ContentLength = -1
		}

		var ticket Ticket
		if refusal := New(Limits{}, limit).EnterRPC(&ticket, unknown("test"), request, limit, time.Now); refusal != nil {
			t.Fatal(refusal)
		}
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, request)
		read, paid := float64(length-sent.Len())/float64(length), ticket.held[RequestBytes]
		if reply.Code != test.status || read > test.mostRead || paid < test.leastPaid || paid > limit+growthBytes {
			t.Errorf("%s: got %d, having read %.2f of it and paid for %d bytes", name, reply.Code, read, paid)
		}
		// Connect states a message's size only if it has inflated all of it.
		if test.size > 2*limit && strings.Contains(reply.Body.String(), "message size 8") {
			t.Errorf("%s: %s", name, reply.Body)
		}
	}
}

func TestACompressedQueryIsPaidFor(t *testing.T) {
	const limit = 1 << 20
	request := httptest.NewRequest(http.MethodGet, "/test/Echo?encoding=json&base64=1&compression=gzip&message="+strings.Repeat("A", 2000), nil)
	var ticket Ticket
	if refusal := New(Limits{}, limit).EnterRPC(&ticket, unknown("test"), request, limit, time.Now); refusal != nil || ticket.held[RequestBytes] != limit-freeBytes {
		t.Errorf("paid for %d bytes: %v", ticket.held[RequestBytes], refusal)
	}
}
