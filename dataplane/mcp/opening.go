package mcp

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A client may send its session's GET and, without waiting for the answer, a call. A
// server drops what it would have said on a stream that is not yet open, so a replica
// that has the GET lets it go first.

const (
	// headStart is all that a GET gets once it is sent, since a server may keep back its headers.
	headStart = 50 * time.Millisecond
	// maxOpening bounds the wait for a GET that is slow to be decided, or to connect.
	maxOpening = 2 * time.Second
)

// A sessionKey has the owner because a GET is announced before its id's seal is checked.
type sessionKey struct{ owner, sealedID string }

// openings are the GETs on their way upstream, at most one for each session.
type openings struct {
	// count spares a call the look-up while there are none.
	count     atomic.Int64
	bySession sync.Map // sessionKey → *opening
}

type opening struct {
	all   *openings
	key   sessionKey
	once  sync.Once
	ended chan struct{}
	limit *time.Timer
}

func (c *call) sessionKey() sessionKey {
	return sessionKey{c.hop.Caller.Owner(), c.header.Get(sessionHeader)}
}

// announce returns an opening, which must be ended, if the call is a GET that its session should wait for.
func (c *call) announce() *opening {
	if c.r.Method != http.MethodGet || c.header[sessionHeader] == nil {
		return nil
	}
	o := &opening{all: &c.openings, key: c.sessionKey(), ended: make(chan struct{})}
	if _, taken := o.all.bySession.LoadOrStore(o.key, o); taken {
		return nil
	}
	o.all.count.Add(1)
	o.limit = time.AfterFunc(maxOpening, o.release)
	return o
}

func (o *opening) written() { o.limit.Reset(headStart) }

// end does nothing to nil, or a second time.
func (o *opening) end() {
	if o != nil {
		o.limit.Stop()
		o.release()
	}
}

// release lets the session's other requests go.
func (o *opening) release() {
	o.once.Do(func() {
		o.all.bySession.Delete(o.key)
		o.all.count.Add(-1)
		close(o.ended)
	})
}

// awaitOpening comes after the call's own commit. So the two commits overlap, and a
// GET that was read a moment later than the call has been announced too.
func (c *call) awaitOpening(ctx context.Context) {
	if c.openings.count.Load() == 0 || c.r.Method == http.MethodGet {
		return
	}
	if o, found := c.openings.bySession.Load(c.sessionKey()); found {
		select {
		case <-o.(*opening).ended:
		case <-ctx.Done():
		}
	}
}
