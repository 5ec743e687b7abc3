// Bench measures the real binaries beside HAProxy, Envoy and nginx, on the same requests
// in one run, and prints Markdown. docs/performance.md gives the method.
//
//	go run ./test/bench
//	go run ./test/bench -run '^send$' -rounds 5 -duration 5s
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// settings are the same for every scenario of a run.
type settings struct {
	rounds             int
	duration           time.Duration
	proxyCPU, otherCPU int
	binary, dir        string
	// profiles is the folder for CPU profiles, or empty for none.
	profiles string
	// chart is the file for a chart of the first scenario, or empty for none.
	chart string
}

func main() {
	log.SetFlags(0)
	var s settings
	only := flag.String("run", "", "run only the scenarios that match this `regexp`")
	list := flag.Bool("list", false, "list the scenarios, and run none")
	flag.IntVar(&s.rounds, "rounds", 3, "how many times each proxy is measured")
	flag.DurationVar(&s.duration, "duration", 800*time.Millisecond, "the length of a round; the main case's is four times this")
	flag.IntVar(&s.proxyCPU, "proxy-cpu", 0, "the core for the proxy")
	flag.IntVar(&s.otherCPU, "other-cpu", 1, "the core for the callers, the upstream and the controller")
	flag.StringVar(&s.binary, "waybill", "", "a `binary` to measure in place of one built from this tree")
	flag.StringVar(&s.profiles, "profile", "", "write CPU profiles of the replica and the controller to this `folder`")
	flag.StringVar(&s.chart, "chart", "", "draw the first scenario in this SVG `file`")
	flag.Parse()

	pattern, err := regexp.Compile(*only)
	if err != nil {
		log.Fatal(err)
	}
	chosen := slices.DeleteFunc(scenarios(), func(c scenario) bool { return !pattern.MatchString(c.name) })
	chosenGuards := slices.DeleteFunc(slices.Clone(guards), func(g guard) bool { return !pattern.MatchString(g.name) })
	switch {
	case len(chosen)+len(chosenGuards) == 0 || flag.NArg() > 0:
		log.Fatal("choose scenarios with -run; -list shows them")
	case s.rounds < 1 || s.duration <= 0:
		log.Fatal("-rounds and -duration must be positive")
	case s.profiles != "" && s.binary != "":
		log.Fatal("-profile needs a build of its own, so it cannot go with -waybill")
	case *list:
		for _, c := range chosen {
			fmt.Printf("%-24s %s\n", c.name, c.about)
		}
		for _, g := range chosenGuards {
			fmt.Printf("%-24s %s\n", g.name, "one check by that SDK's guard")
		}
	default:
		// The guards go first, because run pins this process and all that it starts.
		if err := errors.Join(reportGuards(context.Background(), os.Stdout, chosenGuards), run(s, chosen)); err != nil {
			log.Fatal(err)
		}
	}
}

// run goes on after a scenario fails, and reports the others.
func run(s settings, chosen []scenario) (err error) {
	if len(chosen) == 0 {
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.dir, err = os.MkdirTemp("", "waybill-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	if s.binary == "" {
		log.Print("building waybill")
		if s.binary, err = build(s); err != nil {
			return err
		}
	}
	// This process is the callers and the upstream.
	if output, err := exec.Command("taskset", "-apc", strconv.Itoa(s.otherCPU), strconv.Itoa(os.Getpid())).CombinedOutput(); err != nil {
		return fmt.Errorf("pin to core %d: %w\n%s", s.otherCPU, err, output)
	}
	runtime.GOMAXPROCS(1)

	var results []result
	var failures []error
	for i, c := range chosen {
		if ctx.Err() != nil {
			break
		}
		log.Printf("%d/%d %s", i+1, len(chosen), c.name)
		if measured, err := measure(ctx, s, c); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
		} else {
			results = append(results, measured)
		}
	}
	report(os.Stdout, s, results)
	if s.chart != "" && len(results) > 0 {
		failures = append(failures, writeChart(s.chart, results[0]))
	}
	return errors.Join(append(failures, ctx.Err())...)
}
