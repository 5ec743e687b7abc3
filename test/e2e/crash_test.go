package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
)

const loadResources = `
{kind: Bridge, name: load, gateway: default, agentHost: %q}
---
{kind: Policy, name: load, subject: {any: true}, actor: {any: true}, target: {accessType: agent, bridge: load, names: [echo]}, effect: allow}`

func TestKillingTheControllerLosesNoReceiptAndFailsNoCall(t *testing.T) {
	c := newCluster(t)
	// The agent starts a task for each call, so each reply also waits for a commit.
	var dispatched sync.Map
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodGet {
			fmt.Fprintf(w, `{"name":"echo","supportedInterfaces":[{"url":"http://%s/echo","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`, r.Host)
			return
		}
		id := r.Header.Get(receipt.IDHeader)
		if _, again := dispatched.LoadOrStore(id, true); again {
			t.Errorf("receipt %s was dispatched twice", id)
		}
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"task":{"id":%q,"contextId":%[1]q,"status":{"state":"TASK_STATE_COMPLETED"}}}}`, id)
	}))
	defer agent.Close()
	c.run(fmt.Sprintf(loadResources, agent.URL), "apply", "-f", c.resources, "-f", "-")
	_, token := c.danaToken()

	var calls atomic.Int64
	var done atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer done.Store(true)
	for _, replica := range []string{c.a, c.b, c.a, c.b, c.a, c.b} {
		callers.Go(func() {
			for !done.Load() {
				if err := send(replica, token); err != nil {
					t.Error(err)
					return
				}
				calls.Add(1)
			}
		})
	}
	awaitCalls := func() {
		enough := calls.Load() + 100
		must.Succeed(t, c.controller.Await("more calls", func() bool { return calls.Load() >= enough || t.Failed() }))
	}
	for range 3 {
		awaitCalls()
		_ = c.controller.Stop(syscall.SIGKILL)
		c.startController(strings.TrimPrefix(c.controllerURL, "http://"))
	}
	awaitCalls()
	done.Store(true)
	callers.Wait()

	var logged int64
	for _, r := range c.receipts() {
		if r.Target.Name != "echo" {
			continue
		}
		logged++
		if _, seen := dispatched.LoadAndDelete(r.ID); !seen || r.Status != "ok" || r.Result.HTTPStatus != http.StatusOK {
			t.Errorf("dispatched is %t for %+v", seen, r)
		}
	}
	for id := range dispatched.Range {
		t.Errorf("the agent saw receipt %s, which is not in the log", id)
	}
	if logged != calls.Load() {
		t.Errorf("%d receipts for %d calls", logged, calls.Load())
	}
}

func send(replica, token string) error {
	const body = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi"}]}}}`
	request, _ := http.NewRequest(http.MethodPost, replica+"/a2a/load/agents/echo", strings.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "A2a-Version": {"1.0"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if reply, _ := io.ReadAll(response.Body); !strings.Contains(string(reply), "TASK_STATE_COMPLETED") {
		return fmt.Errorf("%s: %s", response.Status, reply)
	}
	return nil
}
