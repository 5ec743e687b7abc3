// Package listener serves HTTP/1.1 and HTTP/2 on one port, and keeps tokens off
// the network in the clear.
package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	// drainTimeout is how long calls in flight have to finish at shutdown.
	drainTimeout = 10 * time.Second
)

// ErrNeedsTLS is returned for a plain listener that other machines could reach.
var ErrNeedsTLS = errors.New("an address other than loopback needs TLS")

// Config says where to listen.
type Config struct {
	Address           string
	CertFile, KeyFile string
	// BehindTLS states that TLS ends at a proxy in front of this listener.
	BehindTLS bool
}

// A Listener is a bound port.
type Listener struct {
	socket net.Listener
	tls    *tls.Config
}

// Listen binds the port.
func Listen(config Config) (*Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", config.Address)
	if err != nil {
		return nil, err
	}
	var listener Listener
	switch {
	case config.CertFile != "" || config.KeyFile != "":
		certificate, err := tls.LoadX509KeyPair(config.CertFile, config.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("load TLS certificate: %w", err)
		}
		listener.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	case !address.IP.IsLoopback() && !config.BehindTLS:
		return nil, fmt.Errorf("listen on %s: %w", config.Address, ErrNeedsTLS)
	}
	if listener.socket, err = net.ListenTCP("tcp", address); err != nil {
		return nil, err
	}
	return &listener, nil
}

// URL returns the listener's scheme and address.
func (l *Listener) URL() string {
	if l.tls != nil {
		return "https://" + l.socket.Addr().String()
	}
	return "http://" + l.socket.Addr().String()
}

// Close releases a port that will not be served.
func (l *Listener) Close() error {
	return l.socket.Close()
}

// A Drainer is a handler with streams that would otherwise outlast a shutdown.
type Drainer interface {
	// Drain ends the open streams and leaves other calls to finish.
	Drain()
}

// Serve serves handler until ctx ends, then drains it for a bounded time.
func (l *Listener) Serve(ctx context.Context, handler http.Handler, logger *slog.Logger) error {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler:           handler,
		Protocols:         &protocols,
		TLSConfig:         l.tls,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	if drainer, ok := handler.(Drainer); ok {
		server.RegisterOnShutdown(drainer.Drain)
	}

	failed := make(chan error, 1)
	go func() {
		if l.tls != nil {
			failed <- server.ServeTLS(l.socket, "", "")
		} else {
			failed <- server.Serve(l.socket)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(drain) != nil {
		logger.Warn("closing connections that did not finish in time", "waited", drainTimeout)
		_ = server.Close()
	}
	<-failed
	return nil
}
