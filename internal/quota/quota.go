// Package quota shares a server's capacity among callers and upstreams.
//
// There are four pools: calls, streams, the bytes of requests and those of replies.
// One rule divides each: a caller may hold as much as it leaves free, and an upstream
// three times that. So a lone caller gets half of a pool, two get a third each, and
// a newcomer finds room.
package quota

import (
	"cmp"
	"container/list"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/waybill-gateway/waybill/internal/memory"
	"github.com/waybill-gateway/waybill/internal/receipt"
)

// What a Limits' zero values mean.
const (
	DefaultCallsPerCaller   = 2048
	DefaultCallsPerUpstream = 4096
)

// Limits are one server's.
type Limits struct {
	// Memory sizes the pools. The default is the process's limit.
	Memory                           int64
	CallsPerCaller, CallsPerUpstream int64
	// CallerRate is in calls a second, and zero is no limit. CallerBurst defaults to a second's worth.
	CallerRate  float64
	CallerBurst int
}

// A Pool is something that calls hold, and that a server has only so much of.
type Pool int

// The pools.
const (
	Calls Pool = iota
	Streams
	RequestBytes
	ReplyBytes
	Pools // how many there are
)

func (p Pool) String() string {
	return [Pools]string{"calls", "streams", "request_bytes", "reply_bytes"}[p]
}

// upstreamWeight is over 1 so that a caller at its own limit has not brought its upstream to one.
const upstreamWeight = 3

type amounts [Pools]int64

// An account is what one caller or one upstream holds.
type account struct {
	held    amounts
	tickets int
	limiter *rate.Limiter
}

// A Caller is a hash of who calls.
type Caller [16]byte

// A Quota is safe for concurrent use.
type Quota struct {
	limits Limits
	size   amounts

	// mu also covers every Ticket.
	mu        sync.Mutex
	used      amounts
	callers   map[Caller]*account
	upstreams map[string]*account
	// arriving are the strangers whose bodies are being read, oldest first.
	arriving list.List
	// overdrawn is the one ticket whose reply may grow beyond the pool.
	overdrawn *Ticket
	// freed, if anyone waits, is closed when bytes of replies are given back.
	freed chan struct{}
}

// New returns a quota whose pools have room for bodies of maxBodyBytes.
func New(limits Limits, maxBodyBytes int64) *Quota {
	limits.Memory = cmp.Or(limits.Memory, memory.Limit())
	limits.CallsPerCaller = cmp.Or(limits.CallsPerCaller, DefaultCallsPerCaller)
	limits.CallsPerUpstream = cmp.Or(limits.CallsPerUpstream, DefaultCallsPerUpstream)
	limits.CallerBurst = cmp.Or(limits.CallerBurst, int(math.Ceil(min(limits.CallerRate, math.MaxInt32))))
	// A body is held up to three times over while it is edited and written.
	bodies := max(limits.Memory/8, 4*min(maxBodyBytes, math.MaxInt32))
	return &Quota{
		limits:    limits,
		size:      amounts{Calls: limits.Memory / (128 << 10), Streams: limits.Memory / (64 << 10), RequestBytes: bodies, ReplyBytes: bodies},
		callers:   map[Caller]*account{},
		upstreams: map[string]*account{},
	}
}

// Usage returns how much of a pool is held, and its size.
func (q *Quota) Usage(pool Pool) (used, size int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.used[pool], q.size[pool]
}

// Sweep forgets the accounts that a new one would equal. Calls leave them behind, so
// that the next call allocates nothing.
func (q *Quota) Sweep(now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	sweep(q.callers, now)
	sweep(q.upstreams, now)
}

func sweep[Key comparable](accounts map[Key]*account, now time.Time) {
	for key, a := range accounts {
		if a.tickets == 0 && (a.limiter == nil || a.limiter.TokensAt(now) >= float64(a.limiter.Burst())) {
			delete(accounts, key)
		}
	}
}

func open[Key comparable](accounts map[Key]*account, key Key) *account {
	a := accounts[key]
	if a == nil {
		a = new(account)
		accounts[key] = a
	}
	return a
}

// checkRate spends one of a caller's calls, if there is a limit on their rate.
func (q *Quota) checkRate(caller *account, now time.Time) *receipt.Refusal {
	if caller.limiter == nil {
		caller.limiter = rate.NewLimiter(rate.Limit(q.limits.CallerRate), q.limits.CallerBurst)
	}
	if caller.limiter.AllowN(now, 1) {
		return nil
	}
	refusal := receipt.Refuse(receipt.RateLimited, "this caller is over its limit of %g calls a second, so nothing ran; try again", q.limits.CallerRate)
	refusal.RetryAfter = time.Duration((1 - caller.limiter.TokensAt(now)) / q.limits.CallerRate * float64(time.Second))
	return refusal
}

// The refusals of each pool: for a caller's share, an upstream's, and the whole.
var callerFull, upstreamFull, poolFull = refusals(receipt.RateLimited, "this caller"), refusals(receipt.Overloaded, "the upstream"), refusals(receipt.Overloaded, "this server")

func refusals(reason receipt.Reason, who string) (all [Pools]*receipt.Refusal) {
	for pool, what := range [Pools]string{"calls in flight", "open streams", "large requests in flight", "large replies in flight"} {
		all[pool] = receipt.Refuse(reason, "%s has too many %s, so nothing ran; try again", who, what)
	}
	return all
}
