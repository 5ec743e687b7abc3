//go:build unix

package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/waybill-gateway/waybill/internal/demo"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
)

func TestOfTwoControllersEitherMayFreezeOrDie(t *testing.T) {
	c, database := &cluster{machine: newMachine(t), resources: t.TempDir()}, postgres.URL(t)
	c.env = append(c.env, "WAYBILL_DATABASE="+database, "WAYBILL_KEY_FILE="+filepath.Join(c.home, "key"))
	c.startController("127.0.0.1:0")
	second := c.start("controller", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir(), "--log-level", "debug")
	c.env = append(c.env, "WAYBILL_CONTROLLER="+c.controllerURL+","+c.url(second, "controller"))
	c.a = c.startReplica("a")
	var err error
	c.Cast, err = demo.StartCast(c.a, http.DefaultClient)
	must.Succeed(t, err)
	t.Cleanup(c.Close)
	must.Succeed(t, c.WriteResources(c.resources))

	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodGet {
			fmt.Fprintf(w, `{"name":"echo","supportedInterfaces":[{"url":"http://%s/echo","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`, r.Host)
			return
		}
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"task":{"id":%q,"contextId":%[1]q,"status":{"state":"TASK_STATE_COMPLETED"}}}}`, r.Header.Get(receipt.IDHeader))
	}))
	defer agent.Close()
	c.run(fmt.Sprintf(loadResources+"\n---\n{kind: Gateway, name: default, url: %q}", agent.URL, c.a), "apply", "-f", c.resources, "-f", "-")
	_, token := c.danaToken()

	var calls atomic.Int64
	var done atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer done.Store(true)
	for range 4 {
		callers.Go(func() {
			for ; !done.Load(); calls.Add(1) {
				if err := send(c.a, token); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	awaitCalls := func() {
		enough := calls.Load() + 30
		must.Succeed(t, second.Await("more calls", func() bool { return calls.Load() >= enough || t.Failed() }))
	}
	for _, step := range []struct {
		pid    int
		signal syscall.Signal
	}{
		{c.controller.PID(), syscall.SIGSTOP}, {c.controller.PID(), syscall.SIGCONT},
		{second.PID(), syscall.SIGSTOP}, {second.PID(), syscall.SIGCONT},
		{c.controller.PID(), syscall.SIGKILL},
	} {
		awaitCalls()
		must.Succeed(t, syscall.Kill(step.pid, step.signal))
	}
	awaitCalls()
	done.Store(true)
	callers.Wait()

	var logged int64
	for _, r := range c.receipts() {
		if r.Target.Name == "echo" && r.Status == receipt.StatusOK {
			logged++
		}
	}
	if logged != calls.Load() {
		t.Errorf("%d receipts for %d calls", logged, calls.Load())
	}
	c.run("", "receipts", "verify")
	if roster := c.run("", "get", "replicas"); !strings.Contains(roster, " a ") || !strings.Contains(roster, " current ") {
		t.Errorf("the roster is\n%s", roster)
	}
	address, _ := url.Parse(database)
	if password, _ := address.User.Password(); strings.Contains(c.run("", "controller", "--help")+c.controller.Output()+second.Output(), password) {
		t.Error("the database's password was printed")
	}
}
