// Package listener serves HTTP/1.1 and HTTP/2 on one port, and keeps tokens off
// the network in the clear.
package listener

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// ErrNeedsTLS is returned for a plain listener that other machines could reach.
var ErrNeedsTLS = errors.New("an address other than loopback needs TLS")

// Config says where to listen.
type Config struct {
	Address string
	// CertFile and KeyFile hold a PEM pair, which is reloaded when they change.
	CertFile, KeyFile string
	// BehindTLS states that TLS ends at a proxy in front of this listener.
	BehindTLS bool
	Serving
}

// A Listener is a bound port.
type Listener struct {
	socket  net.Listener
	serving Serving
	// These are nil without TLS.
	tls         *tls.Config
	certificate *certificate
}

// Listen binds the port.
func Listen(config Config) (*Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", config.Address)
	if err != nil {
		return nil, err
	}
	listener := Listener{serving: config.Serving}
	switch {
	case config.CertFile != "" || config.KeyFile != "":
		listener.certificate = &certificate{certFile: config.CertFile, keyFile: config.KeyFile}
		if _, err := listener.certificate.load(); err != nil {
			return nil, fmt.Errorf("load TLS certificate: %w", err)
		}
		listener.tls = &tls.Config{GetCertificate: listener.certificate.get, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}}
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
