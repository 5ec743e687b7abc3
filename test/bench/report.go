package main

import (
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

func report(out io.Writer, s settings, results []result) {
	tools := []string{runtime.Version()}
	for _, p := range peers {
		text, _ := exec.Command(p.program, p.versionFlag).CombinedOutput()
		tools = append(tools, fmt.Sprintf("%s %s", p.name, regexp.MustCompile(`\d+(\.\d+)+`).Find(text)))
	}
	fmt.Fprintf(out, "%s; %s. Medians of %d rounds.\n", procField("/proc/cpuinfo", "model name"), strings.Join(tools, ", "), s.rounds)

	var proxies, calls, idle, tasks [][]string
	var total int
	for _, r := range results {
		total += r.calls
		for _, t := range r.timings {
			tasks = append(tasks, []string{r.name, t.name, fmt.Sprintf("%.2f", t.median.Seconds()*1e3), fmt.Sprintf("%.2f", t.slowest.Seconds()*1e3)})
		}
		if waybill := r.series[0]; r.idle > 0 {
			each := (waybill.peakBytes - waybill.firstBytes) / float64(r.idle) / 1e3
			idle = append(idle, []string{r.name, fmt.Sprint(r.idle), megabytes(waybill.firstBytes), megabytes(waybill.peakBytes), fmt.Sprintf("%.0f", each)})
			continue
		}
		calls = append(calls, r.row())
		if r.rests {
			proxies = append(proxies, r.proxyRows()...)
		}
	}
	table(out, proxies, "Proxy", "CPU µs", "Calls/s", "p50 ms", "p99 ms", "Peak MB", "Idle MB", "Of that, own")
	table(out, calls, "Scenario", "Replica µs", "Controller µs", "Against HAProxy", "With controller", "Against Envoy", "Calls/s", "p50 ms", "p99 ms", "Peak MB")
	table(out, idle, "Scenario", "Streams", "Replica MB before", "With streams", "KB per stream")
	table(out, tasks, "Scenario", "Task", "Median ms", "Slowest ms")
	fmt.Fprintf(out, "\nEvery call above got the right answer, and each of Waybill's %d has its receipt.\n", total)
}

// row sums up Waybill's part in a scenario.
func (r result) row() []string {
	s := r.series[0]
	together := func(n int, played round) float64 { return proxyMicros(n, played) + controllerMicros(n, played) }
	return append([]string{
		r.name, s.cell("%.0f", proxyMicros), s.cell("%.0f", controllerMicros),
		r.ratio("HAProxy", proxyMicros), r.ratio("HAProxy", together), r.ratio("Envoy", proxyMicros),
	}, s.serviceCells()...)
}

func (r result) proxyRows() (rows [][]string) {
	for _, s := range r.series {
		rows = append(rows, slices.Concat([]string{s.proxy, s.cell("%.0f", proxyMicros)}, s.serviceCells(), []string{megabytes(s.restBytes), megabytes(s.ownBytes)}))
	}
	return rows
}

// ratio compares Waybill's calls per CPU-second with a peer's within each round, so
// that drift cancels out.
func (r result) ratio(peer string, micros func(int, round) float64) string {
	other := slices.IndexFunc(r.series, func(s series) bool { return s.proxy == peer })
	if other < 0 {
		return ""
	}
	return r.series[0].cell("%.2fx", func(n int, played round) float64 {
		return proxyMicros(n, r.series[other].rounds[n]) / micros(n, played)
	})
}

func (s series) serviceCells() []string {
	return []string{
		s.cell("%.0f", func(_ int, r round) float64 { return float64(r.calls) / r.elapsed.Seconds() }),
		s.cell("%.2f", func(_ int, r round) float64 { return r.p50.Seconds() * 1e3 }),
		s.cell("%.2f", func(_ int, r round) float64 { return r.p99.Seconds() * 1e3 }),
		megabytes(s.peakBytes),
	}
}

func (s series) cell(format string, figure func(int, round) float64) string {
	return fmt.Sprintf(format, s.median(figure))
}

func proxyMicros(_ int, r round) float64      { return r.perCall(r.proxyCPU) }
func controllerMicros(_ int, r round) float64 { return r.perCall(r.controllerCPU) }

// perCall returns cpu in microseconds for each call of the round.
func (r round) perCall(cpu time.Duration) float64 {
	return cpu.Seconds() * 1e6 / float64(r.calls)
}

func megabytes(bytes float64) string {
	return fmt.Sprintf("%.0f", bytes/1e6)
}

func table(out io.Writer, rows [][]string, headings ...string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintln(out)
	for _, row := range slices.Concat([][]string{headings, slices.Repeat([]string{"---"}, len(headings))}, rows) {
		fmt.Fprintln(out, "|", strings.Join(row, " | "), "|")
	}
}
