// Package dataplane is a replica: it serves one gateway's calls by the snapshots
// that a controller sends, and writes nothing to disk.
//
// One hop is one straight line. A binding (a2a, mcp or oauth) reads the request;
// gate decides it and has link commit its receipt; upstream dispatches it; and
// gate records the result.
package dataplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/waybill-gateway/waybill/dataplane/gate"
	"github.com/waybill-gateway/waybill/dataplane/link"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/http1"
	"github.com/waybill-gateway/waybill/internal/quota"
)

// What a Config's zero values mean.
const (
	DefaultWait         = 5 * time.Second
	DefaultMaxBodyBytes = 16 << 20
	DefaultHeartbeat    = 20 * time.Second

	maxNameBytes = 63
)

// Config holds a replica's settings. Only the first two are required.
type Config struct {
	ControllerURL string
	// TokenFile holds the replica's token, which says which gateway it serves.
	TokenFile string
	// FallbackURLs are those of other controllers on the same database.
	FallbackURLs []string
	// CA holds PEM certificates to trust for the controller in place of the system's.
	CA string
	// Name goes in receipts. The default is the host's name and a random suffix.
	Name string
	// Wait is how long a call waits for a controller before it gets 503.
	Wait time.Duration
	// MaxBodyBytes limits a request, a reply, and each event of a stream.
	MaxBodyBytes int64
	// Heartbeat is how often a quiet event stream gets a comment. Negative is never.
	Heartbeat time.Duration
	// Limits bound the load that the replica takes.
	Limits quota.Limits
	// Metrics and Tracer are off if they are nil.
	Metrics prometheus.Registerer
	Tracer  trace.Tracer
	Logger  *slog.Logger
	Now     func() time.Time
}

// A Replica is an http.Handler for one gateway.
type Replica struct {
	link   *link.Link
	gate   *gate.Gate
	routes *http.ServeMux
}

// Start returns a replica that is connecting to its controller. Until it has a
// snapshot, calls wait as they do in any outage.
func Start(config Config) (*Replica, error) {
	config = config.withDefaults()
	controllers := append([]string{config.ControllerURL}, config.FallbackURLs...)
	for i, base := range controllers {
		if address, err := url.Parse(base); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return nil, fmt.Errorf("the controller's address %q is not an http or https URL", base)
		}
		controllers[i] = strings.TrimRight(base, "/")
	}
	if len(config.Name) > maxNameBytes {
		return nil, fmt.Errorf("the replica's name is over %d bytes", maxNameBytes)
	}
	client, err := apiclient.New(config.TokenFile, config.CA)
	if err != nil {
		return nil, err
	}
	r := &Replica{link: link.Open(link.Config{
		URLs: controllers, Client: client, Replica: config.Name, Wait: config.Wait, Logger: config.Logger,
	})}
	r.gate = gate.New(gate.Config{
		Link: r.link, Replica: config.Name, MaxBodyBytes: config.MaxBodyBytes, Limits: config.Limits,
		Metrics: config.Metrics, Tracer: config.Tracer, Logger: config.Logger, Now: config.Now,
	})
	r.routes = routes(r.gate, config)
	return r, nil
}

func (c Config) withDefaults() Config {
	if c.Name == "" {
		host, _ := os.Hostname()
		c.Name = fmt.Sprintf("%.40s-%s", cmp.Or(host, "replica"), strings.ToLower(rand.Text()[:6]))
	}
	c.Name = strings.ToValidUTF8(c.Name, "?")
	c.Wait = cmp.Or(c.Wait, DefaultWait)
	c.MaxBodyBytes = cmp.Or(c.MaxBodyBytes, DefaultMaxBodyBytes)
	c.Heartbeat = max(cmp.Or(c.Heartbeat, DefaultHeartbeat), 0)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Now == nil {
		c.Now = time.Now
	}
	return c
}

// ServeHTTP serves a call. If the gateway's URL has a path, a proxy in front may
// pass it on or strip it.
func (r *Replica) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.ProtoMajor == 2 {
		// HTTP/1 bodies have this limit from their connection.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(http1.IdleTimeout))
	}
	if current, _ := r.link.Snapshot(); current != nil && current.Path != "" && strings.HasPrefix(request.URL.Path, current.Path+"/") {
		if _, pattern := r.routes.Handler(request); pattern == "" {
			http.StripPrefix(current.Path, r.routes).ServeHTTP(w, request)
			return
		}
	}
	r.routes.ServeHTTP(w, request)
}

// Ready waits for the first snapshot.
func (r *Replica) Ready(ctx context.Context) error {
	current, replaced := r.link.Snapshot()
	if current != nil {
		return nil
	}
	select {
	case <-replaced:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("no snapshot from the controller: %w", ctx.Err())
	}
}

// Retire fails /readyz. Calls and streams go on.
func (r *Replica) Retire() { r.gate.Retire() }

// Drain ends the open streams and fails /readyz. Other calls go on.
func (r *Replica) Drain() { r.gate.Drain() }

// Close hands the last results to the controller and disconnects. Call it once
// no call is being served.
func (r *Replica) Close() {
	r.gate.Close()
	r.link.Close()
}
