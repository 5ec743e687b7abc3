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

	var timed, idle, tasks [][]string
	var calls int
	for _, r := range results {
		calls += r.calls
		for _, t := range r.timings {
			tasks = append(tasks, []string{r.name, t.name, fmt.Sprintf("%.2f", t.median.Seconds()*1e3), fmt.Sprintf("%.2f", t.slowest.Seconds()*1e3)})
		}
		if waybill := r.series[0]; r.idle > 0 {
			each := (waybill.peakBytes - waybill.firstBytes) / float64(r.idle) / 1e3
			idle = append(idle, []string{r.name, fmt.Sprint(r.idle), megabytes(waybill.firstBytes), megabytes(waybill.peakBytes), fmt.Sprintf("%.0f", each)})
		} else {
			timed = append(timed, timedRows(r)...)
		}
	}
	table(out, timed, "Scenario", "Proxy", "CPU µs per call", "Controller µs", "Against "+yardstick, "With controller",
		"Calls/s", "p50 ms", "p99 ms", "Idle MB", "Peak MB", "Controller MB")
	table(out, idle, "Scenario", "Streams", "Replica MB before", "With streams", "KB per stream")
	table(out, tasks, "Scenario", "Task", "Median ms", "Slowest ms")
	fmt.Fprintf(out, "\nEvery call above got the right answer, and each of Waybill's %d has its receipt.\n", calls)
}

func timedRows(r result) (rows [][]string) {
	compared := slices.IndexFunc(r.series, func(s series) bool { return s.proxy == yardstick })
	for _, s := range r.series {
		cell := func(format string, figure func(int, round) float64) string {
			return fmt.Sprintf(format, s.median(figure))
		}
		// ratio compares calls per CPU-second within each round, so that drift cancels out.
		ratio := func(cpu func(round) time.Duration) string {
			if compared < 0 {
				return ""
			}
			return cell("%.2fx", func(n int, played round) float64 {
				other := r.series[compared].rounds[n]
				return other.perCall(other.proxyCPU) / played.perCall(cpu(played))
			})
		}
		var controllerCPU, together, controllerMemory, idleMemory string
		if r.rests {
			idleMemory = megabytes(s.restBytes)
		}
		if s.controllerBytes > 0 {
			controllerCPU = cell("%.0f", controllerMicros)
			together = ratio(func(r round) time.Duration { return r.proxyCPU + r.controllerCPU })
			controllerMemory = megabytes(s.controllerBytes)
		}
		rows = append(rows, []string{
			r.name, s.proxy,
			cell("%.0f", proxyMicros), controllerCPU,
			ratio(func(r round) time.Duration { return r.proxyCPU }), together,
			cell("%.0f", func(_ int, r round) float64 { return float64(r.calls) / r.elapsed.Seconds() }),
			cell("%.2f", func(_ int, r round) float64 { return r.p50.Seconds() * 1e3 }),
			cell("%.2f", func(_ int, r round) float64 { return r.p99.Seconds() * 1e3 }),
			idleMemory, megabytes(s.peakBytes), controllerMemory,
		})
	}
	return rows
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
