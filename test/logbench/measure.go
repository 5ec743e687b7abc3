package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/test/process"
)

const (
	maxSamples = 100
	// commitSpan is the longest that commits are timed for beside other work.
	commitSpan  = 10 * time.Second
	commitPause = 5 * time.Millisecond
)

func printLatencies(name string, times []time.Duration) {
	slices.Sort(times)
	at := func(percent int) float64 { return times[(len(times)-1)*percent/100].Seconds() * 1000 }
	fmt.Printf("| %s | %d | %.1f | %.1f | %.1f |\n", name, len(times), at(50), at(99), at(100))
}

func (b *bench) measureSearches(ctx context.Context) error {
	fmt.Print("\n| First page by | Look-ups | Median ms | p99 ms | Slowest ms |\n| --- | --- | --- | --- | --- |\n")
	for _, search := range []string{"id", "resource", "chain", "subject"} {
		var times []time.Duration
		for i := range min(maxSamples, len(b.samples)) {
			began := time.Now()
			if err := b.search(ctx, search, b.samples[i*len(b.samples)/min(maxSamples, len(b.samples))]); err != nil {
				return fmt.Errorf("search by %s: %w", search, err)
			}
			times = append(times, time.Since(began))
		}
		printLatencies(search, times)
	}
	return nil
}

func (b *bench) search(ctx context.Context, by string, r *waybillv1.Receipt) error {
	if by == "id" {
		_, err := b.receipts.GetReceipt(ctx, &waybillv1.GetReceiptRequest{Id: r.GetId()})
		return err
	}
	filters := map[string]*waybillv1.ReceiptFilter{
		"resource": {Resource: r.GetResource()}, "chain": {Chain: r.GetChainId()}, "subject": {Subject: r.GetSubject().GetSubject()},
	}
	page, err := b.receipts.ListReceipts(ctx, &waybillv1.ListReceiptsRequest{Filter: filters[by]})
	if err == nil && len(page.GetDecisions()) == 0 {
		return errors.New("it found nothing")
	}
	return err
}

// command returns `waybill receipts` with arguments, aimed at the controller.
func (b *bench) command(args ...string) *exec.Cmd {
	return process.Command(b.program, slices.Concat([]string{"receipts"}, args, []string{"--controller", b.url, "--data-dir", b.path("data")})...)
}

func (b *bench) measureEvidence(ctx context.Context) error {
	fmt.Print("\n| Command | Entries a second | Its CPU, µs an entry | Its peak MB |\n| --- | --- | --- | --- |\n")
	if err := measureCommand(ctx, "verify", b.command("verify")); err != nil {
		return err
	}
	if bundle := b.path("log.tar"); b.made <= b.maxBundle {
		defer os.Remove(bundle)
		if err := measureCommand(ctx, "export to a file", b.command("export", "--out", bundle)); err != nil {
			return err
		}
		return measureCommand(ctx, "verify --bundle", b.command("verify", "--bundle", bundle, "--key", b.path("log.key")))
	}

	if err := measureCommand(ctx, "export, discarded", b.command("export", "--out", "-")); err != nil {
		return err
	}
	export, verify := b.command("export", "--out", "-"), b.command("verify", "--bundle", "-", "--key", b.path("log.key"))
	var err error
	if verify.Stdin, err = export.StdoutPipe(); err != nil {
		return err
	}
	if err := export.Start(); err != nil {
		return err
	}
	defer stopCommand(export)
	return measureCommand(ctx, "verify --bundle, piped from a running export", verify)
}

func stopCommand(command *exec.Cmd) {
	_ = command.Process.Signal(syscall.SIGKILL)
	_ = command.Wait()
}

var entryCount = regexp.MustCompile(`(?:verified|exported) (\d+) entries`)

func measureCommand(ctx context.Context, name string, command *exec.Cmd) error {
	var output strings.Builder
	if command.Stderr = &output; !slices.Contains(command.Args, "--out") || !slices.Contains(command.Args, "-") {
		command.Stdout = &output
	}
	began, peak := time.Now(), 0.0
	err := watch(ctx, command, func() error {
		peak = max(peak, peakMegabytes(command.Process.Pid))
		time.Sleep(commitPause)
		return nil
	})
	count := entryCount.FindStringSubmatch(output.String())
	if err != nil || count == nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output.String())
	}
	entries, _ := strconv.ParseFloat(count[1], 64)
	cpu := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	fmt.Printf("| %s | %.0f | %.1f | %.0f |\n", name, entries/time.Since(began).Seconds(), cpu.Seconds()*1e6/entries, peak)
	return nil
}

// watch runs a command, and calls step over and over until it ends. It kills the
// command if a step fails or ctx ends.
func watch(ctx context.Context, command *exec.Cmd, step func() error) error {
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	for {
		if err := cmp.Or(step(), ctx.Err()); err != nil {
			_ = command.Process.Kill()
			return cmp.Or(err, <-ended)
		}
		select {
		case err := <-ended:
			return err
		default:
		}
	}
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakMegabytes returns the most memory that a running process has had resident.
func peakMegabytes(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	found := highWaterMark.FindSubmatch(status)
	if found == nil {
		return 0
	}
	kibibytes, _ := strconv.ParseFloat(string(found[1]), 64)
	return kibibytes * 1024 / 1e6
}

var errLongEnough = errors.New("measured for long enough")

// measureCommits times commits of one call each, alone and beside long reads.
func (b *bench) measureCommits(ctx context.Context) (err error) {
	fmt.Print("\n| Commit of one call | Commits | Median ms | p99 ms | Slowest ms |\n| --- | --- | --- | --- | --- |\n")
	stream, err := b.replica.Commit(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stream.Close()) }()
	for _, beside := range []struct {
		name    string
		command *exec.Cmd
	}{
		{"alone", exec.Command("sleep", "3")},
		{"during an export", b.command("export", "--out", "-")},
		{"during a listing of every call", b.command("list", "--limit", "0", "--actor", agent, "-o", "json")},
	} {
		var times []time.Duration
		stop := time.Now().Add(commitSpan)
		err := watch(ctx, beside.command, func() error {
			time.Sleep(commitPause)
			request, began := b.batch(1), time.Now()
			if err := stream.Send(request); err != nil {
				return err
			}
			err := committed(stream.Receive())
			if times = append(times, time.Since(began)); err == nil && began.After(stop) {
				return errLongEnough
			}
			return err
		})
		if err != nil && !errors.Is(err, errLongEnough) {
			return fmt.Errorf("commit %s: %w", beside.name, err)
		}
		printLatencies(beside.name, times)
	}
	return nil
}
