package witness

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// A world is a log that can be rolled back, and a replica that watches it.
type world struct {
	*Witness
	// acting is held by the test, except while time passes.
	acting       sync.Mutex
	see          func(string)
	hashes       []tlog.Hash
	size, serial int64
	origin       string
	down         bool
	audits       int
}

func (w *world) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, index := range indexes {
		hashes = append(hashes, w.hashes[index])
	}
	return hashes, nil
}

func (w *world) checkpoint(size int64) string {
	root, _ := tlog.TreeHash(size, w)
	return fmt.Sprintf("%s\n%d\n%s\n", w.origin, size, root)
}

// grow adds entries that no earlier history had.
func (w *world) grow(entries int) {
	for range entries {
		w.serial++
		added, _ := tlog.StoredHashes(w.size, fmt.Append(nil, w.serial), w)
		w.hashes, w.size = append(w.hashes, added...), w.size+1
	}
}

func (w *world) rollBack(entries int64) {
	w.size -= entries
	w.hashes = w.hashes[:tlog.StoredHashCount(w.size)]
}

// pass lets time go by, and leaves the witness at rest.
func (w *world) pass(d time.Duration) {
	w.acting.Unlock()
	defer w.acting.Lock()
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) commit(batches int) {
	for range batches {
		w.grow(1)
		w.see(w.checkpoint(w.size))
		w.pass(time.Millisecond)
	}
}

func (w *world) prove(_ context.Context, request *waybillv1.ProveExtensionRequest) (*waybillv1.ProveExtensionResponse, error) {
	w.acting.Lock()
	defer w.acting.Unlock()
	if w.audits++; w.down {
		return nil, errors.New("down")
	}
	response := &waybillv1.ProveExtensionResponse{Checkpoint: w.checkpoint(w.size)}
	for _, size := range request.GetSizes() {
		var joined []byte
		proof, _ := tlog.ProveTree(w.size, size, w)
		for _, hash := range proof {
			joined = slices.Concat(joined, hash[:])
		}
		response.Proofs = append(response.Proofs, joined)
	}
	return response, nil
}

func TestOnlyAForkRaisesTheAlarm(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*world)
		forks  int64
	}{
		"a busy log":                      {func(w *world) { w.commit(6000) }, 0},
		"failover to a controller behind": {func(w *world) { w.see = w.Follow(); w.see(w.checkpoint(w.size - 5)) }, 0},
		"an outage":                       {func(w *world) { w.down = true; w.pass(time.Hour); w.down = false }, 0},
		"cut short":                       {func(w *world) { w.rollBack(5) }, 1},
		"rewritten at the same size":      {func(w *world) { w.rollBack(1) }, 1},
		"regrown, on a new stream":        {func(w *world) { w.rollBack(1); w.grow(50); w.see = w.Follow() }, 1},
		"regrown, after a pause":          {func(w *world) { w.rollBack(1); w.grow(50); w.pass(time.Second) }, 1},
		"regrown while it was idle":       {func(w *world) { w.pass(time.Hour); w.rollBack(1); w.grow(50) }, 1},
		"another log":                     {func(w *world) { w.origin = "other"; w.see = w.Follow() }, 1},
		"regrown, with proofs held back": {func(w *world) {
			w.down, w.see = true, w.Follow()
			w.rollBack(1)
			w.grow(50)
			for range 3 * maxHeld {
				w.commit(1)
				w.pass(time.Second)
			}
			w.down = false
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &world{origin: "log"}
				w.acting.Lock()
				defer w.acting.Unlock()
				w.Witness = New(w.prove, slog.New(slog.DiscardHandler))
				w.see = w.Follow()
				go w.Run(t.Context())
				w.commit(20)
				c.happen(w)
				w.commit(20)
				w.pass(3 * auditInterval)
				audits := w.audits
				if w.pass(time.Hour); w.Forks() != c.forks || w.audits != audits {
					t.Errorf("%d forks, %d audits, and %d more while idle", w.Forks(), audits, w.audits-audits)
				}
			})
		})
	}
}

func TestSeeingACheckpointAllocatesNothing(t *testing.T) {
	see := New(nil, nil).Follow()
	if allocations := testing.AllocsPerRun(100, func() { see("log\n12345\nroot\n") }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
