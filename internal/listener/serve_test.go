package listener_test

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/internal/listener"
)

// An ownConnection is a client that shares no connection with another.
type ownConnection struct{ http.Transport }

func newConnection(t *testing.T, http2 bool) *ownConnection {
	c := &ownConnection{http.Transport{Protocols: new(http.Protocols)}}
	c.Protocols.SetHTTP1(!http2)
	c.Protocols.SetUnencryptedHTTP2(http2)
	t.Cleanup(c.CloseIdleConnections)
	return c
}

func (c *ownConnection) get(t *testing.T, url string) (status int, closing bool) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	response, err := c.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, response.Close
}

type phases struct{ retired, drained chan struct{} }

func (phases) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if listener.Crowded(r.Context()) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (p phases) Retire() { close(p.retired) }
func (p phases) Drain()  { close(p.drained) }

func startServing(t *testing.T, serving listener.Serving) (url string, handler phases, stop func()) {
	port, err := listener.Listen(listener.Config{Address: "127.0.0.1:0", Serving: serving})
	if err != nil {
		t.Fatal(err)
	}
	handler = phases{make(chan struct{}), make(chan struct{})}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = port.Serve(ctx, handler, slog.New(slog.DiscardHandler)) })
	t.Cleanup(running.Wait)
	return port.URL(), handler, stop
}

func TestAConnectionOverTheLimitIsToldSo(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		url, _, _ := startServing(t, listener.Serving{MaxConnections: 1})
		first := newConnection(t, http2)
		if status, _ := first.get(t, url); status != http.StatusOK {
			t.Fatalf("HTTP/2 %v: the first connection got %d", http2, status)
		}
		if status, closing := newConnection(t, http2).get(t, url); status != http.StatusServiceUnavailable || !http2 && !closing {
			t.Errorf("HTTP/2 %v: the second got %d, closing %v", http2, status, closing)
		}
		for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
			first.CloseIdleConnections()
			if status, _ := newConnection(t, http2).get(t, url); status == http.StatusOK {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("HTTP/2 %v: a closed connection kept its place", http2)
			}
		}
	}
}

func TestARetiringListenerStillServesButKeepsNoConnection(t *testing.T) {
	t.Parallel()
	url, handler, stop := startServing(t, listener.Serving{DrainDelay: 2 * time.Second})
	stop()
	<-handler.retired
	for _, http2 := range []bool{false, true} {
		if status, closing := newConnection(t, http2).get(t, url); status != http.StatusOK || !http2 && !closing {
			t.Errorf("HTTP/2 %v: got %d, closing %v", http2, status, closing)
		}
	}
	select {
	case <-handler.drained:
		t.Error("streams were ended while they could be opened here again")
	default:
		<-handler.drained
	}
}
