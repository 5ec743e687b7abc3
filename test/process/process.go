// Package process builds the waybill binary and runs it, or any other server, as
// a child process for the end-to-end tests and the benchmark.
package process

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait. It is generous, because no test is timed.
const Patience = time.Minute

// Build builds waybill into dir, with any flags for `go build`, and returns its path.
func Build(dir string, flags ...string) (string, error) {
	path := filepath.Join(dir, "waybill")
	args := slices.Concat([]string{"build", "-o", path}, flags, []string{"github.com/waybill-gateway/waybill/cmd/waybill"})
	output, err := exec.Command("go", args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build waybill: %w\n%s", err, output)
	}
	return path, nil
}

// Command is exec.Command without the user's own Waybill settings, and with no wait
// for a load balancer at shutdown.
func Command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "WAYBILL_") })
	command.Env = append(command.Env, "WAYBILL_DRAIN_DELAY=0s")
	return command
}

// A Process is a started command.
type Process struct {
	command *exec.Cmd
	// err is set before exited is closed.
	exited chan struct{}
	err    error

	mu     sync.Mutex
	output bytes.Buffer
}

// Start starts a command, and keeps whichever of its outputs goes nowhere else.
func Start(command *exec.Cmd) (*Process, error) {
	p := &Process{command: command, exited: make(chan struct{})}
	if command.Stderr = p; command.Stdout == nil {
		command.Stdout = p
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Write adds to the process's output.
func (p *Process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

// Output returns all that the process has printed.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID returns the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Await waits until done reports true, and fails if the process exits first.
func (p *Process) Await(what string, done func() bool) error {
	deadline := time.After(Patience)
	for !done() {
		select {
		case <-p.exited:
			return fmt.Errorf("%s exited (%w) before %s:\n%s", p.command, p.err, what, p.Output())
		case <-deadline:
			return fmt.Errorf("%s: gave up waiting for %s:\n%s", p.command, what, p.Output())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// URL waits for waybill to print where its "controller" or "gateway" listens.
func (p *Process) URL(part string) (url string, err error) {
	line := regexp.MustCompile(part + ` listening on (\S+)\n`)
	err = p.Await("the "+part+"'s address", func() bool {
		if match := line.FindStringSubmatch(p.Output()); match != nil {
			url = match[1]
		}
		return url != ""
	})
	return url, err
}

// Stop sends a signal, waits for the process to exit, and returns how it did.
func (p *Process) Stop(signal syscall.Signal) error {
	_ = p.command.Process.Signal(signal)
	defer time.AfterFunc(Patience, func() { _ = p.command.Process.Kill() }).Stop()
	<-p.exited
	return p.err
}
