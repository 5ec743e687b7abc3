package load

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/waybill-gateway/waybill/dataplane"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

// dawdle begins a request with no credential, whose body never comes.
func (w *world) dawdle(http2 bool, path string) <-chan reply {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	body, rest := io.Pipe()
	w.t.Cleanup(func() { _ = rest.Close() })
	request, _ := http.NewRequestWithContext(w.t.Context(), http.MethodPost, w.URL+path, body)
	request.Header.Set("Content-Type", "application/json")
	answered := make(chan reply, 1)
	go func() {
		defer close(answered)
		defer transport.CloseIdleConnections()
		if response, err := transport.RoundTrip(request); err == nil {
			_ = response.Body.Close()
			answered <- reply{status: response.StatusCode, header: response.Header}
		}
	}()
	return answered
}

func (w *world) ousted(slow <-chan reply) {
	w.t.Helper()
	if got := <-slow; got.status != http.StatusServiceUnavailable || got.header.Get("Retry-After") == "" {
		w.t.Errorf("the slowest stranger got %d %v", got.status, got.header)
	}
}

func TestSlowStrangersKeepNoOneFromAToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dataplane.Config{Limits: quota.Limits{CallsPerCaller: 1}})
	for i, http2 := range []bool{false, true} {
		slow := w.dawdle(http2, "/token")
		w.awaitMetric(`pool_used{pool="calls"} 1`)
		w.served(w.call(w.PersonToken(fmt.Sprint("person", i)), "quick", echo))
		w.ousted(slow)
		w.awaitIdle()
	}
	w.RestartReplicas()
	if got := w.Tallied(); got[receipt.Overloaded] != 2 {
		t.Errorf("the log's tallies are %v", got)
	}
}

func TestSlowStrangersGiveWayToKnownCallers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dataplane.Config{Limits: quota.Limits{Memory: 3 * 128 << 10}}) // three calls
	token := w.PersonToken("dana")
	w.awaitIdle()
	slow := w.dawdle(true, api.DecisionServiceAuthorizeProcedure)
	w.awaitMetric(`pool_used{pool="calls"} 1`)
	w.dawdle(true, "/register")
	w.awaitMetric(`pool_used{pool="calls"} 2`)
	rig.Eventually(t, "room for a known caller", func() bool { return w.call(token, "quick", echo).status == http.StatusOK })
	w.ousted(slow)
}
