package upstream_test

import (
	"bufio"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane/upstream"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// caller returns a function that posts a body to address and returns the reply.
func caller(t *testing.T, address string, settings *waybillv1.Upstream) func(context.Context, string) (string, error) {
	base, _ := url.Parse(address)
	client, err := upstream.NewClient(base, settings)
	if err != nil {
		t.Fatal(err)
	}
	return func(ctx context.Context, body string) (string, error) {
		response, err := client.Do(ctx, &upstream.Request{Method: http.MethodPost, URL: base, Body: []byte(body)})
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		return string(reply), err
	}
}

func TestConnectionsAreReusedUntilTheUpstreamClosesThem(t *testing.T) {
	for _, secure := range []bool{false, true} {
		var connections atomic.Int32
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = io.WriteString(w, r.Host+string(body))
		}))
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		settings := &waybillv1.Upstream{Host: new("inner"), IdleTimeout: new("1h")}
		if secure {
			server.StartTLS()
			settings.Ca = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
		} else {
			server.Start()
		}
		defer server.Close()

		call := caller(t, server.URL, settings)
		for round := range int32(3) {
			for _, body := range []string{"", "small", strings.Repeat("large", 1<<16)} {
				if reply, err := call(t.Context(), body); reply != "inner"+body {
					t.Fatalf("got %.20q, %v", reply, err)
				}
			}
			if connections.Load() != round+1 {
				t.Errorf("%d connections in %d rounds", connections.Load(), round+1)
			}
			server.CloseClientConnections()
		}
	}
}

func TestEachFailureNamesItsCauseAndIsNotRetried(t *testing.T) {
	for reply, want := range map[string]receipt.Reason{
		"":                    receipt.UpstreamLost,
		"SSH-2.0-secret\r\n":  receipt.UpstreamInvalid,
		"(nothing, for long)": receipt.UpstreamTimeout,
		"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nsecret":                  receipt.UpstreamLost,
		"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n":                   receipt.UpstreamInvalid,
		"HTTP/1.1 200 OK\r\nLong: " + strings.Repeat("x", 70000) + "\r\n\r\n": receipt.UpstreamInvalid,
		"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n":     receipt.Allowed,
	} {
		var requests atomic.Int32
		socket, _ := net.Listen("tcp", "127.0.0.1:0")
		defer socket.Close()
		go func() {
			for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
				_, _ = http.ReadRequest(bufio.NewReader(conn))
				requests.Add(1)
				if want == receipt.UpstreamTimeout {
					_, _ = io.Copy(io.Discard, conn)
				}
				_, _ = io.WriteString(conn, reply)
				conn.Close()
			}
		}()
		_, err := caller(t, "http://"+socket.Addr().String(), &waybillv1.Upstream{Timeout: new("1s")})(t.Context(), "")
		got := receipt.AsRefusal(err, receipt.Allowed)
		if got.Reason != want || errors.Is(err, upstream.ErrNotSent) || requests.Load() != 1 || strings.Contains(got.Detail, "secret") {
			t.Errorf("%.40q: got %v after %d requests", reply, err, requests.Load())
		}
	}
}

func TestWhatCannotConnectIsNotSent(t *testing.T) {
	untrusted, gone := httptest.NewTLSServer(nil), httptest.NewServer(nil)
	defer untrusted.Close()
	gone.Close()
	for address, cause := range map[string]string{untrusted.URL: "not trusted", gone.URL: "refused"} {
		if _, err := caller(t, address, nil)(t.Context(), ""); !errors.Is(err, upstream.ErrNotSent) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestACancelledCallEndsUpstreamAndGivesItsCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel(receipt.Refuse(receipt.ChainEnded, "over"))
		<-r.Context().Done()
	}))
	defer server.Close()
	if _, err := caller(t, server.URL, nil)(ctx, ""); receipt.AsRefusal(err, "").Reason != receipt.ChainEnded {
		t.Errorf("got %v", err)
	}
}

func TestAHeaderCannotBreakItsLine(t *testing.T) {
	base, _ := url.Parse("http://127.0.0.1:1")
	client, _ := upstream.NewClient(base, nil)
	_, err := client.Do(t.Context(), &upstream.Request{Method: http.MethodGet, URL: base, Header: http.Header{"A": {"b\r\nC: d"}}})
	if receipt.AsRefusal(err, "").Reason != receipt.MalformedRequest || !errors.Is(err, upstream.ErrNotSent) {
		t.Errorf("got %v", err)
	}
}
