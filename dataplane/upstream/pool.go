package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/waybill-gateway/waybill/internal/socket"
)

// A conn is one HTTP/1.1 connection, used by one call at a time.
type conn struct {
	net.Conn
	tcp    *socket.Conn
	budget io.LimitedReader
	reader *bufio.Reader
	// idleUntil is when the connection, if still in its pool, is closed.
	idleUntil time.Time
}

// abort closes the socket at once, without TLS's farewell, which can block.
func (c *conn) abort() { c.tcp.Abort() }

type origin struct{ scheme, host string }

// A pool holds the idle connections to one origin.
type pool struct {
	address     string
	tls         *tls.Config
	idleTimeout time.Duration

	mu sync.Mutex
	// idle runs from the oldest to the newest.
	idle    []*conn
	reaping bool
}

func (c *Client) poolFor(target *url.URL) *pool {
	key := origin{target.Scheme, target.Host}
	if found, ok := c.pools.Load(key); ok {
		return found.(*pool)
	}
	fresh, port := &pool{idleTimeout: c.idleTimeout}, "80"
	if target.Scheme == "https" {
		fresh.tls, port = c.tls.Clone(), "443"
		fresh.tls.ServerName = target.Hostname()
		fresh.tls.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	fresh.address = net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port))
	found, _ := c.pools.LoadOrStore(key, fresh)
	return found.(*pool)
}

// take returns an idle connection that the upstream has not closed, or a new one.
func (p *pool) take(ctx context.Context) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for c := p.pop(); c != nil; c = p.pop() {
		if c.tcp.Quiet() {
			return c, nil
		}
		c.abort()
	}
	return p.dial(ctx)
}

func (p *pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.idleUntil = time.Now().Add(p.idleTimeout)
	p.idle = append(p.idle, c)
	if !p.reaping {
		p.reaping = true
		time.AfterFunc(p.idleTimeout, p.reap)
	}
}

// reap closes the connections that have idled too long, and returns when the next has.
func (p *pool) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	expired := 0
	for ; expired < len(p.idle) && time.Until(p.idle[expired].idleUntil) <= 0; expired++ {
		p.idle[expired].abort()
	}
	p.idle = slices.Delete(p.idle, 0, expired)
	if p.reaping = len(p.idle) > 0; p.reaping {
		time.AfterFunc(time.Until(p.idle[0].idleUntil), p.reap)
	}
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, socket.ConnectTimeout)
	defer cancel()
	tcp, err := socket.Dial(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: tcp, tcp: tcp.(*socket.Conn)}
	if p.tls != nil {
		secured := tls.Client(tcp, p.tls)
		if c.Conn, err = secured, secured.HandshakeContext(ctx); err != nil {
			c.abort()
			return nil, err
		}
	}
	c.budget.R = c.Conn
	c.reader = bufio.NewReader(&c.budget)
	return c, nil
}
