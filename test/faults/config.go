package main

import (
	"sync"
	"time"
)

const changesPerSecond = 20

// Each change closes one more turn at one tool and opens one more at another, for good.
// So a call's right outcome is known however many changes overtake it.
const turnPolicies = `
{kind: Policy, name: closing, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: tools, names: [closing]}, when: "arguments.turn > %d"}
---
{kind: Policy, name: opening, effect: allow, subject: {any: true}, actor: {any: true}, target: {accessType: tool, server: tools, names: [opening]}, when: "arguments.turn <= %[1]d"}`

// configChurn follows each change at once with two calls that the version before would decide otherwise.
func configChurn(t *trial) {
	c := t.newCluster(layout{})
	c.startLoad()
	var probes sync.WaitGroup
	defer probes.Wait()
	began, first := time.Now(), c.version.Load()
	t.pace(changesPerSecond, t.churn, func(turn int) {
		c.apply(turnPolicies, turn)
		probes.Go(func() { c.send(t.ctx, pick(c.entrances), c.tool("closing", turn, "0").denied()) })
		probes.Go(func() { c.send(t.ctx, pick(c.entrances), c.tool("opening", turn, "0")) })
	})
	changes := c.version.Load() - first
	rate := float64(changes) / time.Since(began).Seconds()
	t.note("%d changes, at %.1f a second", changes, rate)
	t.claim(rate > 0.95*changesPerSecond, "only %.1f changes a second were made", rate)
	probes.Wait()
	// Then changes follow each other as fast as they can be made.
	began, first = time.Now(), c.version.Load()
	for turn := 0; time.Since(began) < t.outage; turn++ {
		c.apply(turnPolicies, turn)
	}
	t.note("Then %d changes back to back in %s", c.version.Load()-first, short(time.Since(began)))
	c.audit(noFailure)
}
