package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const callers = 16

// traffic is a cluster's callers, and every call that they have made.
type traffic struct {
	client *http.Client
	tokens []string
	// entrances are where the load goes.
	entrances []string
	stopLoad  func()

	lastID atomic.Int64
	// streak counts the calls that went as expected since one did not.
	streak, unavailable atomic.Int64
	mu                  sync.Mutex
	calls               []*call
}

func (c *cluster) openTraffic() {
	c.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	c.stopLoad = func() {}
	c.cleanup(func() { c.stopLoad(); c.client.CloseIdleConnections() })
	for _, replica := range c.replicas {
		c.entrances = append(c.entrances, replica.url)
	}
	for i := range callers {
		c.addCaller(c.entrances[i%len(c.entrances)], c.newcomer(c.issuer.URL(), c.issuer))
	}
}

func (c *cluster) addCaller(base, jwt string) {
	var granted struct {
		Token string `json:"access_token"`
	}
	k := exchange(jwt)
	k.read(c.client.Do(k.request(c.ctx, base)))
	if json.Unmarshal([]byte(k.answer), &granted) != nil || granted.Token == "" {
		c.must(errors.New(k.String()))
	}
	c.tokens = append(c.tokens, granted.Token)
}

func (t *traffic) record(k *call) {
	if k.asExpected() {
		k.answer = k.want
		t.streak.Add(1)
	} else if t.streak.Store(0); k.status == http.StatusServiceUnavailable {
		t.unavailable.Add(1)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, k)
}

// startLoad begins calls at the fixed rate, however long they take, until the audit.
// Half are A2A messages and half MCP tool calls, unless more kinds are given.
func (c *cluster) startLoad(kinds ...func() *call) {
	kinds = append(kinds,
		func() *call { return c.message("SendMessage", "m", "") },
		func() *call { return c.tool("do_echo", 0, "0") },
	)
	ctx, stop := context.WithCancel(c.ctx)
	var running sync.WaitGroup
	c.stopLoad = func() { stop(); running.Wait() }
	running.Go(func() {
		for due := time.Now(); ctx.Err() == nil; time.Sleep(time.Until(due)) {
			running.Go(func() { c.send(c.ctx, pick(c.entrances), pick(kinds)()) })
			due = due.Add(time.Second / time.Duration(c.rate))
		}
	})
	c.awaitFlow()
}

// awaitFlow waits until every server is ready, and a second's calls have gone as expected.
func (c *cluster) awaitFlow() {
	for _, s := range c.servers() {
		s.awaitReady()
	}
	c.streak.Store(0)
	c.await("calls to flow", func() bool { return c.streak.Load() >= int64(c.rate) })
}

func pick[T any](list []T) T { return list[rand.N(len(list))] }
