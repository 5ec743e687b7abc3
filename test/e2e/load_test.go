package e2e_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/process"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A fleet is replicas in processes of their own, in front of one MCP server.
type fleet struct {
	*machine
	gateway *rig.Rig
	client  *http.Client
}

func newFleet(t *testing.T, server http.HandlerFunc) *fleet {
	f := &fleet{machine: newMachine(t), gateway: rig.New(t), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	upstream := httptest.NewServer(server)
	t.Cleanup(upstream.Close)
	f.gateway.Apply(`{kind: McpServer, name: tools, gateway: default, url: %q}
---
{kind: Policy, name: all, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: tools, names: ["*"]}, when: "arguments.id > 0"}`, upstream.URL)
	return f
}

func (f *fleet) startReplica(flags ...string) (replica *process.Process, url string) {
	replica = f.start(append([]string{"dataplane", "--controller", f.gateway.ControllerURL, "--controller-wait", "1m",
		"--token-file", filepath.Join(f.gateway.DataDir, controlplane.ReplicaTokenFile)}, flags...)...)
	url = f.url(replica, "gateway")
	must.Succeed(f.t, replica.Await("readiness", func() bool { return f.ready(url) }))
	return replica, url
}

func (f *fleet) ready(url string) bool {
	response, err := f.client.Get(url + "/readyz")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// call returns the status of a tool call, and the size of its reply.
func (f *fleet) call(url, token string, body []byte) (status int, size int64, err error) {
	request, _ := http.NewRequest(http.MethodPost, url+"/mcp/tools", bytes.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := f.client.Do(request)
	if err != nil {
		return 0, 0, err
	}
	defer response.Body.Close()
	size, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, size, err
}

func toolCall(value string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"id":1,"value":%s}}}`, value)
}

func toolResult(text string) string {
	return `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"` + text + `"}]}}`
}

// The load balancer probes /readyz, keeps connections alive, and never retries.
func TestARollingRestartFailsNoCall(t *testing.T) {
	var ran, answered atomic.Int64
	f := newFleet(t, func(w http.ResponseWriter, _ *http.Request) {
		ran.Add(1)
		time.Sleep(20 * time.Millisecond)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, toolResult(""))
	})
	var replicas [3]*process.Process
	var urls [3]string
	var inService [3]atomic.Bool
	start := func(i int, address string) {
		replicas[i], _ = f.startReplica("--listen", address, "--drain-delay", "1500ms")
	}
	for i := range replicas {
		address := stableAddress(t)
		start(i, address)
		urls[i] = "http://" + address
		inService[i].Store(true)
	}

	var done atomic.Bool
	var running sync.WaitGroup
	stop := func() { done.Store(true); running.Wait() }
	defer stop()
	for i, url := range urls {
		running.Go(func() {
			for ; !done.Load(); time.Sleep(100 * time.Millisecond) {
				inService[i].Store(f.ready(url))
			}
		})
	}
	token := f.gateway.PersonToken("dana")
	for caller := range 6 {
		running.Go(func() {
			for turn := caller; !done.Load(); turn++ {
				if !inService[turn%3].Load() {
					time.Sleep(time.Millisecond)
				} else if status, _, err := f.call(urls[turn%3], token, toolCall("0")); status != http.StatusOK || err != nil {
					t.Errorf("a call failed: %d, %v", status, err)
				} else {
					answered.Add(1)
				}
			}
		})
	}
	for i := range replicas {
		must.Succeed(t, replicas[i].Stop(syscall.SIGTERM))
		start(i, strings.TrimPrefix(urls[i], "http://"))
	}
	stop()

	if answered.Load() == 0 || answered.Load() != ran.Load() {
		t.Errorf("%d calls were answered, and %d ran", answered.Load(), ran.Load())
	}
	rig.Eventually(t, "every call's result", func() bool {
		var results int64
		for _, decision := range f.gateway.Decisions() {
			if decision.GetReceipt().GetOperation() == "tools/call" && decision.GetResult().GetStatus() == receipt.StatusOK {
				results++
			}
		}
		return results == ran.Load()
	})
}

func TestLargeBodiesStayWithinTheMemoryLimit(t *testing.T) {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("peak memory is read from /proc")
	}
	const callers, limit, size = 24, 512_000_000, 16<<20 - 1<<10
	text := strings.Repeat("x", size)
	result := toolResult(text)
	// The second kind of large request takes far more memory than its bytes if it is decoded whole.
	small := toolCall("0")
	bodies := [][]byte{toolCall(`"` + text + `"`), small, toolCall("[" + strings.Repeat("{},", size/3) + "0]"), small}
	var turn atomic.Int64
	f := newFleet(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		contentType, parts := "application/json", []string{result}
		if turn.Add(1)%2 == 0 {
			contentType, parts = "text/event-stream", []string{"data: ", result, "\n\n"}
		}
		w.Header().Set("Content-Type", contentType)
		for _, part := range parts {
			_, _ = io.WriteString(w, part)
		}
	})
	f.env = append(f.env, fmt.Sprint("GOMEMLIMIT=", limit/10*9))
	replica, url := f.startReplica("--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0")

	var served atomic.Int64
	var calls sync.WaitGroup
	for caller := range 2 * callers {
		token, body := f.gateway.PersonToken(fmt.Sprint("caller-", caller)), bodies[caller%len(bodies)]
		calls.Go(func() {
			// Only a large request may be refused, and its sender may see that as a reset.
			if status, got, err := f.call(url, token, body); status == http.StatusOK && got >= size && err == nil {
				served.Add(1)
			} else if len(body) < size || status != http.StatusServiceUnavailable && status != 0 {
				t.Errorf("a request of %d bytes got %d with %d bytes: %v", len(body), status, got, err)
			}
		})
	}
	calls.Wait()

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", replica.PID()))
	must.Succeed(t, err)
	peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]))
	if t.Logf("served %d of %d calls, with a peak of %d MiB", served.Load(), 2*callers, peak>>10); peak<<10 > limit || served.Load() <= callers {
		t.Fail()
	}
	response, err := f.client.Get(f.url(replica, "metrics") + "/metrics")
	must.Succeed(t, err)
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body)
	contains(t, string(metrics), "\ngo_goroutines ", "\nprocess_resident_memory_bytes ", `waybill_replica_pool_size{pool="calls"} 3515`)
}
