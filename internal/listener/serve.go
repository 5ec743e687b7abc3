package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/waybill-gateway/waybill/internal/http1"
	"github.com/waybill-gateway/waybill/internal/socket"
)

const (
	// DefaultDrainTimeout is what a zero DrainTimeout means.
	DefaultDrainTimeout = 20 * time.Second
	// lastCall is how long, after a DrainDelay, requests on their way have to arrive.
	lastCall = 500 * time.Millisecond
	// acceptPause follows a failure to accept, such as running out of files.
	acceptPause = 100 * time.Millisecond
)

// Serving says how much a listener takes, and how it stops.
type Serving struct {
	// MaxConnections defaults to what the process's memory and files allow.
	MaxConnections int
	// DrainDelay is how long calls are still taken once shutdown begins, while load
	// balancers find out. Those in flight then have DrainTimeout to finish.
	DrainDelay, DrainTimeout time.Duration
}

// A Retirer is a handler with a readiness probe.
type Retirer interface {
	// Retire fails the probe, and changes nothing else.
	Retire()
}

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
	seats   *seats
	http2   *http2Server
	running sync.WaitGroup
	// handshakeWarnings keeps strangers from filling the log.
	handshakeWarnings rate.Sometimes

	// These end in turn. From then on, responses close their connections; idle
	// connections are closed; and all are.
	retiring, draining, closing context.Context
}

// Serve serves handler until ctx ends, then drains it for a bounded time.
func (l *Listener) Serve(ctx context.Context, handler http.Handler, logger *slog.Logger) error {
	s := &server{Listener: l, handler: handler, logger: logger, retiring: ctx, handshakeWarnings: rate.Sometimes{First: 20, Interval: time.Second}}
	s.seats = newSeats(cmp.Or(l.serving.MaxConnections, defaultMaxConnections()))
	var drain, closeAll context.CancelFunc
	s.draining, drain = context.WithCancel(context.WithoutCancel(ctx))
	s.closing, closeAll = context.WithCancel(context.WithoutCancel(ctx))
	defer closeAll()
	s.http2 = s.startHTTP2()
	go l.reloadCertificate(s.closing, logger)

	failed := make(chan error, 1)
	s.running.Go(func() { failed <- s.accept() })
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		s.retire()
	}

	timeout := cmp.Or(l.serving.DrainTimeout, DefaultDrainTimeout)
	defer time.AfterFunc(timeout, func() {
		logger.Warn("closing connections that did not finish in time", "waited", timeout)
		closeAll()
	}).Stop()
	drain()
	if drainer, ok := handler.(Drainer); ok {
		s.running.Go(drainer.Drain)
	}
	s.http2.stop()
	s.running.Wait()
	return err
}

// retire sends callers elsewhere, and then closes the port.
func (s *server) retire() {
	if retirer, ok := s.handler.(Retirer); ok {
		retirer.Retire()
	}
	delay := s.serving.DrainDelay
	if delay > 0 {
		s.logger.Info("shutting down: /readyz fails, and calls are still taken for a time", "delay", delay)
	}
	time.Sleep(delay)
	_ = s.Close()
	time.Sleep(min(delay, lastCall))
}

func (s *server) accept() error {
	for {
		conn, err := s.socket.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil:
			s.logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		default:
			seat := s.seats.take(s.draining, conn)
			if seat == nil {
				return conn.Close()
			}
			s.running.Go(func() { s.serve(socket.Wrap(conn.(*net.TCPConn)), seat) })
		}
	}
}

func (s *server) serve(tcp *socket.Conn, seat *seat) {
	greeting := context.AfterFunc(s.draining, tcp.Abort)
	conn, isHTTP2, err := s.greet(tcp)
	switch {
	case !greeting() || err != nil:
		tcp.Abort()
	case isHTTP2:
		tcp.Gather(true)
		s.http2.give(conn, seat)
		return
	default:
		s.serveHTTP1(conn, seat, tcp.Abort)
	}
	seat.leave()
}

func (s *server) serveHTTP1(conn net.Conn, seat *seat, abort func()) {
	requests := http1.NewConn(seat.in(context.Background()), conn, s.handler, s.logger)
	if s.retiring.Err() != nil || seat.crowded.Load() {
		requests.Retire()
	}
	defer context.AfterFunc(s.retiring, requests.Retire)()
	defer context.AfterFunc(s.draining, requests.Drain)()
	defer context.AfterFunc(s.closing, abort)()
	requests.Serve()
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
		s.handshakeWarnings.Do(func() { s.logger.Warn("a TLS handshake failed", "from", tcp.RemoteAddr(), "error", err) })
	}
	return secured, secured.ConnectionState().NegotiatedProtocol == "h2", err
}
