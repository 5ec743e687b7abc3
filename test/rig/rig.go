// Package rig runs a whole gateway inside a test: real controllers on either
// store, real replicas, and two local identity providers, all on loopback.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-gateway/waybill/controlplane"
	"github.com/waybill-gateway/waybill/dataplane"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/localidp"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/relay"
)

// Patience bounds every wait. It is generous, because no test is timed.
const Patience = 30 * time.Second

// Options change a rig. The zero value is one replica with default settings.
type Options struct {
	// Replicas is how many to start.
	Replicas int
	// Replica holds settings for them, such as Wait and MaxBodyBytes.
	Replica dataplane.Config
	// Database is a PostgreSQL URL, if not what postgres.Chosen returns.
	Database string
	// Peer adds a second controller, if the store is PostgreSQL.
	Peer bool
	// WrapController puts a handler in front of the controller, to inject faults.
	WrapController func(http.Handler) http.Handler
}

// A Rig is a running gateway. It trusts People as the provider "corp", with the
// groups claim "groups", and Agents as the provider "cluster".
type Rig struct {
	// URL is the gateway's. Its requests go to the replicas in turn.
	URL string
	// ControllerURL and DataDir stay the same when the controller restarts.
	ControllerURL, DataDir string
	// Database is the PostgreSQL URL for the next start, or "" for SQLite.
	Database       string
	People, Agents *localidp.Issuer
	// Peer is nil unless the options ask for one.
	Peer *Peer

	// Admin is an HTTP client for the controller that holds the admin token.
	Admin     *http.Client
	Resources waybillv1connect.ResourceServiceClient
	Log       waybillv1connect.ReceiptServiceClient
	Secrets   waybillv1connect.SecretServiceClient

	t              testing.TB
	options        Options
	logger         *slog.Logger
	logs           logBuffer
	offset, turn   atomic.Int64
	pinned         atomic.Pointer[int]
	replicas       []atomic.Pointer[dataplane.Replica]
	relays         []*relay.Relay
	stopController func()
}

// New starts a rig that stops with the test.
func New(t testing.TB, options ...Options) *Rig {
	t.Helper()
	r := &Rig{t: t, DataDir: t.TempDir(), ControllerURL: "http://127.0.0.1:0"}
	if len(options) > 0 {
		r.options = options[0]
	}
	if r.Database = r.options.Database; r.Database == "" {
		r.Database = postgres.Chosen(t)
	}
	r.logger = slog.New(slog.NewTextHandler(&r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("logs of the rig:\n%s", r.Logs())
		}
	})
	r.People, r.Agents = r.startIssuer(), r.startIssuer()
	front := r.listen("127.0.0.1:0")
	r.URL = front.URL()

	if r.options.Peer && r.Database != "" {
		r.Peer = r.newPeer()
	}
	r.StartController()
	t.Cleanup(func() {
		r.StopController()
		for _, link := range r.relays {
			link.Close()
		}
	})
	var err error
	r.Admin, err = apiclient.New(filepath.Join(r.DataDir, controlplane.AdminTokenFile), "")
	r.must(err)
	r.Resources = waybillv1connect.NewResourceServiceClient(apiclient.At(r.Admin, r.ControllerURL))
	r.Log = waybillv1connect.NewReceiptServiceClient(apiclient.At(r.Admin, r.ControllerURL))
	r.Secrets = waybillv1connect.NewSecretServiceClient(apiclient.At(r.Admin, r.ControllerURL))
	r.Apply(r.Providers())

	r.replicas = make([]atomic.Pointer[dataplane.Replica], max(r.options.Replicas, 1))
	r.RestartReplicas()
	t.Cleanup(func() {
		for i := range r.replicas {
			r.replicas[i].Load().Close()
		}
	})
	t.Cleanup(r.serve(front, inTurn{r}))
	return r
}

// Providers returns the two providers that a rig starts with, as YAML.
func (r *Rig) Providers() string {
	return fmt.Sprintf(`
{kind: IdentityProvider, name: corp, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: person, groupsClaim: groups}
---
{kind: IdentityProvider, name: cluster, issuer: %q, audiences: [waybill], subjects: ["*"], principalKind: agent}
`, r.People.URL(), r.Agents.URL())
}

