// Package relay is a TCP link on loopback that a test can cut or stall.
package relay

import (
	"net"
	"sync"
)

// A Relay passes connections on to one address.
type Relay struct {
	port    net.Listener
	workers sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	state   state
	conns   map[net.Conn]bool
}

type state int

const (
	passing state = iota
	stalled
	cut
)

// Start returns a relay to a host and port.
func Start(to string) (*Relay, error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{port: port, conns: map[net.Conn]bool{}}
	r.changed.L = &r.mu
	r.workers.Go(func() {
		for {
			near, err := port.Accept()
			if err != nil {
				return
			}
			r.workers.Go(func() { r.join(near, to) })
		}
	})
	return r, nil
}

// Address returns the host and port to connect to.
func (r *Relay) Address() string { return r.port.Addr().String() }

// Stall keeps connections open and takes new ones, but passes nothing on, not even a close.
func (r *Relay) Stall() { r.become(stalled) }

// Cut closes every connection, and each new one.
func (r *Relay) Cut() { r.become(cut) }

// Mend ends a stall or a cut. What a stall held back arrives late.
func (r *Relay) Mend() { r.become(passing) }

// Close ends the relay.
func (r *Relay) Close() {
	_ = r.port.Close()
	r.Cut()
	r.workers.Wait()
}

func (r *Relay) become(next state) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state = next; next == cut {
		for conn := range r.conns {
			_ = conn.Close()
		}
	}
	r.changed.Broadcast()
}

// open waits out a stall, and reports whether the link then works.
func (r *Relay) open() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.state == stalled {
		r.changed.Wait()
	}
	return r.state == passing
}

func (r *Relay) join(near net.Conn, to string) {
	defer near.Close()
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer far.Close()
	r.mu.Lock()
	r.conns[near], r.conns[far] = true, true
	r.mu.Unlock()
	if r.open() {
		r.workers.Go(func() { r.pass(near, far) })
		r.pass(far, near)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.conns, near)
	delete(r.conns, far)
}

func (r *Relay) pass(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if !r.open() || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
