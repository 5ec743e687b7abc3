package main

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/internal/receipt"
)

const (
	maxBody = 16 << 20
	// finished is in the last of every answer.
	finished = "TASK_STATE_COMPLETED"

	card       = `{"name":"echo","capabilities":{"streaming":true},"supportedInterfaces":[{"url":"http://%s/echo","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`
	taskReply  = `{"jsonrpc":"2.0","id":%d,"result":{"task":{"id":"task-%[1]d","contextId":"context-%[1]d","status":{"state":%q}}}}`
	taskUpdate = `{"jsonrpc":"2.0","id":%d,"result":{"statusUpdate":{"taskId":"task-%[1]d","contextId":"context-%[1]d","status":{"state":%q}}}}`
	toolReply  = `{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":"`
)

var filler = sync.OnceValue(func() string { return strings.Repeat("x", 2*maxBody+1) })

// An upstream is an A2A agent and an MCP server that remembers every call it gets.
type upstream struct {
	*httptest.Server
	// holding counts the calls that it will never finish.
	holding atomic.Int64

	mu sync.Mutex
	// seen has the receipt ids that came with each JSON-RPC id.
	seen map[int64][]string
}

func (t *trial) newUpstream() *upstream {
	u := &upstream{seen: map[int64][]string{}}
	u.Server = httptest.NewServer(u)
	t.cleanup(u.Close)
	return u
}

func (u *upstream) seenSoFar() map[int64][]string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return maps.Clone(u.seen)
}

// ServeHTTP counts a call as soon as it has read the start of it, which says what to do.
func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodGet {
		fmt.Fprintf(w, card, r.Host)
		return
	}
	start, _ := io.ReadAll(io.LimitReader(r.Body, 200))
	asks := func(text string) bool { return strings.Contains(string(start), text) }
	var id int64
	_, _ = fmt.Sscanf(string(start), `{"jsonrpc":"2.0","id":%d`, &id)
	u.mu.Lock()
	u.seen[id] = append(u.seen[id], r.Header.Get(receipt.IDHeader))
	u.mu.Unlock()
	_, _ = io.Copy(io.Discard, r.Body)

	// A call takes a while, so that a fault finds some in flight.
	work := func() { time.Sleep(rand.N(40 * time.Millisecond)) }
	event := func(format, state string) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: "+format+"\n\n", id, state)
		w.(http.Flusher).Flush()
	}
	switch {
	case asks("hold"):
		if asks("SendStreamingMessage") {
			event(taskReply, "TASK_STATE_WORKING")
		}
		u.holding.Add(1)
		<-r.Context().Done()
		u.holding.Add(-1)
	case asks("SendStreamingMessage"):
		event(taskReply, "TASK_STATE_WORKING")
		for _, state := range []string{"TASK_STATE_WORKING", "TASK_STATE_WORKING", finished} {
			work()
			event(taskUpdate, state)
		}
	case asks("SendMessage"):
		work()
		fmt.Fprintf(w, taskReply, id, finished)
	case asks("do_largest"):
		answerTool(w, id, maxBody-1024, asks("_event"))
	case asks("do_too_large"):
		answerTool(w, id, maxBody, asks("_event"))
	default:
		work()
		answerTool(w, id, 0, false)
	}
}

func answerTool(w http.ResponseWriter, id int64, padding int, asEvent bool) {
	if asEvent {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: ")
	}
	fmt.Fprintf(w, toolReply, id)
	_, _ = io.WriteString(w, filler()[:padding])
	fmt.Fprint(w, finished+`"}]}}`+"\n\n")
}
