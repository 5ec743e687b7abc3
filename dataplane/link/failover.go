package link

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
)

const (
	// patience is how long one of several controllers may keep silent before the next is
	// tried. It must outlast a heartbeat, and the time for which one stalled controller can
	// block the others. Yet a call, which waits 5 s, must have time to reach a third.
	patience = 2 * time.Second
	// maxDoublings bounds how patience grows while every controller is slower than it.
	maxDoublings = 3

	// anyController is the base URL of requests until Do gives them a real one.
	anyController = "http://controller"
)

var errSilent = errors.New("the controller kept silent for too long")

// controllers is an HTTP client for whichever controller is current. Any of them
// serves anything, so a stream that works is left where it is when that changes.
type controllers struct {
	client  *http.Client
	urls    []string
	current atomic.Int32
}

// Do implements connecthttp.HTTPClient.
func (c *controllers) Do(request *http.Request) (*http.Response, error) {
	index, pinned := request.Context().Value(controllerKey{}).(int32)
	if !pinned {
		index = c.current.Load()
	}
	address, err := url.Parse(c.urls[index] + request.URL.RequestURI())
	if err != nil {
		return nil, err
	}
	request = request.WithContext(request.Context())
	request.URL, request.Host = address, ""
	return c.client.Do(request)
}

type controllerKey struct{}

// An errand is one stream or question, through all of its attempts.
type errand struct {
	*controllers
	// url is that of the last controller tried.
	url string
	// allowance is added to patience, for a question that makes the controller wait for someone else.
	allowance time.Duration
	// silences counts the attempts that were given up since the last answer.
	silences int
	// watchdog gives the attempt up. It is nil where there is nowhere else to go.
	watchdog *time.Timer
	// onAnswer tells a stream's supervisor that it works.
	onAnswer func()
}

// attempt runs do against the current controller. If that fails or keeps silent,
// the next one becomes current.
func (e *errand) attempt(ctx context.Context, do func(context.Context) error) error {
	index := e.current.Load()
	e.url = e.urls[index]
	attempt, cancel := context.WithCancelCause(context.WithValue(ctx, controllerKey{}, index))
	defer cancel(nil)
	if len(e.urls) > 1 {
		e.watchdog = time.AfterFunc(patience, func() { cancel(errSilent) })
		defer e.watchdog.Stop()
	}
	e.expect()
	err := do(attempt)
	if settled(err) || ctx.Err() != nil {
		return err
	}
	e.current.CompareAndSwap(index, (index+1)%int32(len(e.urls)))
	if errors.Is(context.Cause(attempt), errSilent) {
		e.silences++
		return connect.NewError(connect.CodeDeadlineExceeded, errSilent.Error()).WithCause(errSilent)
	}
	return err
}

// settled reports whether an outcome is an answer, which asking again would not change.
func settled(err error) bool { return err == nil || connect.CodeOf(err) == connect.CodeNotFound }

// superseded reports whether another controller has become current since the attempt began.
func (e *errand) superseded() bool { return e.urls[e.current.Load()] != e.url }

// expect starts the wait for an answer. An attempt begins with one.
func (e *errand) expect() {
	if e.watchdog != nil {
		e.watchdog.Reset(e.allowance + patience<<min(e.silences/len(e.urls), maxDoublings))
	}
}

// rest ends the wait, for as long as the controller owes nothing.
func (e *errand) rest() {
	if e.watchdog != nil {
		e.watchdog.Stop()
	}
}

// answered notes that the controller has done what it was asked.
func (e *errand) answered() {
	e.silences = 0
	e.onAnswer()
}
