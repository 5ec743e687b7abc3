package load

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/internal/quota"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

// small has pools of 4 MiB, so a caller may hold two of the largest bodies.
var small = dataplane.Config{MaxBodyBytes: 1 << 20, Limits: quota.Limits{Memory: 32 << 20}}

func TestANoisyCallerOrADeadUpstreamStarvesNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dataplane.Config{Limits: quota.Limits{CallsPerCaller: 2, CallsPerUpstream: 3}})
	noisy, dana, erin := w.PersonToken("noisy"), w.PersonToken("dana"), w.PersonToken("erin")
	var calls sync.WaitGroup
	w.stick(&calls, noisy, echo)
	w.stick(&calls, noisy, echo)
	w.refused(http.StatusTooManyRequests, "this caller has too many calls", func() reply { return w.call(noisy, "quick", echo) })
	w.stick(&calls, dana, echo)
	receipts := len(w.Decisions())
	w.refused(http.StatusServiceUnavailable, "the upstream has too many calls", func() reply { return w.call(erin, "stuck", echo) })
	if got := len(w.Decisions()); got != receipts {
		t.Errorf("a refusal for load left %d receipts", got-receipts)
	}
	w.served(w.call(erin, "quick", echo))
	if got := w.call(erin, "stuck", toolCall("forbidden", 0)); w.Decision(got.header.Get(receipt.IDHeader)).GetReceipt().GetOutcome() != receipt.Deny {
		t.Errorf("a full upstream hid a denial: %s", got.body)
	}

	w.release()
	calls.Wait()
	w.awaitIdle()
	w.served(w.call(noisy, "stuck", echo))
	w.RestartReplicas()
	if got := w.Tallied(); got[receipt.RateLimited] != 1 || got[receipt.Overloaded] != 1 {
		t.Errorf("the log's tallies are %v", got)
	}
}

func TestIdleStreamsHoldNoCallAndNoMemory(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dataplane.Config{Limits: quota.Limits{CallsPerCaller: 2, CallsPerUpstream: 2}})
	token := w.PersonToken("dana")
	for range 5 {
		response, err := http.DefaultClient.Do(w.request(token, http.MethodGet, "/mcp/quick", nil))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if line, _ := bufio.NewReader(response.Body).ReadString('\n'); !strings.HasPrefix(line, "data: ") {
			t.Fatalf("got %d %.200s", response.StatusCode, line)
		}
	}
	w.awaitMetric(`pool_used{pool="streams"} 5`, `pool_used{pool="calls"} 0`, `pool_used{pool="reply_bytes"} 0`)
	w.served(w.call(token, "quick", echo))
}

func TestOneCallerCannotTakeTheMemoryForRequests(t *testing.T) {
	t.Parallel()
	w := newWorld(t, small)
	hog, dana, large := w.PersonToken("hog"), w.PersonToken("dana"), toolCall("echo", bigBytes)
	var calls sync.WaitGroup
	w.stick(&calls, hog, large)
	w.stick(&calls, hog, large)

	// The body is never sent, so the refusal cannot have waited for it.
	w.refused(http.StatusTooManyRequests, "large requests", func() reply { return w.announce(hog, len(large)) })
	w.refused(http.StatusTooManyRequests, "large requests", func() reply {
		return w.do(w.request(hog, http.MethodPost, "/mcp/quick", io.MultiReader(strings.NewReader(large))))
	})
	if got := w.announce(hog, 2<<20); got.status != http.StatusRequestEntityTooLarge {
		t.Errorf("a body over the limit got %d %s", got.status, got.body)
	}
	w.served(w.call(hog, "quick", echo))
	w.served(w.call(dana, "quick", large))
	w.release()
	calls.Wait()
	w.awaitIdle()
}

// announce sends only the head of a request.
func (w *world) announce(token string, length int) reply {
	conn, err := net.Dial("tcp", strings.TrimPrefix(w.URL, "http://"))
	if err != nil {
		w.t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(rig.Patience))
	fmt.Fprintf(conn, "POST /mcp/quick HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", token, length)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		w.t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}
}

func TestRepliesThatDoNotAllFitTakeTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, small)
	token := w.PersonToken("dana")
	var calls sync.WaitGroup
	for range 16 {
		w.stick(&calls, token, toolCall("big", 0))
	}
	w.release()
	calls.Wait()
	w.awaitIdle()
}

func TestARateLimitSpeaksEachBindingsLanguage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, dataplane.Config{Limits: quota.Limits{CallerRate: 0.01}})
	token := w.PersonToken("dana")
	w.served(w.call(token, "quick", echo))
	for path, words := range map[string]string{
		"/mcp/quick":                          `"reason":"rate_limited"`,
		"/a2a/ops/agents/triage":              `"jsonrpc":"2.0"`,
		"/a2a/ops/agents/triage/message:send": `"status":"RESOURCE_EXHAUSTED"`,
	} {
		got := w.refused(http.StatusTooManyRequests, words, func() reply { return w.do(w.request(token, http.MethodPost, path, strings.NewReader("{}"))) })
		if wait, _ := time.ParseDuration(got.header.Get("Retry-After") + "s"); wait < time.Minute || wait > 100*time.Second {
			t.Errorf("%s: Retry-After is %s", path, wait)
		}
	}

	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(w.URL, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = a2apb.NewA2AServiceClient(conn).GetTask(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token), &a2apb.GetTaskRequest{})
	if got := status.Convert(err); got.Code() != codes.ResourceExhausted || len(got.Details()) != 2 || got.Details()[1].(*errdetails.RetryInfo).GetRetryDelay().AsDuration() < time.Minute {
		t.Errorf("gRPC got %v with %v", got, got.Details())
	}

	w.served(w.call(w.PersonToken("erin"), "quick", echo))
	w.Advance(100 * time.Second)
	w.served(w.call(token, "quick", echo))
}
