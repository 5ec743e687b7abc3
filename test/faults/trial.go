package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill-gateway/waybill/test/process"
)

// A trial is one scenario on one store. Like a testing.T, it ends at a failed must.
type trial struct {
	settings
	ctx         context.Context
	name, store string
	report      *report
	failed      atomic.Bool
	cleanups    []func()
}

func (t *trial) run(scenario func(*trial)) {
	began, done := time.Now(), make(chan struct{})
	go func() {
		defer close(done)
		t.dir = t.folder(t.dir)
		scenario(t)
	}()
	<-done
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	log.Printf("%s on %s: failed=%t after %s", t.name, t.store, t.failed.Load(), short(time.Since(began)))
}

func (t *trial) cleanup(do func()) { t.cleanups = append(t.cleanups, do) }

func (t *trial) folder(parent string) string {
	dir, err := os.MkdirTemp(parent, "")
	t.must(err)
	t.must(os.Chmod(dir, 0o711))
	return dir
}

// claim fails the trial unless something holds, and goes on.
func (t *trial) claim(holds bool, otherwise string, args ...any) {
	if !holds {
		text := fmt.Sprintf(otherwise, args...)
		log.Printf("%s on %s: %s", t.name, t.store, text)
		firstLine, _, _ := strings.Cut(text, "\n")
		t.report.add(failures, t.name, t.store, firstLine)
		t.failed.Store(true)
	}
}

func (t *trial) must(err error) {
	if t.claim(err == nil, "%v", err); err != nil {
		runtime.Goexit()
	}
}

func (t *trial) note(format string, args ...any) {
	t.report.add(notes, t.name, t.store, fmt.Sprintf(format, args...))
}

func (t *trial) sleep(wait time.Duration) {
	select {
	case <-time.After(wait):
	case <-t.ctx.Done():
		t.must(t.ctx.Err())
	}
}

// await waits until done reports true, and returns how long that took.
func (t *trial) await(what string, done func() bool) time.Duration {
	began := time.Now()
	for ; !done(); t.sleep(20 * time.Millisecond) {
		if time.Since(began) > process.Patience {
			t.must(fmt.Errorf("gave up waiting for %s", what))
		}
	}
	return time.Since(began)
}

// pace calls do so many times a second for a while, catching up if it falls behind.
func (t *trial) pace(perSecond float64, lasting time.Duration, do func(turn int)) {
	began := time.Now()
	for turn := range int(perSecond * lasting.Seconds()) {
		t.sleep(time.Until(began.Add(time.Duration(float64(turn) / perSecond * float64(time.Second)))))
		do(turn)
	}
}
