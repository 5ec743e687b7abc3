package listener_test

import (
	"context"
	"errors"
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

// hold opens a request that lasts, so that its connection does too: an idle one is the
// client's to drop. The function returned ends it, and says whether the server had not.
func hold(t *testing.T, http2 bool, url string) (release func() (lasted bool)) {
	t.Helper()
	c := newConnection(t, http2)
	ctx, cancel := context.WithCancel(t.Context())
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url+"?hold", nil)
	response, err := c.RoundTrip(request) //nolint:bodyclose // release does
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatal(response, err)
	}
	return func() bool {
		defer c.CloseIdleConnections()
		defer response.Body.Close()
		defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
		_, err := response.Body.Read(make([]byte, 1))
		return errors.Is(err, context.Canceled)
	}
}

func (phases) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/known" {
		listener.Vouch(r.Context())
	}
	if listener.Crowded(r.Context()) {
		w.WriteHeader(http.StatusServiceUnavailable)
	} else if r.URL.Query().Has("hold") {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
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

func awaitSeat(t *testing.T, http2 bool, url string, meanwhile func()) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		meanwhile()
		if status, _ := newConnection(t, http2).get(t, url); status == http.StatusOK {
			return
		}
	}
	t.Fatalf("HTTP/2 %v: no seat came free", http2)
}

func onBothProtocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Parallel()
	for name, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, http2)
		})
	}
}

func TestAConnectionOverTheLimitIsToldSo(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		url, _, _ := startServing(t, listener.Serving{MaxConnections: 1})
		release := hold(t, http2, url+"/known")
		if status, closing := newConnection(t, http2).get(t, url); status != http.StatusServiceUnavailable || !http2 && !closing {
			t.Errorf("the second got %d, closing %v", status, closing)
		}
		awaitSeat(t, http2, url, func() { release() })
	})
}

func TestAStrangerGivesUpItsSeatAndAKnownCallerDoesNot(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		url, _, _ := startServing(t, listener.Serving{MaxConnections: 2})
		known, stranger := hold(t, http2, url+"/known"), hold(t, http2, url)
		awaitSeat(t, http2, url, func() {})
		if known, stranger := known(), stranger(); !known || stranger {
			t.Errorf("the known caller's connection lasted: %v; the stranger's: %v", known, stranger)
		}
	})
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
