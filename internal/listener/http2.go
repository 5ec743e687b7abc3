package listener

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/internal/http1"
)

// An http2Server is net/http, serving the connections that it is given.
type http2Server struct {
	*server
	net     *http.Server
	handOff *handOff
	seated  sync.Map // net.Conn → *seat
	// handling is read-locked by each request, since net/http's Close waits for none.
	handling sync.RWMutex
}

func (s *server) startHTTP2() *http2Server {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	h := &http2Server{server: s, handOff: newHandOff(s.socket.Addr())}
	h.net = &http.Server{
		Handler:           h,
		Protocols:         &protocols,
		MaxHeaderBytes:    http1.MaxHeaderBytes,
		ReadHeaderTimeout: http1.HeaderTimeout,
		IdleTimeout:       http1.IdleTimeout,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: http1.WriteTimeout},
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			taken, _ := h.seated.Load(conn)
			return taken.(*seat).in(ctx)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state != http.StateClosed {
				return
			}
			if taken, ok := h.seated.LoadAndDelete(conn); ok {
				taken.(*seat).leave()
			}
		},
	}
	s.running.Go(func() { _ = h.net.Serve(h.handOff) }) // until stop
	return h
}

func (h *http2Server) give(conn net.Conn, taken *seat) {
	h.seated.Store(conn, taken)
	h.handOff.give(conn)
}

func (h *http2Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	growStack(0)
	h.handling.RLock()
	defer h.handling.RUnlock()
	if h.retiring.Err() != nil || Crowded(r.Context()) {
		w.Header().Set("Connection", "close") // net/http sends GOAWAY in its place
	}
	h.handler.ServeHTTP(w, r)
	if r.Context().Err() == nil && h.draining.Err() == nil {
		// What is still buffered waits for the caller's flow control.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(http1.WriteTimeout))
	}
}

// growStack makes room for a call while there are few frames to move. Each request has
// a new goroutine, whose stack would otherwise be copied several times, deep in the call.
//
//go:noinline
func growStack(unknown int) byte {
	var frame [12 << 10]byte
	return frame[unknown]
}

// stop returns once no request is being served.
func (h *http2Server) stop() {
	if h.net.Shutdown(h.closing) != nil {
		// net/http would close them in turn, and wait for each caller that has stopped reading.
		for _, taken := range h.seated.Range {
			_ = taken.(*seat).conn.Close()
		}
		_ = h.net.Close()
	}
	h.handling.Lock()
	defer h.handling.Unlock()
}
