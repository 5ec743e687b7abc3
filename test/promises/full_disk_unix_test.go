//go:build unix

package promises

import (
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/waybill-gateway/waybill/internal/receipt"
	"github.com/waybill-gateway/waybill/test/rig"
)

// The limit on file size is the whole process's, so this test runs alone.
func TestAFullDiskStopsCallsAndLosesNoReceipt(t *testing.T) {
	w := newWorld(t, rig.Options{Replica: impatient})
	w.NeedSQLite()
	token := w.PersonToken("dana")
	w.expect(receipt.Allowed, token, "triage", hello)

	journals, _ := filepath.Glob(filepath.Join(w.DataDir, "*-wal"))
	journal, err := os.Stat(journals[0])
	if err != nil {
		t.Fatal(err)
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(journal.Size()), Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	makeRoom := sync.OnceValue(func() error { return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit) })
	defer func() { _ = makeRoom() }()

	if got := w.post(token, "triage", hello); got.status != http.StatusServiceUnavailable || w.calls() != 1 {
		t.Fatalf("got %d %s after %d dispatches", got.status, got.body, w.calls())
	}
	w.AwaitReadiness("the log cannot be written")
	if err := makeRoom(); err != nil {
		t.Fatal(err)
	}
	w.AwaitReadiness("ok")
	rig.Eventually(t, "calls to flow again", func() bool { return w.post(token, "triage", hello).status == http.StatusOK })
	w.verifyProof(w.lastCall())
}
