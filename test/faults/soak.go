package main

import (
	"fmt"
	"slices"
	"strings"
)

const soakSamples = 120

// A gauge is flat if its median in the last quarter of the soak is at most a tenth, and
// some slack, above that in the second. The first quarter is for warming up.
var gauges = []struct {
	metric      string
	unit, slack float64
}{
	{"process_resident_memory_bytes", 1 << 20, 4},
	{"go_goroutines", 1, 10},
	{"process_open_fds", 1, 10},
}

// soak mixes every kind of traffic with a change of configuration each second.
func soak(t *trial) {
	c := t.newCluster(layout{replicas: 1, capped: true})
	c.startLoad(
		func() *call { return c.message("SendStreamingMessage", "m", "") },
		func() *call { return c.message("SendStreamingMessage", "hold", "").leaving() },
		func() *call { return c.tool("do_hold", 0, "0").leaving() },
		func() *call { return c.tool("forbidden", 0, "0").denied() },
		func() *call { return c.tool("do_echo", 0, "0").as("forged").wanting("invalid_token") },
		func() *call { return c.tool("do_echo", 0, `"`+filler()[:64<<10]+`"`) },
		func() *call { return exchange(c.newcomer(c.issuer.URL(), c.issuer)) },
	)
	samples := map[*server][]map[string]float64{}
	seconds := int(t.soak.Seconds())
	t.pace(1, t.soak, func(turn int) {
		c.apply(turnPolicies, turn)
		if turn%max(1, seconds/soakSamples) == 0 {
			for _, s := range c.servers() {
				samples[s] = append(samples[s], s.metrics())
			}
		}
	})
	for s, taken := range samples {
		row := []any{s.name, t.store}
		for _, gauge := range gauges {
			q := quarters(taken, gauge.metric, gauge.unit)
			t.claim(q[1] > 0 && q[3] <= 1.1*q[1]+gauge.slack, "%s of %s is not flat: %.0f", gauge.metric, s.name, q)
			row = append(row, strings.ReplaceAll(strings.Trim(fmt.Sprintf("%.0f", q), "[]"), " ", ", "))
		}
		t.report.add(soakTable, row...)
	}
	c.audit(noFailure)
}

// quarters returns a metric's median in each quarter of the samples.
func quarters(samples []map[string]float64, metric string, unit float64) (medians [4]float64) {
	for i := range medians {
		var values []float64
		for _, sample := range samples[i*len(samples)/4 : (i+1)*len(samples)/4] {
			values = append(values, sample[metric]/unit)
		}
		if slices.Sort(values); len(values) > 0 {
			medians[i] = values[len(values)/2]
		}
	}
	return medians
}
