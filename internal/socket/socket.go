// Package socket makes the TCP connections that calls cross cheap to use.
package socket

import (
	"context"
	"net"
	"syscall"
	"time"
)

// ConnectTimeout bounds Dial.
const ConnectTimeout = 10 * time.Second

// A Conn is a TCP connection for one reader and one writer at a time.
type Conn struct {
	*net.TCPConn
	raw syscall.RawConn
	transfers
	gathering gathering
}

// Wrap takes over a connection.
func Wrap(tcp *net.TCPConn) *Conn {
	raw, _ := tcp.SyscallConn() // It fails only for a nil connection.
	c := &Conn{TCPConn: tcp, raw: raw}
	c.prepare()
	return c
}

// Dial connects to a TCP address, and returns a *Conn. It suits http.Transport.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: ConnectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return Wrap(conn.(*net.TCPConn)), nil
}