// StartController starts the controller and its peer, at their old addresses if they had any.
func (r *Rig) StartController() {
	r.t.Helper()
	r.ControllerURL, r.stopController = r.runController(r.ControllerURL, controlplane.Config{DataDir: r.DataDir, Database: r.Database})
	if r.Peer != nil {
		r.Peer.Start()
	}
}

func (r *Rig) runController(url string, config controlplane.Config) (string, func()) {
	r.t.Helper()
	port := r.listen(strings.TrimPrefix(url, "http://"))
	config.GatewayURL, config.URL, config.Logger, config.Now = r.URL, cmp.Or(config.URL, port.URL()), r.logger, r.Now
	controller, err := controlplane.Open(context.Background(), config)
	r.must(err)
	var handler http.Handler = controller
	if wrap := r.options.WrapController; wrap != nil {
		handler = struct {
			http.Handler
			listener.Drainer
		}{wrap(controller), controller}
	}
	stop := r.serve(port, handler)
	return port.URL(), sync.OnceFunc(func() {
		stop()
		if err := controller.Close(); err != nil {
			r.t.Errorf("close the controller: %v", err)
		}
	})
}

// StopController stops the controller and its peer, and leaves the replicas running.
func (r *Rig) StopController() {
	r.Admin.CloseIdleConnections()
	r.stopController()
	if r.Peer != nil {
		r.Peer.Stop()
	}
}

// RestartReplicas replaces every replica with one that remembers nothing.
func (r *Rig) RestartReplicas() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for i := range r.replicas {
		config := r.options.Replica
		config.ControllerURL, config.TokenFile = r.ControllerURL, filepath.Join(r.DataDir, controlplane.ReplicaTokenFile)
		if r.Peer != nil {
			both := []string{"http://" + r.Peer.Link.Address(), r.ControllerURL}
			config.ControllerURL, config.FallbackURLs = both[i%2], []string{both[1-i%2]}
		}
		config.Name, config.Logger, config.Now = fmt.Sprint("replica-", i), r.logger, r.Now
		replica, err := dataplane.Start(config)
		r.must(err)
		r.must(replica.Ready(ctx))
		if old := r.replicas[i].Swap(replica); old != nil {
			old.Drain()
			old.Close()
		}
	}
}

// DrainReplicas has every replica begin to shut down.
func (r *Rig) DrainReplicas() { inTurn{r}.Drain() }

// Now returns the time as the controller and the replicas see it.
func (r *Rig) Now() time.Time { return time.Now().Add(time.Duration(r.offset.Load())) }

// Advance moves their clock on.
func (r *Rig) Advance(by time.Duration) { r.offset.Add(int64(by)) }

// Logs returns all that the controller and the replicas have logged.
func (r *Rig) Logs() string { return r.logs.String() }

// Pin sends every request from now on to one replica, "replica-i".
func (r *Rig) Pin(i int) { r.pinned.Store(&i) }

// inTurn spreads requests over the replicas, as a load balancer would.
type inTurn struct{ *Rig }

func (f inTurn) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	next := int(f.turn.Add(1)) % len(f.replicas)
	if pinned := f.pinned.Load(); pinned != nil {
		next = *pinned
	}
	f.replicas[next].Load().ServeHTTP(w, request)
}

func (f inTurn) Drain() {
	for i := range f.replicas {
		f.replicas[i].Load().Drain()
	}
}

func (r *Rig) startIssuer() *localidp.Issuer {
	issuer, err := localidp.Start()
	r.must(err)
	r.t.Cleanup(func() { issuer.Close() })
	return issuer
}

// listen waits if another test has taken the port of a server that is restarting.
func (r *Rig) listen(address string) (port *listener.Listener) {
	Eventually(r.t, "the port of "+address, func() bool {
		var err error
		port, err = listener.Listen(listener.Config{Address: address})
		return err == nil
	})
	return port
}

func (r *Rig) serve(port *listener.Listener, handler http.Handler) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := port.Serve(ctx, handler, r.logger); err != nil {
			r.t.Errorf("serve %s: %v", port.URL(), err)
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}
}

func (r *Rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
