package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/internal/http1"
	"github.com/waybill-gateway/waybill/internal/socket"
)

const (
	// drainTimeout is how long calls in flight have to finish at shutdown.
	drainTimeout = 10 * time.Second
	// acceptPause follows a failure to accept, such as running out of files.
	acceptPause = 100 * time.Millisecond
)

// A Drainer is a handler with streams that would otherwise outlast a shutdown.
type Drainer interface {
	// Drain ends the open streams and leaves other calls to finish.
	Drain()
}

// A server gives each connection to package http1 or, for HTTP/2, to net/http.
type server struct {
	*Listener
	handler http.Handler
	logger  *slog.Logger
	http2   *handOff
	// draining ends when shutdown begins, and closing when its time is up.
	draining, closing context.Context
}

// Serve serves handler until ctx ends, then drains it for a bounded time.
func (l *Listener) Serve(ctx context.Context, handler http.Handler, logger *slog.Logger) error {
	closing, closeAll := context.WithCancel(context.WithoutCancel(ctx))
	defer closeAll()
	s := &server{Listener: l, handler: handler, logger: logger, http2: newHandOff(l.socket.Addr()), draining: ctx, closing: closing}
	http2 := s.newHTTP2()
	var running sync.WaitGroup
	running.Go(func() { _ = http2.Serve(s.http2) }) // until Shutdown
	go l.reloadCertificate(closing, logger)

	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	err := s.accept(&running)

	defer time.AfterFunc(drainTimeout, func() {
		logger.Warn("closing connections that did not finish in time", "waited", drainTimeout)
		closeAll()
	}).Stop()
	if drainer, ok := handler.(Drainer); ok {
		running.Go(drainer.Drain)
	}
	if http2.Shutdown(closing) != nil {
		_ = http2.Close()
	}
	running.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *server) newHTTP2() *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           s.handler,
		Protocols:         &protocols,
		MaxHeaderBytes:    http1.MaxHeaderBytes,
		ReadHeaderTimeout: http1.HeaderTimeout,
		IdleTimeout:       http1.IdleTimeout,
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}
}

func (s *server) accept(running *sync.WaitGroup) error {
	for {
		conn, err := s.socket.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil:
			s.logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		default:
			running.Go(func() { s.serve(socket.Wrap(conn.(*net.TCPConn))) })
		}
	}
}

func (s *server) serve(tcp *socket.Conn) {
	abort := func() { _ = tcp.Close() }
	greeting := context.AfterFunc(s.draining, abort)
	conn, isHTTP2, err := s.greet(tcp)
	switch {
	case !greeting() || err != nil:
		abort()
	case isHTTP2:
		s.http2.give(conn)
	default:
		requests := http1.NewConn(conn, s.handler, s.logger)
		defer context.AfterFunc(s.draining, requests.Drain)()
		defer context.AfterFunc(s.closing, abort)()
		requests.Serve()
	}
}

// greet learns which protocol a caller speaks: from TLS, or from its first bytes.
func (s *server) greet(tcp *socket.Conn) (conn net.Conn, isHTTP2 bool, err error) {
	_ = tcp.SetDeadline(time.Now().Add(http1.HeaderTimeout))
	defer func() { _ = tcp.SetDeadline(time.Time{}) }()
	if s.tls == nil {
		first := make([]byte, len(http2Method))
		_, err = io.ReadFull(tcp, first)
		return &replayed{tcp, first}, string(first) == http2Method, err
	}
	secured := tls.Server(tcp, s.tls)
	if err = secured.HandshakeContext(s.closing); err != nil && !errors.Is(err, io.EOF) {
		s.logger.Warn("a TLS handshake failed", "from", tcp.RemoteAddr(), "error", err)
	}
	return secured, secured.ConnectionState().NegotiatedProtocol == "h2", err
}
