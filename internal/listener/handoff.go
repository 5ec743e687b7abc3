package listener

import (
	"net"
	"sync"

	"github.com/waybill-gateway/waybill/internal/socket"
)

// http2Method begins HTTP/2's preface, and no HTTP/1 request.
const http2Method = "PRI "

// replayed is a connection whose first bytes have been looked at.
type replayed struct {
	*socket.Conn
	first []byte
}

func (r *replayed) Read(p []byte) (int, error) {
	if len(r.first) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.first)
	r.first = r.first[n:]
	return n, nil
}

// A handOff is a net.Listener of connections that were accepted elsewhere.
type handOff struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newHandOff(address net.Addr) *handOff {
	return &handOff{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handOff) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		_ = conn.Close()
	}
}

func (h *handOff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handOff) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (h *handOff) Addr() net.Addr { return h.address }
