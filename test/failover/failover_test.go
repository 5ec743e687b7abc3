// Package failover tests two controllers on one PostgreSQL database, under calls and faults.
package failover

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-gateway/waybill/dataplane"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	api "github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/rig"
)

// A world is two controllers and two replicas in front of one MCP server.
type world struct {
	*rig.Rig
	t     *testing.T
	token string

	mu sync.Mutex
	// ran counts the server's calls by their receipts.
	ran      map[string]int
	answered atomic.Int64
}

func newWorld(t *testing.T, database string, replica dataplane.Config) *world {
	w := &world{t: t, ran: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ran[request.Header.Get(receipt.IDHeader)]++
		reply.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(reply, `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`)
	}))
	t.Cleanup(server.Close)
	w.Rig = rig.New(t, rig.Options{Database: database, Peer: true, Replicas: 2, Replica: replica})
	t.Cleanup(func() {
		w.Peer.Link.Mend()
		w.Peer.DatabaseLink.Mend()
	})
	w.Apply("{kind: McpServer, name: tickets, gateway: default, url: %q}\n---\n%s", server.URL, policy("all", "allow"))
	w.token = w.PersonToken("dana")
	return w
}

func policy(name, effect string) string {
	return fmt.Sprintf(`{kind: Policy, name: %s, effect: %s, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: tickets, names: ["*"]}}`, name, effect)
}

func (w *world) call() (ok bool, reply string) {
	request, _ := http.NewRequest(http.MethodPost, w.URL+"/mcp/tickets", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get","arguments":{}}}`))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Authorization": {"Bearer " + w.token}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return strings.Contains(string(body), `"result"`), string(body)
}

// during keeps calls flowing before, through and after a fault. None may fail, and
// each must have run once, with one receipt and one result.
func (w *world) during(fault func()) {
	var done atomic.Bool
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for !done.Load() {
				if ok, reply := w.call(); !ok {
					w.t.Errorf("a call failed: %s", reply)
					return
				}
				w.answered.Add(1)
			}
		})
	}
	w.awaitCalls()
	fault()
	w.awaitCalls()
	done.Store(true)
	callers.Wait()

	logged := map[string]int{}
	rig.Eventually(w.t, "every result", func() bool {
		clear(logged)
		for _, decision := range w.Decisions() {
			if r := decision.GetReceipt(); r.GetOperation() == "tools/call" {
				if logged[r.GetId()]++; decision.GetStatus() != receipt.StatusOK {
					return false
				}
			}
		}
		return true
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, runs := range w.ran {
		if runs != 1 || logged[id] != 1 {
			w.t.Errorf("%s ran %d times, and has %d receipts", id, runs, logged[id])
		}
	}
	if len(logged) != len(w.ran) || int64(len(w.ran)) != w.answered.Load() {
		w.t.Errorf("%d receipts for %d runs and %d answers", len(logged), len(w.ran), w.answered.Load())
	}
}

func (w *world) awaitCalls() {
	enough := w.answered.Load() + 20
	rig.Eventually(w.t, "calls", func() bool { return w.answered.Load() >= enough || w.t.Failed() })
}

func TestLosingOneControllerFailsNoCall(t *testing.T) {
	for name, fault := range map[string]func(*rig.Peer){
		"stopped":          func(p *rig.Peer) { p.Stop() },
		"restarted":        func(p *rig.Peer) { p.Stop(); p.Start() },
		"link cut":         func(p *rig.Peer) { p.Link.Cut() },
		"link stalled":     func(p *rig.Peer) { p.Link.Stall() },
		"database cut":     func(p *rig.Peer) { p.DatabaseLink.Cut() },
		"database stalled": func(p *rig.Peer) { p.DatabaseLink.Stall() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, postgres.URL(t), dataplane.Config{})
			w.during(func() {
				fault(w.Peer)
				w.Apply("%s", policy("another", "allow"))
				// What a stall held back now arrives late.
				w.awaitCalls()
				w.Peer.Link.Mend()
				w.Peer.DatabaseLink.Mend()
			})
		})
	}
}

func TestPostgreSQLCrashingLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	server := postgres.Own(t)
	w := newWorld(t, must.Get(server.NewDatabase(t.Context())), dataplane.Config{Wait: rig.Patience})
	w.during(func() {
		must.Do(server.Crash())
		must.Do(server.Start())
		w.awaitCalls()
		must.Do(server.Restart())
	})
}

func TestAControllerWithoutItsDatabaseKeepsNoReplicaReady(t *testing.T) {
	t.Parallel()
	w := newWorld(t, postgres.URL(t), dataplane.Config{Wait: 3 * time.Second})
	w.StopController()
	w.Peer.Start()
	ready := func() bool {
		response := must.Get(http.Get(w.URL + "/readyz"))
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
	bothAre := func(want bool) func() bool {
		return func() bool { first, second := ready(), ready(); return first == want && second == want }
	}
	rig.Eventually(t, "readiness", bothAre(true))
	w.Peer.DatabaseLink.Stall()
	rig.Eventually(t, "the replicas to notice", bothAre(false))
	w.Peer.DatabaseLink.Mend()
	rig.Eventually(t, "readiness again", bothAre(true))
}

func TestAReplicaLeavesAControllerThatAloneCannotWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t, postgres.URL(t), dataplane.Config{})
	conn := must.Get(pgx.Connect(t.Context(), w.Database))
	defer conn.Close(t.Context())
	w.during(func() {
		for _, table := range []string{"commits", "probe"} {
			must.Get(conn.Exec(t.Context(), `ALTER TABLE `+table+` ADD CHECK (current_setting('application_name') <> 'peer') NOT VALID`))
		}
	})
	rig.Eventually(t, "the snapshots to move", func() bool { return strings.Contains(w.Logs(), `answers again" stream=snapshots`) })
	w.Pin(0)
	w.AwaitReadiness("ok")
}

func TestChangesAtBothControllersAllSucceedAndBind(t *testing.T) {
	t.Parallel()
	w := newWorld(t, postgres.URL(t), dataplane.Config{Wait: rig.Patience})
	var admins sync.WaitGroup
	for i, url := range []string{w.ControllerURL, w.Peer.URL} {
		admins.Go(func() {
			for n := range 10 {
				if _, err := api.NewSecretServiceClient(apiclient.At(w.Admin, url)).SetSecret(t.Context(), &waybillv1.SetSecretRequest{Name: fmt.Sprint("s", i, "-", n), Value: "v"}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	admins.Wait()
	if secrets := must.Get(w.Secrets.ListSecrets(t.Context(), &waybillv1.ListSecretsRequest{})).GetSecrets(); len(secrets) != 20 {
		t.Errorf("%d secrets of 20", len(secrets))
	}
	for _, effect := range []string{"deny", "allow", "deny", "allow"} {
		w.Apply("%s", policy("all", effect))
		if ok, reply := w.call(); ok != (effect == "allow") {
			t.Errorf("under %s: %s", effect, reply)
		}
	}
}

func TestTheRosterHasTheReplicasOfEveryController(t *testing.T) {
	t.Parallel()
	w := newWorld(t, postgres.URL(t), dataplane.Config{})
	w.RestartReplicas()
	revoked := w.Revoke(&waybillv1.RevokeRequest{Provider: "corp", Subjects: []string{"dana"}})
	rig.Eventually(t, "the old replicas to leave", func() bool {
		return len(must.Get(api.NewRosterServiceClient(apiclient.At(w.Admin, w.ControllerURL)).ListReplicas(t.Context(), &waybillv1.ListReplicasRequest{})).GetReplicas()) == 2
	})
	roster := must.Get(api.NewRosterServiceClient(apiclient.At(w.Admin, w.ControllerURL)).ListReplicas(t.Context(), &waybillv1.ListReplicasRequest{}))
	for i, r := range roster.GetReplicas() {
		if r.GetName() != fmt.Sprint("replica-", i) || r.GetPolicyVersion() != revoked.GetVersion() || r.GetRelease() == "" || !r.GetInTouch() || !revoked.GetReplicas()[i].GetConfirmed() {
			t.Errorf("after %v: %v", revoked, r)
		}
	}
}
