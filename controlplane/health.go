package controlplane

import (
	"context"
	"errors"
	"sync"
	"time"

	grpchealth "google.golang.org/grpc/health"

	"github.com/waybill-gateway/waybill/controlplane/ledger"
	"github.com/waybill-gateway/waybill/controlplane/store"
)

const (
	checkInterval = time.Second
	// stalledAfter is how long a check may wait for the log's writer.
	stalledAfter = 10 * time.Second
)

var (
	errRetiring = errors.New("shutting down")
	errStalled  = errors.New("the database does not answer")
)

// health is what /readyz and gRPC health say. Anyone may read its errors.
type health struct {
	// grpc is nil in a controller that serves nothing, such as one that restores a backup.
	grpc *grpchealth.Server

	mu       sync.Mutex
	logFault error
	retiring bool
}

// Health says why the controller should be sent no calls, if it should not.
func (c *Controller) Health() error {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	if c.health.retiring {
		return errRetiring
	}
	return c.health.logFault
}

// Retire fails Health. Calls and streams go on.
func (c *Controller) Retire() { c.health.change(func() { c.health.retiring = true }) }

func (h *health) change(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if change(); h.grpc == nil {
		return
	}
	if h.retiring || h.logFault != nil {
		h.grpc.Shutdown()
	} else {
		h.grpc.Resume()
	}
}

// fault returns why the log cannot be written, or "".
func (h *health) fault() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.logFault == nil {
		return ""
	}
	return h.logFault.Error()
}

// keepHealth checks the log until ctx ends.
func (c *Controller) keepHealth(ctx context.Context) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			c.checkLog(ctx)
			c.quota.Sweep(now)
		}
	}
}

func (c *Controller) checkLog(ctx context.Context) {
	checked := make(chan error, 1)
	go func() {
		err := c.log.Check(ctx)
		if err == nil {
			_, err = c.catalog.Current(ctx)
		}
		checked <- err
	}()
	var err error
	select {
	case err = <-checked:
	case <-time.After(stalledAfter):
		c.noteLogFault(errStalled)
		err = <-checked
	}
	if ctx.Err() == nil {
		c.noteLogFault(err)
	}
}

// noteLogFault keeps the kind of a fault. Its text goes only to the controller's own log.
func (c *Controller) noteLogFault(err error) {
	var fault error
	if err != nil {
		fault = ledger.ErrUnavailable
	}
	for _, kind := range []error{errStalled, store.ErrUnreachable, ledger.ErrDamaged} {
		if errors.Is(err, kind) {
			fault = kind
		}
	}
	c.health.change(func() {
		switch was := c.health.logFault; {
		case fault != nil && !errors.Is(was, fault):
			c.logger.Error("not ready", "error", err)
		case fault == nil && was != nil:
			c.logger.Info("ready again")
		}
		c.health.logFault = fault
	})
}
