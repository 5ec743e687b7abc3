package http1

import (
	"net"
	"sync/atomic"
	"time"
)

const (
	// pieceBytes is the most that a caller must take within one WriteTimeout.
	pieceBytes = 256 << 10
	// renewAfter is how stale a deadline may be, so that a busy connection seldom sets one.
	renewAfter = time.Second
)

// A timedWriter gives up on a caller that stops reading.
type timedWriter struct {
	socket  net.Conn
	renewed time.Time
	// fixed is set while the deadline is a handler's own, and lifted once it has been.
	fixed, lifted atomic.Bool
}

func (w *timedWriter) Write(p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		if !w.fixed.Load() && (w.lifted.Load() || time.Since(w.renewed) > renewAfter) {
			w.renewed = time.Now()
			w.lifted.Store(false)
			_ = w.socket.SetWriteDeadline(w.renewed.Add(WriteTimeout))
		}
		var n int
		n, err = w.socket.Write(p[written:min(written+pieceBytes, len(p))])
		written += n
	}
	return written, err
}

// setDeadline puts a handler's deadline in place of the writer's own, or with zero
// undoes that.
func (w *timedWriter) setDeadline(deadline time.Time) error {
	if w.fixed.Store(!deadline.IsZero()); deadline.IsZero() {
		w.lifted.Store(true)
	}
	return w.socket.SetWriteDeadline(deadline)
}
