package upstream_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane/upstream"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

func TestOnlyAStreamMayStallAfterItsHeaders(t *testing.T) {
	resume := make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Accept"))
		if r.Header.Get("Fail") != "" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		w.(http.Flusher).Flush()
		select {
		case <-resume:
		case <-r.Context().Done():
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)

	base, _ := url.Parse(server.URL)
	client, _ := upstream.NewClient(base, &waybillv1.Upstream{Timeout: new("2s")})
	open := func(request upstream.Request, contentType, fail string) io.Reader {
		request.Method, request.URL, request.Header = http.MethodPost, base, http.Header{"Accept": {contentType}, "Fail": {fail}}
		response, err := client.Do(t.Context(), &request)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { response.Body.Close() })
		return response.Body
	}
	plain, unary, streaming := upstream.Request{}, upstream.Request{GRPC: true}, upstream.Request{GRPC: true, GRPCStream: true}

	// These open first, so their timeouts would have passed before the others'.
	streams := []io.Reader{open(plain, "text/event-stream", ""), open(streaming, "application/grpc", "")}
	for name, body := range map[string]io.Reader{
		"JSON":                 open(plain, "application/json", ""),
		"an error as a stream": open(plain, "text/event-stream", "yes"),
		"unary gRPC":           open(unary, "application/grpc", ""),
		"a page for a stream":  open(streaming, "text/html", ""),
	} {
		if _, err := io.ReadAll(body); receipt.AsRefusal(err, "").Reason != receipt.UpstreamTimeout {
			t.Errorf("%s: got %v", name, err)
		}
	}
	close(resume)
	for i, body := range streams {
		if _, err := io.ReadAll(body); err != nil {
			t.Errorf("stream %d: got %v", i, err)
		}
	}
}
