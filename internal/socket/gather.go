package socket

import (
	"bufio"
	"context"
	"net"
	"runtime"
	"sync"
	"time"
)

// closeTimeout is how long a peer has to take what is gathered, once its connection is closed.
const closeTimeout = time.Second

var gatherBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

// A gathering holds writes back only until the goroutines that are ready have run, and
// then sends them in one system call. It waits for no timer and no input.
type gathering struct {
	mu sync.Mutex
	on bool
	// held is nil unless a flush is due.
	held *bufio.Writer
}

// Gather turns gathering on or off. It suits a connection that carries many small writes:
// HTTP/2's frames, or a stream's events. A write that fails later closes the connection.
func (c *Conn) Gather(on bool) {
	c.gathering.mu.Lock()
	c.gathering.on = on
	c.gathering.mu.Unlock()
	if !on {
		c.flush()
	}
}

// DialGathering is Dial for HTTP/2.
func DialGathering(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := Dial(ctx, network, address)
	if err == nil {
		conn.(*Conn).Gather(true)
	}
	return conn, err
}

func (c *Conn) Write(p []byte) (int, error) {
	g := &c.gathering
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held == nil && !g.on {
		return c.write(p)
	}
	if g.held == nil {
		g.held = gatherBuffers.Get().(*bufio.Writer)
		g.held.Reset((*direct)(c))
		go func() {
			runtime.Gosched()
			c.flush()
		}()
	}
	return g.held.Write(p)
}

// direct is a Conn that writes at once.
type direct Conn

func (d *direct) Write(p []byte) (int, error) { return (*Conn)(d).write(p) }

func (c *Conn) flush() {
	g := &c.gathering
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held == nil {
		return
	}
	if g.held.Flush() != nil {
		c.Abort()
	}
	g.held.Reset(nil)
	gatherBuffers.Put(g.held)
	g.held = nil
}

// Close sends what is gathered first.
func (c *Conn) Close() error {
	// TLS leaves a deadline that has passed. A new one would not do, since a writer may lift it.
	_ = c.SetWriteDeadline(time.Time{})
	defer time.AfterFunc(closeTimeout, c.Abort).Stop()
	c.flush()
	return c.TCPConn.Close()
}

// Abort closes the connection at once, whatever is being written.
func (c *Conn) Abort() { _ = c.TCPConn.Close() }
