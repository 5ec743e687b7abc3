package controlplane

import (
	"context"
	"net/http"
	"time"
)

// drainGrace is how long the peer of a stream that is cut has to take its last message.
const drainGrace = 2 * time.Second

type responseKey struct{}

// supervise returns a context for a stream, which ends when the controller drains
// or a change takes its caller's right away. That also fails its reads and, a little
// later, its writes, which no context would. release returns why, if it was cut.
func (c *Controller) supervise(ctx context.Context) (_ context.Context, release func() error) {
	// The stream's handler writes to the original.
	v := *visitOf(ctx)
	ctx, cancel := context.WithCancel(ctx)
	reason := make(chan error, 1)
	go func() {
		err := c.awaitCut(context.WithValue(ctx, visitKey{}, &v))
		if err != nil {
			cancel()
			response := http.NewResponseController(ctx.Value(responseKey{}).(http.ResponseWriter))
			_ = response.SetReadDeadline(time.Now())
			_ = response.SetWriteDeadline(time.Now().Add(drainGrace))
		}
		reason <- err
	}()
	return ctx, func() error {
		cancel()
		return <-reason
	}
}

// awaitCut returns why a stream must end, or nil once it has ended by itself.
func (c *Controller) awaitCut(ctx context.Context) error {
	for {
		// The head is read first, so that no change falls between the check and the wait.
		head, err := c.log.Head(ctx)
		if err == nil {
			err = c.recheck(ctx)
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-c.draining.Done():
			return errDraining()
		case <-head.Amended():
		}
	}
}
