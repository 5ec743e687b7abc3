package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-gateway/waybill/test/process"
)

// restTime is long enough for a server to notice that the load is over.
const restTime = 11 * time.Second

// A result is what one scenario measured.
type result struct {
	scenario
	// series starts with Waybill's.
	series []series
	// calls went through Waybill, and each has its receipt.
	calls   int
	timings []timing
}

// A series is one proxy's rounds.
type series struct {
	proxy  string
	rounds []round
	// The proxy's resident bytes before the first call and at most.
	firstBytes, peakBytes float64
	// restBytes are those that it keeps once the load is over. Of them, ownBytes are not
	// pages of its program's file, which the system can drop and share.
	restBytes, ownBytes float64
}

// median returns that of a figure over the rounds. The figure is given the round's number too.
func (s series) median(figure func(int, round) float64) float64 {
	values := make([]float64, len(s.rounds))
	for n, played := range s.rounds {
		values[n] = figure(n, played)
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// A round is one stretch of load on one proxy.
type round struct {
	calls                   int
	elapsed, p50, p99       time.Duration
	proxyCPU, controllerCPU time.Duration
}

func measure(ctx context.Context, settings settings, c scenario) (result, error) {
	s := &stage{settings: settings, scenario: c}
	defer s.close()
	if err := s.start(ctx); err != nil {
		return result{}, err
	}
	r := result{scenario: c, series: make([]series, len(s.proxies))}
	var err error
	for i, p := range s.proxies {
		r.series[i].proxy = p.name
		if r.series[i].firstBytes, err = memory(p.process, "VmRSS"); err != nil {
			return result{}, err
		}
	}
	if c.prepare != nil {
		if err := c.prepare(s, ctx); err != nil {
			return result{}, err
		}
	}
	began := time.Now()
	s.upstream.calls.Store(0)
	err = s.profile(func() error {
		if c.idle == 0 {
			return s.playRounds(ctx, &r)
		}
		r.calls = c.idle
		return s.holdStreams(ctx)
	})
	if err != nil {
		return result{}, err
	}
	if c.rests {
		time.Sleep(restTime)
	}
	for i, p := range s.proxies {
		rest, restErr := memory(p.process, "VmRSS")
		own, ownErr := memory(p.process, "RssAnon")
		peak, peakErr := memory(p.process, "VmHWM")
		r.series[i].restBytes, r.series[i].ownBytes, r.series[i].peakBytes = rest, own, peak
		err = errors.Join(err, restErr, ownErr, peakErr)
	}
	if err = errors.Join(err, s.checkReceipts(ctx, began, r.calls)); err == nil && c.afterwards != nil {
		r.timings, err = c.afterwards(s, ctx)
	}
	return r, err
}

// playRounds warms each proxy up, then takes them in turn, each round starting
// with another, so that a machine that drifts favours none.
func (s *stage) playRounds(ctx context.Context, r *result) error {
	length := s.duration * cmp.Or(s.length, 1)
	var forwarded int64
	for n := 0; n <= s.rounds; n++ {
		if s.strangers {
			if err := s.beginChains(ctx, strangersPerRound); err != nil {
				return err
			}
		}
		for turn := range s.proxies {
			i := (n + turn) % len(s.proxies)
			// The warm-up is short, but takes in every caller.
			duration, least := length, int64(1)
			if s.strangers {
				duration, least = 0, strangersPerRound
			} else if n == 0 {
				duration, least = length/4, int64(min(callers, callers*mebibyte/len(s.body)))
			}
			played, err := s.play(ctx, s.proxies[i], duration, least)
			if err != nil {
				return fmt.Errorf("%s: %w\n%s", s.proxies[i].name, err, s.proxies[i].process.Output())
			}
			if n > 0 {
				r.series[i].rounds = append(r.series[i].rounds, played)
			}
			if i == 0 {
				r.calls += played.calls
			}
			if !s.denied {
				forwarded += int64(played.calls)
			}
		}
	}
	if seen := s.upstream.calls.Load(); seen != forwarded {
		return fmt.Errorf("the upstream saw %d calls, not %d", seen, forwarded)
	}
	return nil
}

// play keeps every connection busy until duration has passed and at least so many
// calls have begun. It lets the last ones finish, so that the count is exact.
func (s *stage) play(ctx context.Context, p proxy, duration time.Duration, least int64) (round, error) {
	ctx, cancel := context.WithTimeout(ctx, duration+process.Patience)
	defer cancel()
	open := make([]*connection, cmp.Or(s.connections, connections))
	for i := range open {
		var err error
		if open[i], err = s.dial(p.address); err != nil {
			return round{}, err
		}
		defer open[i].close()
	}
	proxyBefore, controllerBefore, err := p.settledCPU()
	if err != nil {
		return round{}, err
	}

	var begun atomic.Int64
	latencies, start := make([][]time.Duration, len(open)), time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for i, c := range open {
		group.Go(func() error {
			for sent := time.Now(); ctx.Err() == nil && (sent.Sub(start) < duration || begun.Load() < least); sent = time.Now() {
				if err := c.call(ctx, int(begun.Add(1))%len(s.tokens)); err != nil {
					return err
				}
				latencies[i] = append(latencies[i], time.Since(sent))
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return round{}, err
	}
	elapsed := time.Since(start)
	proxyAfter, controllerAfter, err := p.settledCPU()

	all := slices.Concat(latencies...)
	slices.Sort(all)
	return round{
		calls: len(all), elapsed: elapsed, p50: all[len(all)/2], p99: all[len(all)*99/100],
		proxyCPU: proxyAfter - proxyBefore, controllerCPU: controllerAfter - controllerBefore,
	}, err
}

// settledCPU returns the CPU time of a proxy and its controller once both are
// quiet, so that work done behind the calls, such as indexing, is counted too.
func (p proxy) settledCPU() (proxy, controller time.Duration, err error) {
	const interval, quiet = 30 * time.Millisecond, time.Millisecond
	for start := time.Now(); time.Since(start) < process.Patience; time.Sleep(interval) {
		before := proxy + controller
		if proxy, err = cpuTime(p.process.PID()); err != nil {
			return 0, 0, err
		}
		if controller, err = cpuTime(p.backing()...); err != nil || (before > 0 && proxy+controller-before < quiet) {
			return proxy, controller, err
		}
	}
	return 0, 0, errors.New("it stays busy with no calls")
}

// holdStreams opens the scenario's streams, which stay open until the stage closes.
func (s *stage) holdStreams(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(connections)
	for i := 0; i < s.idle && ctx.Err() == nil; i++ {
		c, err := s.dial(s.proxies[0].address)
		if err != nil {
			return errors.Join(err, group.Wait())
		}
		s.cleanups = append(s.cleanups, c.close)
		group.Go(func() error { return c.open(ctx, i%callers) })
	}
	return group.Wait()
}
