// Package link is a replica's connection to its controllers: snapshots come down,
// records go up, and proofs come back. It reconnects, to the next controller if there
// are several, for as long as it is open.
package link

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/waybill-gateway/waybill/dataplane/witness"
	"github.com/waybill-gateway/waybill/gen/waybill/v1/waybillv1connect"
	"github.com/waybill-gateway/waybill/internal/apiclient"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// Pauses between attempts. The longest is well under the time that calls wait.
const (
	shortestPause = 20 * time.Millisecond
	longestPause  = 500 * time.Millisecond
)

// ErrUnavailable refuses a call that no controller answered for in time.
var ErrUnavailable = receipt.Refuse(receipt.LogUnavailable, "no controller could record the decision, so nothing ran; try again")

// Config says how to reach the controller.
type Config struct {
	// URLs are those of controllers that share one log, in the order to try them.
	URLs   []string
	Client *http.Client
	// Replica is this replica's name.
	Replica string
	// Wait is how long a call waits for a controller.
	Wait   time.Duration
	Logger *slog.Logger
}

// A Link is an open connection to a controller.
type Link struct {
	config      Config
	controllers *controllers
	controller  waybillv1connect.ReplicaServiceClient
	feed        feed
	queue       queue
	questions   questions
	witness     *witness.Witness

	// instance tells this run of the replica from any other of its name.
	instance      string
	confirmations confirmations

	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// Open starts connecting, and does not wait.
func Open(config Config) *Link {
	ctx, cancel := context.WithCancel(context.Background())
	controllers := &controllers{client: config.Client, urls: config.URLs}
	l := &Link{
		config:        config,
		controllers:   controllers,
		controller:    waybillv1connect.NewReplicaServiceClient(apiclient.At(controllers, anyController)),
		queue:         queue{filled: make(chan struct{}, 1)},
		instance:      receipt.NewID(),
		confirmations: confirmations{due: make(chan struct{}, 1)},
		cancel:        cancel,
	}
	l.feed.open(config.Logger)
	l.witness = witness.New(l.controller.ProveExtension, config.Logger)
	l.workers.Go(func() { l.witness.Run(ctx) })
	l.workers.Go(func() { l.persist(ctx, "snapshots", l.watch) })
	l.workers.Go(func() { l.persist(ctx, "receipts", l.commit) })
	l.workers.Go(func() { l.persist(ctx, "confirmations", l.confirm) })
	l.workers.Go(func() { l.queue.keepDeadlines(ctx) })
	return l
}

// Close sends what is still queued, waiting no longer than a call would, and stops.
func (l *Link) Close() {
	if unsent := l.queue.unanswered(); unsent > 0 {
		if _, _, err := l.Commit(nil, time.Now().Add(l.config.Wait)); err != nil {
			l.config.Logger.Error("stopping with results that no controller took; their calls will show as unknown", "records", unsent)
		}
	}
	l.cancel()
	l.workers.Wait()
	l.leave()
	l.config.Client.CloseIdleConnections()
}

// Wait returns how long a call waits for a controller.
func (l *Link) Wait() time.Duration { return l.config.Wait }

// Forks returns how many times the log was found not to extend a checkpoint that this replica saw.
func (l *Link) Forks() int64 { return l.witness.Forks() }

// persist runs a stream again and again.
func (l *Link) persist(ctx context.Context, name string, stream func(context.Context, *errand) error) {
	pause, reported := shortestPause, ""
	e := &errand{controllers: l.controllers}
	e.onAnswer = func() {
		if reported != "" {
			l.config.Logger.Info("the controller answers again", "stream", name, "controller", e.url)
		}
		pause, reported = shortestPause, ""
	}
	for {
		err := e.attempt(ctx, func(ctx context.Context) error { return stream(ctx, e) })
		if ctx.Err() != nil {
			return
		}
		if code := connect.CodeOf(err).String(); code != reported {
			l.config.Logger.Warn("no answer from the controller; retrying", "stream", name, "controller", e.url, "error", err)
			reported = code
		}
		if !sleep(ctx, pause) {
			return
		}
		pause = min(2*pause, longestPause)
	}
}

// sleep waits for between half and all of pause, and reports whether ctx lasted.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause/2 + rand.N(pause/2)):
		return true
	}
}
